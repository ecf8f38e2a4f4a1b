// How the user looks at a sheet: its order, filter, folds and selection. They outlast its rows.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/top/sheet.h"

namespace brick::cli::top {

class Browser {
 public:
  void Show(Sheet sheet);

  // Until the first of these two, the selection is whichever row comes first.
  void Move(int rows);
  void Select(const std::string& key);
  // Goes to the next column, or with -1 to the one before.
  void Sort(int step);
  void Reverse();
  void SetFilter(std::string filter);
  // Folding a row that is not unfolded folds its parent.
  void Fold();
  void Unfold();
  // Unfolds all, or folds all if nothing is folded.
  void ToggleAll();
  void UnfoldAll();

  // Null if there are no rows, or if the selected one has gone. It is selected again if it returns.
  const Row* selected() const;
  const Sheet& sheet() const { return sheet_; }
  const std::string& filter() const { return filter_; }
  int size() const { return static_cast<int>(placed_.size()); }
  int position() const { return position_; }
  bool is_tree() const { return is_tree_; }
  std::vector<const Row*> Rows() const;

  // The titles and the rows around the selection, in at most `height` lines.
  Lines Draw(int width, int height, bool marks_selection = true);

 private:
  void Arrange();
  // After the user has changed which rows there are.
  void Rearrange();
  bool Precedes(const Row& a, const Row& b) const;
  bool Matches(const Row& row) const;
  bool IsAscending() const;
  const Row& RowAt(int position) const {
    return sheet_.rows[placed_[static_cast<size_t>(position)].index];
  }

  Sheet sheet_;
  std::vector<PlacedRow> placed_;
  bool is_tree_ = false;

  std::optional<size_t> sort_column_;
  bool is_reversed_ = false;
  std::string filter_;
  // Rows above this depth are unfolded. It follows the tree's size until the user folds something.
  int unfolded_depth_ = 0;
  bool has_folded_ = false;
  std::map<std::string, bool> is_unfolded_;  // The exceptions, by key.
  // The same when the filter began, which come back when it ends.
  std::map<std::string, bool> was_unfolded_;

  std::optional<std::string> selected_key_;
  int position_ = 0;
  int first_shown_ = 0;
};

}  // namespace brick::cli::top

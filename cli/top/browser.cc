#include "cli/top/browser.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <climits>
#include <cstring>

namespace brick::cli::top {
namespace {

constexpr size_t kRowsUnfoldedAtFirst = 40;

// As many whole levels as make a short list. Groups are no level.
int FirstUnfoldedDepth(const Sheet& sheet) {
  std::vector<size_t> depths;
  std::vector<size_t> rows_by_depth;
  for (const Row& row : sheet.rows) {
    depths.push_back(row.parent ? depths[*row.parent] + 1 : 0);
    rows_by_depth.resize(std::max(rows_by_depth.size(), depths.back() + 1));
    ++rows_by_depth[depths.back()];
  }
  int levels = 0;
  for (size_t rows = 0; const size_t more : rows_by_depth) {
    if ((rows += more) > kRowsUnfoldedAtFirst) break;
    ++levels;
  }
  return std::max(levels - 1, !sheet.rows.empty() && sheet.rows[0].is_group ? 1 : 0);
}

}  // namespace

void Browser::Show(Sheet sheet) {
  sheet_ = std::move(sheet);
  if (!sort_column_) sort_column_ = sheet_.sort_column;
  if (!has_folded_) unfolded_depth_ = FirstUnfoldedDepth(sheet_);
  is_tree_ =
      std::ranges::any_of(sheet_.rows, [](const Row& row) { return row.parent.has_value(); });
  Arrange();
}

bool Browser::IsAscending() const {
  if (!sort_column_) return false;
  const Unit unit = sheet_.columns[*sort_column_].unit;
  return (unit == Unit::kText || unit == Unit::kId) != is_reversed_;
}

// What is unknown comes last in either direction.
bool Browser::Precedes(const Row& a, const Row& b) const {
  if (!sort_column_ || a.is_group || b.is_group) return a.is_group && !b.is_group;
  const Cell& first = a.cells[*sort_column_];
  const Cell& second = b.cells[*sort_column_];
  if (first.number.has_value() != second.number.has_value()) return first.number.has_value();
  if (first.number != second.number) return (first.number < second.number) == IsAscending();
  if (first.text.empty() != second.text.empty()) return second.text.empty();
  // This puts layer_2 before layer_10.
  const int order = strverscmp(absl::AsciiStrToLower(first.text).c_str(),
                               absl::AsciiStrToLower(second.text).c_str());
  return order != 0 && (order < 0) == IsAscending();
}

bool Browser::Matches(const Row& row) const {
  const std::string wanted = absl::AsciiStrToLower(filter_);
  for (size_t i = 0; i < row.cells.size(); ++i) {
    const Cell& cell = row.cells[i];
    const bool is_id = sheet_.columns[i].unit == Unit::kId && cell.number;
    if (absl::StrContains(is_id ? std::to_string(static_cast<int64_t>(cell.number.value_or(0)))
                                : absl::AsciiStrToLower(cell.text),
                          wanted))
      return true;
  }
  return false;
}

// A filter keeps the rows that match, the rows that lead to them, and all that is inside them.
void Browser::Arrange() {
  const std::vector<Row>& rows = sheet_.rows;
  const size_t root = rows.size();
  std::vector<bool> is_in_match(root + 1, filter_.empty());
  std::vector<bool> leads_to_match(root + 1);
  for (size_t i = 0; i < root && !filter_.empty(); ++i) {
    if (is_in_match[rows[i].parent.value_or(root)] || Matches(rows[i])) is_in_match[i] = true;
  }
  std::vector<std::vector<size_t>> children(root + 1);
  for (size_t i = root; i-- > 0;) {
    if (!is_in_match[i] && !leads_to_match[i]) continue;
    const size_t parent = rows[i].parent.value_or(root);
    children[parent].push_back(i);
    if (!is_in_match[parent]) leads_to_match[parent] = true;
  }

  std::vector<PlacedRow> waiting;  // The next is last.
  const auto add_children = [&](size_t parent, int depth) {
    std::ranges::stable_sort(children[parent],
                             [&](size_t a, size_t b) { return Precedes(rows[b], rows[a]); });
    for (const size_t child : children[parent]) waiting.push_back({child, depth});
  };
  placed_.clear();
  for (add_children(root, 0); !waiting.empty();) {
    PlacedRow& row = placed_.emplace_back(waiting.back());
    waiting.pop_back();
    if (children[row.index].empty()) continue;
    const auto chosen = is_unfolded_.find(rows[row.index].key);
    const bool is_unfolded = chosen != is_unfolded_.end()
                                 ? chosen->second
                                 : leads_to_match[row.index] || row.depth < unfolded_depth_;
    row.fold = is_unfolded ? PlacedRow::kUnfolded : PlacedRow::kFolded;
    if (is_unfolded) add_children(row.index, row.depth + 1);
  }

  position_ = std::clamp(position_, 0, std::max(size() - 1, 0));
  if (selected_key_ && selected() == nullptr) Select(*selected_key_);
}

void Browser::Rearrange() {
  Arrange();
  if (selected() != nullptr) return;
  selected_key_.reset();
  position_ = 0;
}

const Row* Browser::selected() const {
  if (placed_.empty() || (selected_key_ && RowAt(position_).key != *selected_key_)) return nullptr;
  return &RowAt(position_);
}

std::vector<const Row*> Browser::Rows() const {
  std::vector<const Row*> rows;
  rows.reserve(placed_.size());
  for (const PlacedRow& placed : placed_) rows.push_back(&sheet_.rows[placed.index]);
  return rows;
}

void Browser::Move(int rows) {
  if (placed_.empty()) return;
  position_ += std::clamp(rows, -position_, size() - 1 - position_);
  selected_key_ = RowAt(position_).key;
}

void Browser::Select(const std::string& key) {
  selected_key_ = key;
  for (int i = 0; i < size(); ++i) {
    if (RowAt(i).key == key) position_ = i;
  }
}

// Columns with nothing in them are passed over.
void Browser::Sort(int step) {
  const size_t count = sheet_.columns.size();
  size_t column = sort_column_.value_or(step > 0 ? count - 1 : 0);
  const auto is_filled = [&](const Row& row) {
    return row.cells[column].number || !row.cells[column].text.empty();
  };
  do {
    column = (column + (step > 0 ? 1 : count - 1)) % count;
  } while (column != 0 && std::ranges::none_of(sheet_.rows, is_filled));
  sort_column_ = column;
  is_reversed_ = false;
  Rearrange();
}

void Browser::Reverse() {
  is_reversed_ = !is_reversed_;
  Rearrange();
}

void Browser::SetFilter(std::string filter) {
  if (filter_.empty()) was_unfolded_ = is_unfolded_;
  filter_ = std::move(filter);
  is_unfolded_ = was_unfolded_;
  // No match is to stay hidden in a row that was folded earlier.
  if (!filter_.empty()) std::erase_if(is_unfolded_, [](const auto& row) { return !row.second; });
  Rearrange();
}

void Browser::Fold() {
  if (placed_.empty()) return;
  const Row* row = &RowAt(position_);
  if (placed_[static_cast<size_t>(position_)].fold != PlacedRow::kUnfolded) {
    if (!row->parent) return;
    row = &sheet_.rows[*row->parent];
  }
  has_folded_ = true;
  is_unfolded_[row->key] = false;
  Select(row->key);
  Rearrange();
}

void Browser::Unfold() {
  if (placed_.empty()) return;
  Move(0);
  has_folded_ = true;
  is_unfolded_[RowAt(position_).key] = true;
  Rearrange();
}

void Browser::UnfoldAll() {
  has_folded_ = true;
  is_unfolded_.clear();
  unfolded_depth_ = INT_MAX;
  Rearrange();
}

void Browser::ToggleAll() {
  if (std::ranges::count(placed_, PlacedRow::kFolded, &PlacedRow::fold) > 0) return UnfoldAll();
  has_folded_ = true;
  is_unfolded_.clear();
  unfolded_depth_ = 0;
  Rearrange();
}

Lines Browser::Draw(int width, int height, bool marks_selection) {
  if (height <= 0) return {};
  const Layout layout(sheet_, placed_, sort_column_, width);
  Lines lines;
  if (height > 1) lines.push_back(layout.Titles(IsAscending()));
  const int shown = std::min(height - static_cast<int>(lines.size()), size());
  if (shown == 0) return lines;
  first_shown_ = std::clamp(first_shown_, position_ - shown + 1, position_);
  first_shown_ = std::clamp(first_shown_, 0, size() - shown);
  for (int i = first_shown_; i < first_shown_ + shown; ++i) {
    lines.push_back(layout.Draw(placed_[static_cast<size_t>(i)]));
    if (marks_selection && i == position_ && selected() != nullptr)
      lines.back().SetTone(Tone::kSelected);
  }
  return lines;
}

}  // namespace brick::cli::top

// A tab's rows and columns as data. Only the rows on the screen are ever formatted.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/top/line.h"

namespace brick::cli::top {

class Pane;

enum class Unit : uint8_t { kText, kId, kCount, kNs, kBytes, kPercent, kFigure, kScaled };

struct Column {
  const char* title;
  Unit unit = Unit::kText;
  // On a narrow screen, the columns of the highest rank are left out first.
  int rank = 0;
};

// NOLINTBEGIN(google-explicit-constructor): a row is written as the list of its values.
struct Cell {
  Cell() = default;
  Cell(std::string value, Tone its_tone = Tone::kPlain) : text(std::move(value)), tone(its_tone) {}
  Cell(const char* value) : text(value) {}
  Cell(double value) : number(value) {}
  Cell(int64_t value) : number(static_cast<double>(value)) {}

  std::string text;
  std::optional<double> number;
  Tone tone = Tone::kPlain;
  bool keeps_end = false;  // If it is a name that is too long.
};
// NOLINTEND(google-explicit-constructor)

// Bricks and paths differ at their ends, as in `autograd::engine::evaluate_function: MmBackward0`.
inline Cell PlaceCell(std::string text) {
  Cell cell(std::move(text));
  cell.keeps_end = true;
  return cell;
}

inline Cell Known(bool is_known, const Cell& cell) { return is_known ? cell : Cell(); }

struct Row {
  std::string key;          // What it is known by from one view to the next.
  std::vector<Cell> cells;  // The first is its name. Those missing at the end are empty.
  std::function<void(Pane&)> describe = {};
  std::optional<size_t> parent = {};  // An earlier row.
  bool is_group = false;              // It keeps its place, whatever the order.
  std::string kernel = {};            // The kernel whose View.Detail it shows.
};

struct Sheet {
  size_t Add(Row row);

  std::vector<Column> columns;
  // The column that it is first sorted by. With none, the rows stay as they were added.
  std::optional<size_t> sort_column = {};
  // A column that is also drawn as bars, where there is room.
  std::optional<size_t> bar_column = {};
  std::string note = {};
  std::vector<Row> rows = {};
};

// A row in its place in a tree.
struct PlacedRow {
  enum Fold : uint8_t { kLeaf, kFolded, kUnfolded };

  size_t index = 0;
  int depth = 0;
  Fold fold = kLeaf;
};

// The columns that fit a width, and how wide each is.
class Layout {
 public:
  Layout(const Sheet& sheet, const std::vector<PlacedRow>& rows, std::optional<size_t> sort_column,
         int width);

  Line Titles(bool is_ascending) const;
  Line Draw(const PlacedRow& placed) const;

 private:
  int Indent(const PlacedRow& placed) const;

  const Sheet& sheet_;
  std::optional<size_t> sort_column_;
  int width_;
  bool is_tree_;
  std::vector<int> widths_;  // Zero for a column that is left out.
  int bar_width_ = 0;
  double longest_bar_ = 0;  // The value that fills it.
};

}  // namespace brick::cli::top

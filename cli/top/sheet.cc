#include "cli/top/sheet.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "cli/text/format.h"

namespace brick::cli::top {
namespace {

constexpr int kGap = 1;
constexpr int kNarrowestName = 16;
constexpr int kWidestText = 32;
constexpr int kNarrowestBar = 6;
constexpr int kWidestCellBar = 50;
constexpr int kBarAsWideAsAName = 12;
constexpr double kLargestWholeCount = 9'999'999;
constexpr double kLargestInteger = 9e18;

// That of its widest value, so that columns keep their places as the values change.
int WidthOf(Unit unit) {
  return unit == Unit::kCount ? 9 : unit == Unit::kPercent || unit == Unit::kScaled ? 6 : 7;
}

std::string Format(const Cell& cell, Unit unit) {
  if (!cell.number || !std::isfinite(*cell.number)) return cell.text;
  const double value = *cell.number;
  const int64_t whole = std::llround(std::clamp(value, -kLargestInteger, kLargestInteger));
  switch (unit) {
    case Unit::kCount:
      return value > kLargestWholeCount ? FormatScaled(value) : FormatCount(whole);
    case Unit::kNs:
      return FormatDuration(whole);
    case Unit::kBytes:
      return FormatBytes(whole);
    case Unit::kPercent:
      return FormatPercent(value);
    case Unit::kFigure:
      return FormatFigure(value);
    case Unit::kScaled:
      return FormatScaled(value);
    default:
      return absl::StrCat(whole);
  }
}

// Measuring is slow, and most names are ASCII.
int WidthOf(const std::string& text) {
  return std::ranges::all_of(text, absl::ascii_isascii) ? static_cast<int>(text.size())
                                                        : Line(text).width();
}

Line Aligned(const Line& text, Unit unit, int width) {
  return unit == Unit::kText ? Line(" ").Add(text).Fit(width) : Line().Fit(width, text);
}

}  // namespace

size_t Sheet::Add(Row row) {
  row.cells.resize(columns.size());
  rows.push_back(std::move(row));
  return rows.size() - 1;
}

Layout::Layout(const Sheet& sheet, const std::vector<PlacedRow>& rows,
               std::optional<size_t> sort_column, int width)
    : sheet_(sheet),
      sort_column_(sort_column),
      width_(width),
      is_tree_(
          std::ranges::any_of(sheet.rows, [](const Row& row) { return row.parent.has_value(); })),
      widths_(sheet.columns.size()) {
  int name_width = kNarrowestName;
  std::vector<int> wanted(widths_.size());
  for (const PlacedRow& placed : rows) {
    const std::vector<Cell>& cells = sheet.rows[placed.index].cells;
    name_width = std::max(name_width, Indent(placed) + WidthOf(cells[0].text));
    if (sheet.bar_column)
      longest_bar_ = std::max(longest_bar_, cells[*sheet.bar_column].number.value_or(0));
    for (size_t i = 1; i < cells.size(); ++i) {
      const Unit unit = sheet.columns[i].unit;
      if (!cells[i].number && cells[i].text.empty()) continue;
      wanted[i] = std::max(wanted[i], unit == Unit::kText
                                          ? std::min(kWidestText, WidthOf(cells[i].text)) + 1
                                          : WidthOf(unit));
    }
  }

  std::vector<size_t> order(widths_.size() - 1);
  std::iota(order.begin(), order.end(), 1);
  std::ranges::stable_sort(order, {},
                           [&](size_t i) { return i == sort_column ? -1 : sheet.columns[i].rank; });
  // Figures give way to names, the more so the higher their rank.
  int room = width;
  for (const size_t i : order) {
    const Column& column = sheet.columns[i];
    if (wanted[i] == 0 && i != sort_column && !rows.empty()) continue;
    const int needed = kGap + std::max(wanted[i], static_cast<int>(std::strlen(column.title)) + 1);
    const int kept = i == sort_column ? 0 : kNarrowestName + 8 * column.rank;
    if (room - needed < std::min(name_width, kept)) break;
    widths_[i] = needed;
    room -= needed;
  }
  if (sheet.bar_column && widths_[*sheet.bar_column] > 0) {
    const int spare = std::max(room - name_width, room > width / 2 ? kBarAsWideAsAName : 0);
    if (spare > kNarrowestBar) bar_width_ = std::min(spare, kWidestCellBar);
  }
  widths_[0] = std::min(room - bar_width_, name_width + kNarrowestName);
}

int Layout::Indent(const PlacedRow& placed) const {
  return is_tree_ ? 2 + std::min(2 * placed.depth, width_ / 3) : 0;
}

Line Layout::Titles(bool is_ascending) const {
  Line line;
  for (size_t i = 0; i < widths_.size(); ++i) {
    const Column& column = sheet_.columns[i];
    const bool is_sorted = i == sort_column_;
    const char* mark = !is_sorted     ? ""
                       : is_ascending ? Symbols::Get().ascending
                                      : Symbols::Get().descending;
    Line title =
        column.unit == Unit::kText ? Line(column.title).Add(mark) : Line(mark).Add(column.title);
    if (i == 0) line = title.Fit(widths_[0]);
    if (i > 0 && widths_[i] > 0) line.Add(" ").Add(Aligned(title, column.unit, widths_[i] - kGap));
  }
  return line.Fit(width_).SetTone(Tone::kHeading);
}

Line Layout::Draw(const PlacedRow& placed) const {
  const Symbols& symbols = Symbols::Get();
  const Row& row = sheet_.rows[placed.index];
  Line line;
  if (is_tree_) {
    line.Fit(Indent(placed) - 2)
        .Add(placed.fold == PlacedRow::kLeaf     ? " "
             : placed.fold == PlacedRow::kFolded ? symbols.folded
                                                 : symbols.unfolded,
             Tone::kAccent)
        .Add(" ");
  }
  const Cell& name = row.cells[0];
  const int room = widths_[0] - line.width();
  const Tone tone = row.is_group ? Tone::kStrong : name.tone;
  if (name.keeps_end) {
    line.Add(Line(name.text, tone).KeepEnd(room));
  } else {
    line.Add(Truncate(name.text, static_cast<size_t>(std::max(room, kNarrowestName))), tone);
  }
  line.Fit(widths_[0]);
  for (size_t i = 1; i < widths_.size(); ++i) {
    if (widths_[i] == 0) continue;
    const Unit unit = sheet_.columns[i].unit;
    const Line text(Format(row.cells[i], unit), row.cells[i].tone);
    line.Add(" ").Add(Aligned(text, unit, widths_[i] - kGap));
  }
  if (bar_width_ > 0 && longest_bar_ > 0 && sheet_.bar_column) {
    const double share =
        std::clamp(row.cells[*sheet_.bar_column].number.value_or(0) / longest_bar_, 0.0, 1.0);
    const auto halves = static_cast<int>(std::lround(2 * share * (bar_width_ - kGap)));
    line.Add(" ").Repeat(symbols.bar, halves / 2, Tone::kCompute);
    line.Repeat(symbols.half_bar, halves % 2, Tone::kCompute);
  }
  return line.Fit(width_);
}

}  // namespace brick::cli::top

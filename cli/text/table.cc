#include "cli/text/table.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <utility>

#include "cli/text/format.h"

namespace brick::cli {
namespace {

constexpr size_t kGap = 2;
constexpr size_t kNarrowestFirstColumn = 16;

}  // namespace

Table::Table(std::string title, std::vector<Column> other_columns)
    : columns_(std::move(other_columns)) {
  columns_.insert(columns_.begin(), {std::move(title), kLeft});
  std::vector<std::string>& titles = rows_.emplace_back();
  for (const Column& column : columns_) titles.push_back(column.title);
}

void Table::AddRow(std::vector<std::string> cells) {
  cells.resize(columns_.size());
  for (std::string& cell : cells) cell = Printable(cell);
  cells.front().insert(0, "  ");
  rows_.push_back(std::move(cells));
}

std::string Table::Render(size_t width) const {
  std::vector<size_t> widths(columns_.size());
  size_t others = 0;
  for (size_t i = 1; i < widths.size(); ++i) {
    for (const auto& row : rows_) widths[i] = std::max(widths[i], Columns(row[i]));
    others += kGap + widths[i];
  }
  widths[0] = std::max(width, others + kNarrowestFirstColumn) - others;

  std::string text;
  for (const auto& row : rows_) {
    for (size_t i = 0; i < widths.size(); ++i) {
      const std::string cell = Truncate(row[i], widths[i]);
      const std::string padding(widths[i] - Columns(cell), ' ');
      text.append(i > 0 ? kGap : 0, ' ');
      text += columns_[i].align == kLeft ? cell + padding : padding + cell;
    }
    absl::StripTrailingAsciiWhitespace(&text);
    text += '\n';
  }
  return text;
}

}  // namespace brick::cli

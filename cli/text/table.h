// A text table whose first column takes the room that the others leave.
#pragma once

#include <string>
#include <vector>

#include "cli/text/style.h"

namespace brick::cli {

class Table {
 public:
  enum Align { kLeft, kRight };
  struct Column {
    std::string title;
    Align align = kRight;
  };

  // The title stands over the first column, and the rows are indented under it.
  Table(std::string title, std::vector<Column> other_columns);

  // Missing cells at the end are empty.
  void AddRow(std::vector<std::string> cells);
  std::string Render(const Style& style) const;

 private:
  std::string RenderMarkdown(const Style& style) const;

  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace brick::cli

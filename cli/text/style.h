// How a report is laid out: for a terminal, with or without colour, or as Markdown.
#pragma once

#include <absl/strings/string_view.h>

#include <string>

namespace brick::cli {

struct Style {
  // Colour only on a terminal, and not with NO_COLOR.
  static Style For(int fd);

  // Each returns whole lines. Their text is made printable.
  std::string Heading(absl::string_view title) const;
  // The label stands out, and the text is wrapped beside it.
  std::string Paragraph(absl::string_view label, absl::string_view text) const;
  // Fainter than the rest.
  std::string Aside(absl::string_view indent, absl::string_view text) const;
  std::string Warning(absl::string_view text) const;
  // Lines that are already laid out, and printable.
  std::string Verbatim(const std::string& lines) const;

  std::string Bold(absl::string_view text) const;
  // For Markdown, so that a name cannot become markup.
  static std::string Escaped(absl::string_view text);

  // A last row of one is shown as itself.
  size_t RowsShown(size_t rows) const { return rows <= top + (top_is_exact ? 0 : 1) ? rows : top; }

  size_t width = 100;
  size_t top = 10;
  bool top_is_exact = false;
  bool in_full = false;  // Sections were asked for by name, so none is abridged.
  bool colour = false;
  bool markdown = false;
};

// That of the terminal on `fd`, within readable limits; 100 if there is none.
size_t OutputWidth(int fd);

}  // namespace brick::cli

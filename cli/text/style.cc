#include "cli/text/style.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "cli/text/format.h"

namespace brick::cli {
namespace {

constexpr absl::string_view kBold = "\x1b[1m";
constexpr absl::string_view kFaint = "\x1b[2m";
constexpr absl::string_view kYellow = "\x1b[1;33m";
constexpr absl::string_view kPlain = "\x1b[0m";

std::string Labelled(const Style& style, absl::string_view label, absl::string_view text,
                     absl::string_view colour) {
  const absl::string_view word = absl::StripAsciiWhitespace(label);
  if (style.markdown)
    return absl::StrCat(word.empty() ? "" : absl::StrCat("**", word, "** "), Style::Escaped(text),
                        "\n\n");
  std::string lines = Wrap(label, Printable(text), style.width);
  if (style.colour && !word.empty())
    lines.replace(0, label.size(), absl::StrCat(colour, label, kPlain));
  return lines;
}

}  // namespace

size_t OutputWidth(int fd) {
  winsize terminal{};
  if (ioctl(fd, TIOCGWINSZ, &terminal) != 0 || terminal.ws_col == 0) return 100;
  return std::clamp<size_t>(terminal.ws_col, 72, 140);
}

Style Style::For(int fd) {
  const char* no_colour = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return {.width = OutputWidth(fd),
          .colour = isatty(fd) == 1 && (no_colour == nullptr || *no_colour == '\0') &&
                    (terminal == nullptr || absl::string_view(terminal) != "dumb")};
}

std::string Style::Escaped(absl::string_view text) {
  std::string escaped;
  for (const char c : Printable(text)) {
    if (absl::StrContains("\\`*_[]<>|#&~$!", c)) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string Style::Bold(absl::string_view text) const {
  return colour ? absl::StrCat(kBold, text, kPlain) : std::string(text);
}

std::string Style::Heading(absl::string_view title) const {
  return markdown ? absl::StrCat("### ", Escaped(title), "\n\n") : Bold(Printable(title)) + "\n";
}

std::string Style::Paragraph(absl::string_view label, absl::string_view text) const {
  return Labelled(*this, label, text, kBold);
}

std::string Style::Aside(absl::string_view indent, absl::string_view text) const {
  std::string lines = Paragraph(indent, text);
  return colour ? absl::StrCat(kFaint, lines.insert(lines.size() - 1, std::string(kPlain))) : lines;
}

std::string Style::Warning(absl::string_view text) const {
  return Labelled(*this, "WARNING  ", text, kYellow);
}

// Indented, as no line of it can end that kind of block.
std::string Style::Verbatim(const std::string& lines) const {
  if (!markdown) return lines;
  std::string indented;
  for (const char c : lines)
    indented.append(indented.empty() || indented.back() == '\n' ? 4 : 0, ' ').push_back(c);
  return indented + "\n";
}

}  // namespace brick::cli

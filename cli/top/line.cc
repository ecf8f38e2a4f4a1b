#include "cli/top/line.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <langinfo.h>
#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/stringbuffer.h>

#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <cwchar>

#include "cli/text/format.h"
#include "collector/base/utf8.h"

namespace brick::cli::top {
namespace {

constexpr Symbols kUnicode = {
    "█", "▓", "▒", "·", "━", "╸", "▸",
    "▾", "▼", "▲", "─", "│", "→", {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"}};
constexpr Symbols kAscii = {
    "#", "=", "+", ".", "=", "-",  "+",
    "-", "v", "^", "-", "|", "->", {"_", ".", ":", "-", "=", "+", "*", "#"}};

// Terminals disagree about joiners and variation selectors, which come after the accents.
constexpr unsigned kEndOfAccents = 0x2000;
constexpr int kDots = 3;

bool IsUtf8() { return absl::string_view(nl_langinfo(CODESET)) == "UTF-8"; }

bool AsksForUtf8() {
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0')
      return absl::EndsWithIgnoreCase(value, "UTF-8") || absl::EndsWithIgnoreCase(value, "UTF8");
  }
  return false;
}

}  // namespace

void ChooseCharacterSet(bool ascii) {
  // A container often lacks the locale that its user's variables name.
  if (std::setlocale(LC_CTYPE, "") == nullptr && AsksForUtf8()) std::setlocale(LC_CTYPE, "C.UTF-8");
  if (ascii || !IsUtf8()) std::setlocale(LC_CTYPE, "C");
}

const Symbols& Symbols::Get() { return IsUtf8() ? kUnicode : kAscii; }

Line& Line::Add(absl::string_view text, Tone tone) {
  const std::string safe = Printable(ValidUtf8(text));
  for (rapidjson::MemoryStream stream(safe.data(), safe.size()); stream.Tell() < safe.size();) {
    unsigned code = 0;
    rapidjson::UTF8<>::Decode(stream, &code);
    const int width = IsUtf8() || code < 0x80 ? ColumnsOf(code) : -1;
    const bool is_accent = width == 0 && code < kEndOfAccents && !glyphs_.empty();
    glyphs_.push_back(width > 0 || is_accent
                          ? Glyph{static_cast<wchar_t>(code), static_cast<int8_t>(width), tone}
                          : Glyph{L'?', 1, tone});
    width_ += glyphs_.back().width;
  }
  return *this;
}

Line& Line::Add(const Line& other) {
  glyphs_.insert(glyphs_.end(), other.glyphs_.begin(), other.glyphs_.end());
  width_ += other.width_;
  return *this;
}

Line& Line::Repeat(absl::string_view text, int times, Tone tone) {
  for (const Line once(text, tone); times > 0; --times) Add(once);
  return *this;
}

Line& Line::Fit(int width) {
  width = std::max(width, 0);
  if (width_ > width) {
    const int dots = width > 2 * kDots ? kDots : 0;
    Tone tone = Tone::kPlain;
    for (; width_ > width - dots; glyphs_.pop_back()) {
      width_ -= glyphs_.back().width;
      tone = glyphs_.back().tone;
    }
    Repeat(".", dots, tone);
  }
  return Repeat(" ", width - width_);
}

Line& Line::Fit(int width, const Line& right) {
  if (right.width_ == 0) return Fit(width);
  Fit(width - right.width_ - 1);
  return Repeat(" ", width - right.width_ - width_).Add(right).Fit(width);
}

Line& Line::KeepEnd(int width) {
  if (width_ <= width) return *this;
  std::ranges::reverse(glyphs_);
  Fit(width);
  std::ranges::reverse(glyphs_);
  return *this;
}

bool Line::AddIfRoom(const Line& part, int width, int gap) {
  if (width_ == 0) gap = 0;
  if (width_ + gap + part.width_ > width) return false;
  Repeat(" ", gap).Add(part);
  return true;
}

Line& Line::SetTone(Tone tone) {
  for (Glyph& glyph : glyphs_) glyph.tone = tone;
  return *this;
}

std::string Line::Text() const {
  rapidjson::StringBuffer buffer;
  for (const Glyph& glyph : glyphs_)
    rapidjson::UTF8<>::Encode(buffer, static_cast<unsigned>(glyph.code));
  std::string text = buffer.GetString();
  return text.erase(text.find_last_not_of(' ') + 1);
}

Lines Wrapped(const Line& label, absl::string_view text, int width, Tone tone) {
  const int indent = label.width();
  const int room = std::max(width - indent, 2);
  Lines lines = {label};
  const auto make_room = [&](int needed) {
    if (lines.back().width() + needed > indent + room) lines.push_back(Line().Fit(indent));
  };
  for (absl::string_view word : absl::StrSplit(text, ' ', absl::SkipEmpty())) {
    const Line whole(word, tone);
    if (lines.back().width() > indent) make_room(whole.width() + 1);
    if (lines.back().width() > indent) lines.back().Add(" ", tone);
    while (!word.empty()) {
      size_t size = 1;
      while (size < word.size() && Columns(word.substr(size, 1)) == 0) ++size;
      make_room(Line(" ").Add(word.substr(0, size)).width() - 1);
      lines.back().Add(word.substr(0, size), tone);
      word.remove_prefix(size);
    }
  }
  return lines;
}

}  // namespace brick::cli::top

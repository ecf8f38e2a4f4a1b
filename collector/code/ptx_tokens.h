// Splits PTX into words, strings and single marks, without its comments.
#pragma once

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/string_view.h>

#include <algorithm>
#include <cstddef>

namespace brick::code {

// A word is a name, a register, a number, a directive or a whole opcode such as `ld.global.f32`.
class PtxTokens {
 public:
  explicit PtxTokens(absl::string_view text) : text_(text) {}

  // Empty at the end.
  absl::string_view Next() {
    SkipSpace();
    const size_t start = at_;
    if (at_ == text_.size()) return {};
    if (text_[at_] == '"') {
      SkipPast("\"", 1);
    } else if (!IsInWord(text_[at_++])) {
      return text_.substr(start, 1);
    } else {
      while (at_ < text_.size() && IsInWord(text_[at_])) ++at_;
    }
    return text_.substr(start, at_ - start);
  }

  // For directives that end with their line. The line's end stays.
  absl::string_view RestOfLine() {
    const size_t start = at_;
    at_ = std::min(text_.find('\n', at_), text_.size());
    return text_.substr(start, at_ - start);
  }

  // After a `{`. Returns false if the text ends first.
  bool SkipBlock() {
    for (size_t depth = 1; at_ < text_.size();) {
      const char c = text_[at_];
      if (c == '"') {
        SkipPast("\"", 1);
      } else if (c != '/' || !SkipComment()) {
        ++at_;
        if (c == '{') ++depth;
        if (c == '}' && --depth == 0) return true;
      }
    }
    return false;
  }

  size_t position() const { return at_; }

  static bool IsName(absl::string_view token) {
    const auto first = static_cast<unsigned char>(token.empty() ? 0 : token.front());
    return absl::ascii_isalpha(first) || first == '_' || first == '$';
  }

 private:
  static bool IsInWord(char c) {
    return absl::ascii_isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '$' || c == '%' ||
           c == '.';
  }

  void SkipPast(absl::string_view end, size_t opening_size) {
    const size_t found = text_.find(end, at_ + opening_size);
    at_ = found == absl::string_view::npos ? text_.size() : found + end.size();
  }

  bool SkipComment() {
    const absl::string_view opening = text_.substr(at_, 2);
    if (opening != "//" && opening != "/*") return false;
    SkipPast(opening == "//" ? "\n" : "*/", opening.size());
    return true;
  }

  void SkipSpace() {
    while (at_ < text_.size()) {
      if (static_cast<unsigned char>(text_[at_]) <= ' ') {
        ++at_;
      } else if (text_[at_] != '/' || !SkipComment()) {
        return;
      }
    }
  }

  absl::string_view text_;
  size_t at_ = 0;
};

}  // namespace brick::code

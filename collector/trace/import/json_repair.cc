#include "collector/trace/import/json_repair.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include <algorithm>

namespace brick {
namespace {

bool IsLetter(char byte) { return absl::ascii_isalpha(static_cast<unsigned char>(byte)); }

// Takes a comma and an opening brace off the start of the text.
bool ConsumeNextObject(absl::string_view& text) {
  return absl::ConsumePrefix(&(text = absl::StripLeadingAsciiWhitespace(text)), ",") &&
         absl::ConsumePrefix(&(text = absl::StripLeadingAsciiWhitespace(text)), "{");
}

// `text` follows a backslash. The first half of a surrogate pair alone is no escape.
size_t EscapeBytes(absl::string_view text) {
  if (!text.empty() && absl::StrContains("\"\\/bfnrt", text.front())) return 1;
  static const auto& unicode = *new RE2(
      R"((u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|u[0-9a-cefA-CEF][[:xdigit:]]{3}|u[dD][0-7c-fC-F][[:xdigit:]]{2}))");
  re2::StringPiece rest(text.data(), text.size());
  return RE2::Consume(&rest, unicode) ? text.size() - rest.size() : 0;
}

// `at` is the place of the opening quote. Returns the place after the closing one.
size_t RepairString(std::string& text, size_t at) {
  while (++at < text.size()) {
    char& byte = text[at];
    if (byte == '"') {
      // Kineto has not always escaped the quotes in Python's names.
      size_t after = at + 1;
      while (text[after] == ' ') ++after;
      const char next = text[after];
      if (next <= ' ' || next == ':' || next == ',' || next == ']' || next == '}') return at + 1;
      byte = '\'';
    } else if (static_cast<unsigned char>(byte) < 0x20) {
      byte = ' ';
    } else if (byte == '\\') {
      const size_t size = EscapeBytes(absl::string_view(text).substr(at + 1));
      if (size == 0) byte = '/';
      at += size;
    }
  }
  return at;
}

// Returns the place after the word that starts at `at`.
size_t RepairWord(std::string& text, size_t at) {
  size_t end = at;
  while (IsLetter(text[end]) || text[end] == '/') ++end;
  const std::string word = absl::AsciiStrToLower(text.substr(at, end - at));
  if (word == "inf" || word == "infinity" || word == "nan" || word == "n/a") {
    if (at > 0 && text[at - 1] == '-') --at;
    std::fill(&text[at], &text[end], ' ');
    text[at] = text[at + 1] = '"';
  }
  return end;
}

}  // namespace

void RepairJson(std::string& text) {
  for (size_t at = 0; at < text.size();) {
    const char letter = static_cast<char>(text[at] | 0x20);
    at = text[at] == '"'                  ? RepairString(text, at)
         : letter == 'i' || letter == 'n' ? RepairWord(text, at)
                                          : at + 1;
  }
}

std::optional<size_t> FindLastCut(absl::string_view json) {
  for (size_t cut = json.size(); cut > 0; --cut) {
    absl::string_view rest = json.substr(cut);
    if (json[cut - 1] == '}' && ConsumeNextObject(rest)) return cut;
  }
  return std::nullopt;
}

// The objects in an event's arguments have other keys.
std::optional<size_t> FindNextEvent(absl::string_view json, size_t from) {
  static const auto& first_key = *new RE2(R"re(\s*"(ph|cat|name|ts|pid|args)")re");
  for (size_t at = json.find('}', from); at != absl::string_view::npos;
       at = json.find('}', at + 1)) {
    absl::string_view rest = json.substr(at + 1);
    if (!ConsumeNextObject(rest)) continue;
    if (re2::StringPiece key(rest.data(), rest.size()); RE2::Consume(&key, first_key))
      return at + 1;
  }
  return std::nullopt;
}

}  // namespace brick

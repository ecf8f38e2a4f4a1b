#include "collector/import/repaired_json.h"

#include <absl/strings/ascii.h>

#include <algorithm>

namespace brick {
namespace {

bool IsLetter(char byte) { return absl::ascii_isalpha(static_cast<unsigned char>(byte)); }

// A word or an escape that ends a block would be cut in two.
bool MayContinue(char byte) { return IsLetter(byte) || byte == '-' || byte == '\\'; }

}  // namespace

void RepairedJson::Refill() {
  constexpr size_t kMaxOverrun = 4096;
  passed_bytes_ += text_.size();
  next_ = 0;
  text_.assign(input_.buffered().data(), input_.buffered().size());
  input_.Skip(text_.size());
  for (size_t added = 0;
       added < kMaxOverrun && !input_.buffered().empty() && MayContinue(text_.back()); ++added) {
    text_ += input_.buffered().front();
    input_.Skip(1);
  }

  for (size_t at = 0; at < text_.size();) {
    if (in_string_) {
      at = RepairString(at);
      continue;
    }
    // Only a quote, and the first letters of inf, nan and null, matter outside strings.
    const auto matters = [](char byte) {
      return byte == '"' || (byte | 0x20) == 'i' || (byte | 0x20) == 'n';
    };
    at = static_cast<size_t>(
        std::find_if(text_.begin() + static_cast<ptrdiff_t>(at), text_.end(), matters) -
        text_.begin());
    if (at == text_.size()) break;
    in_string_ = text_[at] == '"';
    at = in_string_ ? at + 1 : RepairWord(at);
  }
}

// Both return where they stopped.
size_t RepairedJson::RepairString(size_t at) {
  constexpr absl::string_view kEscapes = "\"\\/bfnrtu";
  for (; at < text_.size() && in_string_; ++at) {
    char& byte = text_[at];
    if (byte == '"') {
      in_string_ = false;
    } else if (static_cast<unsigned char>(byte) < 0x20) {
      byte = ' ';
    } else if (byte == '\\' && kEscapes.find(text_[at + 1]) != absl::string_view::npos) {
      ++at;
    } else if (byte == '\\') {
      byte = '/';
    }
  }
  return at;
}

size_t RepairedJson::RepairWord(size_t at) {
  size_t end = at;
  while (IsLetter(text_[end])) ++end;
  const std::string word = absl::AsciiStrToLower(text_.substr(at, end - at));
  if (word == "inf" || word == "infinity" || word == "nan") {
    if (at > 0 && text_[at - 1] == '-') --at;
    text_.replace(at, end - at, std::string("\"\"").append(end - at - 2, ' '));
  }
  return end;
}

}  // namespace brick

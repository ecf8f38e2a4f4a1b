#include "inject/capture/stacks/python_frames.h"

#include <algorithm>
#include <string_view>

namespace brick::capture {
namespace {

constexpr uintptr_t kTypeOffset = 8;
constexpr size_t kMaxCharacters = 480;  // Two strings then fit in one record.
constexpr size_t kMaxLineTableBytes = 1 << 20;

class CheckedMemory {
 public:
  explicit CheckedMemory(const std::function<bool(uintptr_t, void*, size_t)>& read) : read_(read) {}

  void Read(uintptr_t address, void* out, size_t size) {
    is_good_ = is_good_ && read_(address, out, size);
    if (!is_good_) std::memset(out, 0, size);
  }
  bool is_good() const { return is_good_; }

 private:
  const std::function<bool(uintptr_t, void*, size_t)>& read_;
  bool is_good_ = true;
};

void AppendUtf8(uint32_t character, std::string& text) {
  // Python keeps a byte of a file's name that is not UTF-8 as a lone surrogate.
  if (character < 0x80 || (character >= 0xdc80 && character <= 0xdcff))
    return text.push_back(static_cast<char>(character));
  const int more = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  text.push_back(static_cast<char>(0xff80U >> more | character >> 6 * more));
  for (int i = more - 1; i >= 0; --i)
    text.push_back(static_cast<char>(0x80 | (character >> 6 * i & 0x3f)));
}

// A subclass of str is not compact, and gives an empty text.
std::string ReadString(const PythonLayout& layout, uintptr_t string, CheckedMemory& memory) {
  const size_t length = std::min(Load(memory, string + kPythonLengthOffset), kMaxCharacters);
  const auto state = Load<uint8_t>(memory, string + kPythonStateOffset);
  const size_t width = state >> 2 & 7;
  const bool is_compact = (state >> 5 & 1) != 0;
  const bool is_ascii = (state >> 6 & 1) != 0;
  if (!is_compact || (width != 1 && width != 2 && width != 4)) return "";
  std::string bytes(length * width, '\0');
  memory.Read(string + (is_ascii ? layout.ascii_bytes : layout.compact_bytes), bytes.data(),
              bytes.size());
  std::string text;
  for (size_t i = 0; i < length; ++i) {
    uint32_t character = 0;
    std::memcpy(&character, &bytes[i * width], width);
    AppendUtf8(character, text);
  }
  return text;
}

// Both return how many lines an instruction lies after the first of its code.

// In 3.10, pairs of a length in bytes and a change of the line.
int64_t LineInPairs(std::string_view table, int64_t instruction) {
  constexpr int8_t kNoLine = -128;
  int64_t line = 0;
  for (int64_t end = 0; table.size() >= 2 && end <= instruction; table.remove_prefix(2)) {
    end += static_cast<uint8_t>(table[0]);
    if (const auto change = static_cast<int8_t>(table[1]); change != kNoLine) line += change;
  }
  return line;
}

// From 3.11, an entry starts with a byte that has its top bit set, a form and a length.
int64_t LineInLocations(std::string_view table, int64_t instruction) {
  int64_t line = 0;
  int64_t end = 0;
  for (size_t at = 0; at < table.size() && end <= instruction; ++at) {
    const auto first = static_cast<uint8_t>(table[at]);
    if (first < 0x80) continue;
    end += int64_t{2} * ((first & 7) + 1);
    const int form = first >> 3 & 15;
    if (form == 11 || form == 12) line += form - 10;
    if (form != 13 && form != 14) continue;
    // A signed number follows, six bits at a time.
    int64_t change = 0;
    for (int shift = 0, more = 1; more != 0 && shift <= 30 && at + 1 < table.size(); shift += 6) {
      change |= int64_t{table[++at] & 63} << shift;
      more = table[at] & 64;
    }
    line += (change & 1) != 0 ? -(change >> 1) : change >> 1;
  }
  return line;
}

}  // namespace

std::optional<PythonPlace> PlaceOf(const PythonRuntime& python, const PythonFrame& frame,
                                   const std::function<bool(uintptr_t, void*, size_t)>& read) {
  const PythonLayout& layout = python.layout();
  CheckedMemory memory(read);
  if (Load(memory, frame.code + kTypeOffset) != python.code_type()) return std::nullopt;
  const auto [file, name] = Load<std::array<uintptr_t, 2>>(memory, frame.code + layout.code_file);
  PythonPlace place{ReadString(layout, name, memory), ReadString(layout, file, memory)};
  const uintptr_t lines = Load(memory, frame.code + layout.code_lines);
  if (const size_t size = Load(memory, lines + kPythonLengthOffset); size <= kMaxLineTableBytes) {
    std::string table(size, '\0');
    memory.Read(lines + kPythonBytesOffset, table.data(), size);
    const auto instruction = static_cast<int64_t>(frame.instruction);
    place.line = static_cast<uint32_t>(std::max<int64_t>(
        0, Load<int32_t>(memory, frame.code + layout.code_first_line) +
               (layout.minor == 10 ? LineInPairs : LineInLocations)(table, instruction)));
  }
  return memory.is_good() ? std::optional(std::move(place)) : std::nullopt;
}

}  // namespace brick::capture

// Makes valid JSON of what Kineto has been known to write.
#pragma once

#include <cstddef>
#include <string>

#include "collector/import/input.h"

namespace brick {

// A RapidJSON input stream. Bare `inf`, `NaN` and `N/A` become empty strings. Inside strings,
// control characters become spaces, stray backslashes slashes, and stray quotes apostrophes.
// Offsets stay those of the input.
class RepairedJson {
 public:
  using Ch = char;

  explicit RepairedJson(Input& input) : input_(input), passed_bytes_(input.Tell()) { Refill(); }

  // The text ends early if this much of it passes without a call of NoteObject. That bounds the
  // parser's memory.
  static constexpr size_t kMaxObjectBytes = 64 << 20;
  void NoteObject() { object_start_ = Tell(); }
  bool is_too_large() const { return passed_bytes_ > object_start_ + kMaxObjectBytes; }

  bool at_end() const { return text_.empty(); }

  // After an error: goes on at the next event, as if `opening` came before it. Returns
  // false if there is none.
  bool SkipToNextEvent(absl::string_view opening);
  // Whether the last that was skipped is a closing bracket, as a whole document's end is.
  bool skipped_a_closing() const { return last_skipped_ == '}' || last_skipped_ == ']'; }

  char Peek() const { return text_[next_]; }
  char Take() {
    const char taken = text_[next_];
    if (++next_ >= text_.size()) Refill();
    return taken;
  }
  size_t Tell() const { return passed_bytes_ + next_; }
  // Only in-place parsing would call these.
  static char* PutBegin() { return nullptr; }
  static void Put(char /*byte*/) {}
  static size_t PutEnd(char* /*begin*/) { return 0; }

 private:
  void Refill();
  void ReadBlock();
  void Repair(size_t at);
  size_t RepairString(size_t at);
  size_t RepairWord(size_t at);

  Input& input_;
  std::string text_;
  size_t next_ = 0;
  size_t passed_bytes_;
  size_t object_start_ = 0;
  bool in_string_ = false;
  char last_skipped_ = 0;
};

}  // namespace brick

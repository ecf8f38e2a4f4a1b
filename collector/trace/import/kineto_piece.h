// Parses a piece of a PyTorch trace's JSON, from the document's start or from between two values.
#pragma once

#include <absl/strings/string_view.h>

#include <cstdint>
#include <string>
#include <vector>

#include "collector/trace/import/kineto_json.h"

namespace brick {

struct KinetoPiece {
  // Where in the document a piece starts. Events are in `traceEvents`, or in a bare array.
  enum class Start : uint8_t { kAtTheStart, kAtTheRoot, kInTraceEvents, kInBareArray };

  // `offset` is that of `json` in the file, and `ends_file` says that nothing follows it.
  static KinetoPiece Parse(absl::string_view json, Start start, uint64_t offset, bool ends_file);

  // These three describe the first `taken` bytes of the JSON.
  std::vector<KinetoEvent::Spans> events = {};
  std::string text = {};  // What the events' spans point into.
  KinetoDocument document = {};
  size_t taken = 0;
  Start start_of_rest = Start::kAtTheStart;
  bool is_final = false;  // The document has ended, or cannot be read any further.
};

}  // namespace brick

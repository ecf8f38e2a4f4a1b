// Unwinds a copy of a blocked thread's stack, by the call frame information in its objects' files.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/strings/string_view.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "collector/code/loaded_objects.h"

namespace brick::code {

struct StackCopy {
  uint64_t program_counter;
  uint64_t stack_pointer;
  absl::string_view bytes;  // From there up.
};

class StackCopyUnwinder {
 public:
  // `objects` must outlive it.
  explicit StackCopyUnwinder(const LoadedObjects& objects);
  ~StackCopyUnwinder();

  // Return addresses, innermost first. The copy comes with no other registers, so they end at a
  // function that finds its frame through one that no callee has saved.
  std::vector<uint64_t> Unwind(const StackCopy& copy, uint64_t loads);

 private:
  class File;
  // How to get from a frame to its caller's. The offsets of saved values are from the frame's end.
  struct Rule {
    bool is_from_frame_pointer;
    int64_t end_offset;
    int64_t return_address_offset;
    std::optional<int64_t> frame_pointer_offset;
  };

  const std::optional<Rule>& RuleAt(const LoadedObject& object, uint64_t address);

  const LoadedObjects& objects_;
  std::map<const LoadedObject*, std::unique_ptr<File>> files_;
  absl::flat_hash_map<std::pair<const LoadedObject*, uint64_t>, std::optional<Rule>> rules_;
};

}  // namespace brick::code

// Numbers the host's stacks, those of its calls and of its samples, and has them symbolized.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "collector/code/stack_copy.h"
#include "collector/service/relay/detail_worker.h"
#include "collector/trace/model/events.h"
#include "inject/ring/records.h"

namespace brick::relay {

class StackTable {
 public:
  explicit StackTable(DetailWorker& worker) : worker_(worker) {}

  void AddObject(const ring::Object& object, std::string_view path);
  void AddPythonFrame(const ring::PythonFrame& frame, std::string_view text);
  void AddStack(const ring::Stack& stack, std::string_view text);

  // Both give 0 for a stack that is not known.
  EntryId IdOf(uint64_t host_id) const;
  EntryId IdOf(const ring::Sample& sample, std::string_view text);

  bool is_full() const { return is_full_; }

 private:
  EntryId Add(const std::vector<uint64_t>& words, uint64_t loads, uint64_t interpreter);

  DetailWorker& worker_;
  code::LoadedObjects objects_;
  code::StackCopyUnwinder unwinder_{objects_};
  absl::flat_hash_map<uint64_t, std::shared_ptr<const v1::Frame>> python_frames_;  // By word.
  absl::flat_hash_map<uint64_t, EntryId> of_calls_;  // By the host's id.
  absl::flat_hash_map<size_t, EntryId> of_samples_;  // By a hash of their words.
  EntryId last_id_ = 0;
  bool is_full_ = false;
};

}  // namespace brick::relay

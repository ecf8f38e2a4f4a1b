// Turns the Python frames of a PyTorch trace into the stacks of its CUDA calls, and into samples
// that say which of the user's functions each thread is in.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>
#include <absl/strings/string_view.h>

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "collector/trace/model/batch_builder.h"

namespace brick {

// A call of a Python function, or in an old trace an operator that has a whole stack as its text.
struct PythonCall {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t thread = 0;
  // The importer's id for "file.py(12): function", or several between semicolons.
  EntryId text = 0;
  bool is_whole_stack = false;
};

// Calls and questions must come in order of time.
class PythonStacks {
 public:
  explicit PythonStacks(BatchBuilder& builder) : builder_(builder) {}

  void Enter(const PythonCall& call, absl::string_view text);
  // The id of the stack around an event on a thread, or 0.
  EntryId StackAround(int64_t thread, int64_t start_ns, int64_t end_ns);
  // The id of a stack that the trace gives whole, innermost first.
  EntryId IdOf(const std::vector<v1::Frame>& frames);
  // After the last event.
  void Finish();

 private:
  struct Frames {
    std::vector<uint32_t> ids;
    bool is_users = false;
  };
  struct Open {
    PythonCall call;
    const Frames* frames;
    size_t path;       // A position in `path_stacks_`.
    bool is_in_users;  // This call or an outer one runs the user's code.
  };

  std::vector<Open>& OpenAround(int64_t thread, int64_t start_ns, int64_t end_ns);
  const Frames& FramesOf(const PythonCall& call, absl::string_view text);
  EntryId IdOf(const std::vector<Open>& open);
  EntryId IdOf(const std::vector<uint32_t>& frames);
  void AddSample(int64_t thread, int64_t time_ns, const std::vector<Open>& open);

  BatchBuilder& builder_;
  std::map<int64_t, std::vector<Open>> threads_;
  absl::node_hash_map<int64_t, Frames> frames_;  // By text.
  absl::flat_hash_map<std::vector<uint32_t>, EntryId> stacks_;
  // A path is a list of open calls, and 0 is the empty one. Its key is the outer path and the call.
  absl::flat_hash_map<std::tuple<size_t, EntryId, bool>, size_t> paths_;
  std::vector<std::optional<EntryId>> path_stacks_ = {0};  // Each path's id, from its first use.
};

}  // namespace brick

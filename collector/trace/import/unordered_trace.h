// Holds an imported process's events, which come in any order and without their nesting.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "collector/trace/import/python_stacks.h"
#include "collector/trace/model/batch_builder.h"

namespace brick {

// Rows hold ids of this class where events hold those of a dictionary: StringId's in `Range.scope`,
// `Mark.scope`, `Call.name`, `PythonCall.text` and `Shape.name`, and ShapeId's in `Work.shape`.
// `Call.nested` says that it is a driver call, which may turn out to be nested.
class UnorderedTrace {
 public:
  // For overhead whose thread the trace does not name. It is left out if it lies in no call.
  static constexpr int64_t kThreadOfEnclosingCall = INT64_MIN;

  // The creation of a graph's node. The ranges that were opened inside its capture are its path.
  struct NewNode {
    int64_t start_ns;
    int64_t end_ns;
    int64_t thread;
    int64_t id;
    int64_t original_id;  // Of the node that it is an instance or a clone of, or 0.
  };

  // A sample of a thread's native stack.
  struct Sample {
    struct Frame {
      EntryId function;  // These two are StringId's.
      EntryId object;
    };

    int64_t start_ns;
    int64_t end_ns;
    int64_t thread;
    int64_t period_ns;  // With 0, it lasts until the thread's next.
    HostState state;
    std::vector<Frame> frames;  // Innermost first.
  };

  EntryId StringId(absl::string_view text);
  EntryId ShapeId(const v1::Shape& shape);

  void Add(const Range& range) { ranges_.push_back(range); }
  void Add(const Call& call) { calls_.push_back(call); }
  void Add(const Work& work) { works_.push_back(work); }
  void Add(const Sync& sync) { syncs_.push_back(sync); }
  void Add(const Mark& mark) { marks_.push_back(mark); }
  void Add(const MemoryEvent& event) { memory_.push_back(event); }
  void Add(const PythonCall& call) { python_calls_.push_back(call); }
  void Add(const NewNode& node) { nodes_.push_back(node); }
  void Add(Sample sample) { samples_.push_back(std::move(sample)); }
  void NameThread(int64_t thread, const std::string& name) { thread_names_[thread] = name; }

  // Adds everything in order of time, with each call inside the ranges open on its thread. The
  // caller cuts the last batch.
  void WriteTo(BatchBuilder& builder);

 private:
  class Writer;

  absl::node_hash_map<std::string, EntryId> string_ids_;
  std::vector<const std::string*> strings_;
  absl::flat_hash_map<std::string, EntryId> shape_ids_;
  std::vector<v1::Shape> shapes_;
  absl::flat_hash_map<int64_t, std::string> thread_names_;
  std::deque<Range> ranges_;
  std::deque<Call> calls_;
  std::deque<Work> works_;
  std::deque<Sync> syncs_;
  std::deque<Mark> marks_;
  std::deque<MemoryEvent> memory_;
  std::deque<PythonCall> python_calls_;
  std::deque<NewNode> nodes_;
  std::deque<Sample> samples_;
};

}  // namespace brick

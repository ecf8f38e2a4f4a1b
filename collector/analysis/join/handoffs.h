// Finds the thread that a helper thread works for, so that the helper's work goes under that
// thread's bricks. PyTorch's autograd is such a helper: `backward()` blocks, and a thread for each
// device launches the kernels.
//
// No record says that a thread is blocked. So only threads that a framework names as helpers count,
// which keeps the independent threads of a server apart. A helper works for the thread that has
// been launching kernels, until that thread is heard from again. Where several have been and
// nothing tells them apart, it works for none.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "collector/analysis/join/brick_tree.h"
#include "collector/trace/model/dictionary.h"
#include "collector/trace/model/events.h"

namespace brick {

struct HostThread;

// One process's. Events must come in order of their starts.
class Handoffs {
 public:
  // A brick, or where none has been made yet, a path of BrickTree::ExtendNodePath.
  struct Place {
    uint32_t id = BrickTree::kRoot;
    bool is_path = false;
  };
  struct Thread {
    struct Open {
      int64_t end_ns;
      Place place;
      std::optional<uint32_t> helpers_brick = {};  // Caches the result of BrickOf.
    };

    const HostThread* host = nullptr;
    bool is_helper = false;
    std::vector<Open> open = {};
    int64_t last_event_ns = INT64_MIN;
    int64_t last_launch_ns = INT64_MIN;
    int64_t in_call_until_ns = INT64_MIN;
    // The autograd sequence numbers that its ranges have had.
    int64_t first_sequence = INT64_MAX;
    int64_t last_sequence = 0;
    // A helper's: the thread that it works for, and since when.
    Thread* owner = nullptr;
    int64_t owned_since_ns = 0;
  };

  // `unplaced` counts the times that a helper worked for one of several threads in bricks.
  Handoffs(BrickTree& bricks, int64_t& unplaced) : bricks_(bricks), unplaced_(unplaced) {}

  // For a thread's first event. The reference stays valid.
  Thread& Add(int64_t id, const HostThread& host, const Dictionary& dictionary);
  // For a range in no other, on a thread that has launched nothing.
  static bool ShowsAHelper(const RangeName& range, int64_t sequence);

  // For threads that are no helpers.
  static void AddRange(Thread& thread, const Range& range, Place place) {
    while (!thread.open.empty() && thread.open.back().end_ns <= range.start_ns)
      thread.open.pop_back();
    if (thread.open.size() < kMaxOpen) thread.open.push_back({range.end_ns, place});
    thread.last_event_ns = range.start_ns;
    if (range.sequence == 0) return;
    thread.first_sequence = std::min(thread.first_sequence, range.sequence);
    thread.last_sequence = std::max(thread.last_sequence, range.sequence);
  }
  void AddCall(Thread& thread, const Call& call, bool is_launch) {
    thread.last_event_ns = call.start_ns;
    thread.in_call_until_ns = call.end_ns;
    if (!is_launch) return;
    if (thread.last_launch_ns == INT64_MIN) [[unlikely]]
      AddLauncher(thread);
    thread.last_launch_ns = last_launch_ns_ = call.start_ns;
  }

  // The brick that a helper's event at this time goes under. `sequence` is the event's, or 0.
  uint32_t BrickAround(Thread& helper, int64_t time_ns, int64_t sequence);

 private:
  static constexpr size_t kMaxOpen = 1024;

  void AddLauncher(Thread& thread);
  std::vector<Thread*> LikelyOwners(int64_t time_ns, int64_t sequence, const Thread* last_owner);
  uint32_t BrickOf(Thread& thread, int64_t time_ns);

  BrickTree& bricks_;
  int64_t& unplaced_;
  int64_t last_launch_ns_ = INT64_MIN;
  std::deque<Thread> threads_;
  std::vector<Thread*> launchers_;  // The latest threads to have started launching.
};

}  // namespace brick

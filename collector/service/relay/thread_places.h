// Where the threads are that a hung rank's peers wait for, for Progress.
#pragma once

#include <array>

#include "collector/service/relay/range_tracker.h"
#include "run.pb.h"

namespace brick::relay {

class ThreadPlaces {
 public:
  // The thread that calls NCCL may be a worker, so the main thread is followed too.
  void Follow(int64_t caller, int64_t main) {
    if (threads_[0].id != caller) threads_[0] = {caller};
    threads_[1].id = main != caller ? main : 0;
  }

  void NoteSample(const Note& sample) {
    for (Thread& thread : threads_) {
      if (thread.id == sample.thread && sample.state != 0)
        thread = {thread.id, sample.start_ns, sample.stack, static_cast<uint32_t>(sample.state)};
    }
  }

  // `last_call_ns` is that of NCCL, or 0. Returns whether the places have come or gone.
  bool Update(int64_t now_ns, int64_t last_call_ns, RangeTracker& ranges,
              v1::Progress& progress) const {
    constexpr int64_t kQuietNs = 1'000'000'000;
    const bool had_places = !progress.places().empty();
    progress.clear_places();
    for (const Thread& thread : threads_) {
      if (thread.id == 0 || last_call_ns == 0 || last_call_ns > now_ns - kQuietNs) continue;
      v1::ThreadPlace& place = *progress.add_places();
      for (std::string& name : ranges.OpenOn(thread.id)) place.add_ranges(std::move(name));
      if (thread.sample_ns < last_call_ns) continue;
      place.set_stack(thread.stack);
      place.set_state(thread.state);
    }
    return had_places == progress.places().empty();
  }

 private:
  struct Thread {
    int64_t id = 0;
    int64_t sample_ns = 0;
    EntryId stack = 0;
    uint32_t state = 0;
  };

  std::array<Thread, 2> threads_;
};

}  // namespace brick::relay

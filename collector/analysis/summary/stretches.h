// The summaries that one walk fills: one for each stretch of time.
#pragma once

#include <cstdint>
#include <list>
#include <vector>

#include "collector/analysis/join/columns.h"
#include "collector/analysis/summary/summary.h"

namespace brick {

class Stretches {
 public:
  // It has what starts from `from_ns` until the next one's.
  struct Stretch {
    int64_t from_ns;
    Summary summary;
    size_t cuts = 1;  // How many stretches have been merged into it.
  };
  struct Place {
    Summary* all = nullptr;
    Summary::Process* own = nullptr;
    uint64_t serial = 0;  // The same for one process and stretch, until the next cut. Never zero.
  };

  // The first stretch has all that starts before the first cut.
  Stretches(const Walk& walk, const std::vector<int64_t>& cuts_ns);

  // The references last until the next call.
  const Place& At(size_t process, int64_t time_ns) {
    const Latest& latest = latest_[process];
    if (time_ns < latest.from_ns || time_ns >= latest.to_ns) [[unlikely]]
      Find(process, time_ns);
    return latest.place;
  }
  // The time of the stretch that holds this one.
  Selection::Window Around(size_t process, int64_t time_ns) {
    At(process, time_ns);
    return {latest_[process].from_ns, latest_[process].to_ns};
  }
  // For what has no time of its own.
  Place Now(size_t process) { return At(process, now_ns_); }
  template <typename Row>
  const Place& Of(size_t process, const Row& row) {
    return At(process, IsTimed(row) ? row.start_ns : now_ns_);
  }
  // For what is known only of the whole walk, such as the peak of memory.
  Place Ending(size_t process) { return {&ending, &ending.processes[walk_.stream(process).id]}; }

  void NoteReached(int64_t time_ns) { now_ns_ = std::min(time_ns, INT64_MAX - 1) + 1; }
  // Starts a stretch after the time that was reached. Older ones are merged so that they stay short
  // only near the two ends, and their number grows with the logarithm of the run's length.
  void Cut();

  std::list<Stretch> list;
  Summary ending;

 private:
  struct Latest {
    int64_t from_ns = 0;
    int64_t to_ns = 0;
    Place place = {};
  };

  void Find(size_t process, int64_t time_ns);

  const Walk& walk_;
  std::vector<Latest> latest_;  // By process.
  int64_t now_ns_ = INT64_MIN;
  uint64_t cuts_ = 0;
};

// A row of a stretch's summary, which is looked up again only when the stretch changes.
template <typename Row>
class RememberedRow {
 public:
  template <typename Find>
  Row& In(const Stretches::Place& place, Find find) {
    if (place.serial != serial_) [[unlikely]]
      Remember(place.serial, find);
    return *row_;
  }

 private:
  template <typename Find>
  [[gnu::noinline]] void Remember(uint64_t serial, Find find) {
    serial_ = serial;
    row_ = &find();
  }

  uint64_t serial_ = 0;
  Row* row_ = nullptr;
};

}  // namespace brick

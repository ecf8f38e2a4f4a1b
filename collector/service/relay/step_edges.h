// Tells, as events come in, which of them begin a step, so that a duty cycle holds whole steps.
//
// It needs no true step, only a point that the program's loop passes in each round: any two passes
// are a whole number of rounds apart. The point is the start of a range that names a step. Else it
// is the end of the rarest synchronization that keeps coming, or the graph launch after that.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <string>

namespace brick::relay {

class StepEdges {
 public:
  // Each returns whether the event is an edge.
  bool OnRange(const std::string& name, size_t depth, int64_t start_ns);
  bool OnSync(int64_t stack, int64_t end_ns);
  bool OnReplay(int64_t start_ns);

  // Chooses the point, unless one has been. Returns how long it may take to come, if there is one.
  std::optional<int64_t> Choose(int64_t now_ns);
  // It has not come in time, so it is no longer in the loop.
  void Abandon();

 private:
  enum Kind : uint8_t { kRange, kSync, kReplay };  // The best first.
  using Key = std::pair<Kind, uint64_t>;
  struct Point {
    size_t depth = 0;
    int64_t count = 0;
    int64_t first_ns = 0;
    int64_t last_ns = 0;
    int64_t longest_gap_ns = 0;
  };

  bool Pass(Key key, size_t depth, int64_t time_ns);

  absl::flat_hash_map<Key, Point> points_;
  // From the hash of a range's label without its numbers to the hash of its series, if it is a
  // step.
  absl::flat_hash_map<uint64_t, std::optional<uint64_t>> series_;
  std::optional<Key> chosen_;
  bool has_replayed_ = false;  // Since the chosen synchronization.
  bool awaits_replay_ = false;
};

}  // namespace brick::relay

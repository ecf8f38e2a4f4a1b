// A loop that was found in the order of kernels, as a rule that marks its steps in a pass over the
// run. Only the start of a long run is searched, and the rule marks the rest as well.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "collector/analysis/steps/steps.h"

namespace brick {

struct Loop {
  static constexpr int64_t kNoEndNs = INT64_MAX - 1;
  static constexpr size_t kUncounted = SIZE_MAX / 2;

  // The work that starts or ends a step.
  struct Marks {
    bool operator==(const Marks&) const = default;

    uint32_t device = 0;
    std::optional<uint32_t> stream = {};  // Absent for any.
    uint32_t serial = 0;
    size_t per_step = 1;
    bool end_steps = false;
    // The launches of the loop's first and last work.
    int64_t first_ns = 0;
    int64_t last_ns = 0;
    // The launch that starts one more step before those, which need not hold the mark.
    std::optional<int64_t> lead_ns = {};
  };

  Marks marks;
  size_t count = 0;           // kUncounted if it goes on past what was searched.
  size_t host_waits = 0;      // In the whole of what was searched.
  bool has_prefills = false;  // Some steps go through the same layers with other kernels.
};

class LoopMarker {
 public:
  explicit LoopMarker(const Loop::Marks& marks) : marks_(marks) {}

  // Adds or extends the step that this work belongs to, if it belongs to the loop.
  void Mark(const WorkTimes& work, const WorkOrigin& origin, Steps& steps);
  // Adds the leading rows that only extend the open step of this process, as most do, and returns
  // their number. It does for them what Mark and Steps::AddWork would.
  size_t AddToOpenStep(std::span<const WorkRow> rows, WorkOrigins& origins, size_t process,
                       Steps& steps) const;

 private:
  void MarkEdge(Selection::Window launch, const WorkOrigin& origin, Steps& steps);
  void Extend(Selection::Window launch, Step& last) const;

  Loop::Marks marks_;
  size_t seen_ = 0;
  bool is_open_ = false;  // The last step has yet to meet the mark that ends it.
};

}  // namespace brick

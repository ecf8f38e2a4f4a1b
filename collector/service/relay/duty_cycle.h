// Traces GPU work for a window in each period, in whole steps.
//
// The host switches CUPTI on some time before a window and off some time after it, on a thread of
// its own. The exact edges are drawn here, and what was recorded beyond them is left out. Ranges,
// allocations and the pace of the steps are kept throughout.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "collector/service/relay/step_edges.h"
#include "collector/trace/model/batch_builder.h"
#include "inject/ring/apis.h"
#include "inject/ring/layout.h"

namespace brick::relay {

class DutyCycle {
 public:
  DutyCycle(BatchBuilder& builder, ring::Header& header);

  void OnRange(const std::string& name, size_t depth, int64_t start_ns);
  // For the builder's last call.
  void OnCall(const ring::Api& api);
  // After each drain of the ring.
  void Tick(int64_t now_ns);
  // Before a batch is cut.
  void Filter(EventTables& events);

  bool is_resting() const { return !rests_.empty() && rests_.back().end_ns == kOpen; }
  int64_t rest_start_ns() const { return rests_.back().start_ns; }

 private:
  static constexpr int64_t kOpen = INT64_MAX;
  enum class Role : uint8_t { kKept, kLeftOut, kReplay, kSync };  // Of a call in a rest.
  struct Rest {
    int64_t start_ns = 0;
    int64_t end_ns = kOpen;
    // The correlation ids of the calls on either side.
    int64_t last_before = 0;
    int64_t first_after = kOpen;
  };

  void OnEdge(int64_t time_ns);
  void Switch(int64_t time_ns);
  void NoteTimes();
  void AddMark(absl::string_view name, int64_t time_ns, int64_t thread);
  bool IsInARest(int64_t start_ns, int64_t end_ns) const;
  bool IsInARest(const Work& work) const;
  void NoteCorrelation(const Call& call);

  BatchBuilder& builder_;
  ring::PauseState& host_;
  const int64_t window_ns_;
  const int64_t period_ns_;
  StepEdges edges_;
  std::deque<Rest> rests_;
  std::vector<Role> roles_;  // By position among the builder's calls.
  int64_t last_correlation_ = 0;

  int64_t first_launch_ns_ = 0;
  int64_t latest_ns_ = 0;  // Of any call or range.
  int64_t window_start_ns_ = 0;
  int64_t rest_until_ns_ = 0;
  double phase_ = 0;         // From 0 to 1, and another for each rest.
  int64_t due_ns_ = kOpen;   // The next edge from then on is the next switch.
  int64_t untraced_ns_ = 0;  // In the rests that have ended.
};

}  // namespace brick::relay

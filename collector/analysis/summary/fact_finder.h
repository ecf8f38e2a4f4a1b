// Gathers the facts that serve only to judge trust.
#pragma once

#include <optional>
#include <tuple>
#include <vector>

#include "collector/analysis/summary/scan.h"

namespace brick {

// No job's kernel or step takes a year, whatever follows it.
inline constexpr int64_t kLongestPossibleNs = 365 * 24 * 3'600'000'000'000;

class FactFinder {
 public:
  explicit FactFinder(Scan& scan) : scan_(scan), processes_(scan.bounds.size()) {}

  void AddSync(const HostRow& call);
  // For timed work in order of its start: the first of some totals, and then each.
  void NoteDevice(const WorkSite& site);
  void Check(const WorkRow& work) {
    if (work.ns >= kLongWorkNs || long_works_ > 0) [[unlikely]]
      FindOverruns(work);
  }
  void AddInOrder(const WorkTotals& totals);
  void AddPlaced(const WorkTotals& totals);
  void AddUnanswered(size_t process, const Launch& launch);
  void Finish();

 private:
  static constexpr int64_t kLongWorkNs = 1'000'000;

  // Work that has not ended, and is long enough to matter if its duration is wrong.
  struct LongWork {
    Selection::Window time;
    int64_t correlation;
    std::tuple<uint32_t, uint32_t, uint32_t> stream;  // With its device and context.
    std::optional<uint32_t> kernel;
    int overrun_kernels = 0;
  };
  struct Process {
    int64_t first_correlation = INT64_MAX;
    std::optional<uint32_t> device;                     // Of its latest work.
    bool has_one_device = true;                         // All its work so far ran on that device.
    Selection::Window last_sync{INT64_MIN, INT64_MIN};  // Of the whole device.
    std::vector<LongWork> running;
    int64_t answered_ns = INT64_MIN;  // The latest launch with work,
    int64_t work_end_ns = INT64_MIN;  // and the latest end of such work.
    UnansweredEnd unanswered;
    Selection::Window unanswered_span;  // Of those launches' starts.
  };

  bool IsSteady(size_t process, int64_t launch_ns) const;
  void AddTime(const WorkTotals& totals);
  void FindOverruns(const WorkRow& work);
  void AddOverrun(size_t process, const LongWork& wrong, int64_t excess_ns);

  Scan& scan_;
  std::vector<Process> processes_;
  size_t long_works_ = 0;  // In the `running` of all processes.
};

}  // namespace brick

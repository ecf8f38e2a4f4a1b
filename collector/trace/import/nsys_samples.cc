#include "collector/trace/import/nsys_samples.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <map>

#include "collector/base/order_statistics.h"

namespace brick {
namespace {

using Sample = UnorderedTrace::Sample;

constexpr int64_t kDeepestSampledFrame = 256;
constexpr int64_t kLongestPeriodNs = 100'000'000;
constexpr int64_t kUsualPeriodNs = 1'000'000;  // nsys's default.

struct Found {
  UnorderedTrace* trace;
  Sample sample;
  std::vector<std::pair<int64_t, Sample::Frame>> frames = {};  // With their depths.
};

// The export does not state the period. A thread is sampled only while it runs, so its shorter
// intervals show it.
int64_t PeriodNs(std::vector<int64_t> times_ns) {
  std::ranges::sort(times_ns);
  std::vector<int64_t> intervals_ns;
  for (size_t i = 1; i < times_ns.size(); ++i)
    intervals_ns.push_back(WrappingSub(times_ns[i], times_ns[i - 1]));
  if (intervals_ns.empty()) return kUsualPeriodNs;
  return std::clamp<int64_t>(PercentileOf(25, std::move(intervals_ns)), 1, kLongestPeriodNs);
}

}  // namespace

void ReadNsysSamples(Sqlite& database,
                     absl::FunctionRef<std::pair<UnorderedTrace*, int64_t>(int64_t)> trace_of,
                     absl::FunctionRef<absl::string_view(int64_t)> text_of) {
  std::map<int64_t, Found> samples;  // By id.
  std::map<std::pair<UnorderedTrace*, int64_t>, std::vector<int64_t>> running_ns;
  // One without cycles was taken as the thread left its core, and holds until the next.
  database.ForEachRow(
      "COMPOSITE_EVENTS", {"id", "start", "globalTid", "cpuCycles"}, [&](const Sqlite::Row& row) {
        const auto [trace, thread] = trace_of(row.Number(2));
        if (trace == nullptr) return;
        const bool is_running = row.Number(3, 1) != 0;
        if (is_running) running_ns[{trace, thread}].push_back(row.Number(1));
        samples[row.Number(0)] = {trace,
                                  {row.Number(1),
                                   row.Number(1),
                                   thread,
                                   is_running ? 1 : 0,
                                   is_running ? HostState::kRunning : HostState::kUnknown,
                                   {}}};
      });
  database.ForEachRow(
      "SAMPLING_CALLCHAINS", {"id", "stackDepth", "symbol", "module", "kernelMode", "unresolved"},
      [&](const Sqlite::Row& row) {
        const auto found = samples.find(row.Number(0));
        if (found == samples.end() || row.Number(4) != 0 || row.Number(1) > kDeepestSampledFrame)
          return;
        auto& [trace, sample, frames] = found->second;
        const absl::string_view object = text_of(row.Number(3));
        if (absl::StrContains(object, "/libmpi")) sample.state = HostState::kMpi;
        frames.push_back({row.Number(1),
                          {trace->StringId(row.Number(5) != 0 ? "" : text_of(row.Number(2))),
                           trace->StringId(object)}});
      });
  std::map<std::pair<UnorderedTrace*, int64_t>, int64_t> periods_ns;
  for (auto& [thread, times_ns] : running_ns) periods_ns[thread] = PeriodNs(std::move(times_ns));
  for (auto& [id, found] : samples) {
    auto& [trace, sample, frames] = found;
    if (sample.period_ns != 0) sample.period_ns = periods_ns[{trace, sample.thread}];
    std::ranges::stable_sort(frames, {}, [](const auto& frame) { return frame.first; });
    for (const auto& [depth, frame] : std::exchange(frames, {})) sample.frames.push_back(frame);
    trace->Add(std::move(sample));
  }
}

}  // namespace brick

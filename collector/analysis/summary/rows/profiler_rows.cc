#include "collector/analysis/summary/rows/profiler_rows.h"

#include <algorithm>
#include <cmath>

#include "collector/analysis/names/call_rules.h"
#include "collector/analysis/summary/rows/hotspots.h"
#include "collector/analysis/summary/rows/rows.h"

namespace brick {

std::optional<v1::Report::Duty> DutyOf(const RunIndex& index) {
  Tally traced;
  Tally untraced;
  for (const IndexedStream& stream : index.streams) {
    if (stream.progress.untraced_ns() <= 0) continue;
    traced += {1, stream.progress.traced_ns()};
    untraced += {1, stream.progress.untraced_ns()};
  }
  if (traced.count == 0) return std::nullopt;
  v1::Report::Duty duty;
  duty.set_traced_ns(traced.gpu_ns / traced.count);
  duty.set_untraced_ns(untraced.gpu_ns / untraced.count);
  return duty;
}

void EstimateUntraced(const v1::Report& judged, v1::Report& whole) {
  int64_t span_ns = 0;
  for (const v1::Report::Device& device : judged.devices())
    span_ns = std::max(span_ns, device.span_ns());
  if (!whole.has_duty() || span_ns <= 0) return;
  // A server's lulls have no steps.
  const int64_t judged_steps = judged.steps().count() - judged.steps().untraced_count();
  const double times =
      whole.steps().untraced_count() > 0 && judged_steps > 0
          ? static_cast<double>(whole.steps().untraced_count()) / static_cast<double>(judged_steps)
          : static_cast<double>(whole.duty().untraced_ns()) / static_cast<double>(span_ns);
  const auto estimate = [&](int64_t traced, int64_t in_judged) {
    return WrappingAdd(traced,
                       std::llround(std::clamp(times * static_cast<double>(in_judged), 0.0, 1e18)));
  };
  whole.mutable_duty()->set_estimated_kernel_count(
      estimate(whole.totals().kernel_count(), judged.totals().kernel_count()));
  whole.mutable_duty()->set_estimated_gpu_ns(estimate(SummedGpuNs(whole), SummedGpuNs(judged)));
}

void AddProfilerRows(const RunIndex& index, v1::Report& report) {
  if (const std::optional<v1::Report::Duty> duty = DutyOf(index)) *report.mutable_duty() = *duty;
  const auto plus = [](int64_t ns, uint64_t us) {
    return WrappingAdd(ns, static_cast<int64_t>(us * 1000));
  };
  for (const IndexedStream& stream : index.streams) {
    if (!stream.progress.has_cost()) continue;
    const v1::OwnCost& own = stream.progress.cost();
    v1::Report::Cost& cost = *report.mutable_cost();
    cost.set_calls_ns(plus(cost.calls_ns(), own.calls_us()));
    cost.set_setup_ns(plus(cost.setup_ns(), own.setup_us()));
    cost.set_threads_ns(plus(cost.threads_ns(), own.threads_us()));
    cost.set_relay_ns(plus(cost.relay_ns(), own.relay_us()));
    cost.set_process_ns(WrappingAdd(
        cost.process_ns(), WrappingSub(stream.progress.alive_ns(), stream.process.start_ns())));
  }
  for (const v1::Report::Call& row : report.overheads()) {
    if (report.has_cost() && KindOfCall(row.name()) == CallKind::kProfilerOverhead)
      report.mutable_cost()->set_cupti_ns(WrappingAdd(report.cost().cupti_ns(), row.host_ns()));
  }
}

}  // namespace brick

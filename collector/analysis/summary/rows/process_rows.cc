#include "collector/analysis/summary/rows/process_rows.h"

#include <absl/strings/match.h>

#include "collector/analysis/names/vocabulary.h"
#include "collector/analysis/summary/rows/rows.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

namespace {

void WriteHealth(const Summary::Health& health, v1::Report::GpuHealth& row) {
  const auto mean = [](const Tally& sum) { return sum.gpu_ns / sum.count; };
  row.set_readings(health.readings);
  if (health.sm_mhz.count > 0) row.set_sm_mhz(mean(health.sm_mhz));
  if (health.max_sm_mhz.value > 0) row.set_max_sm_mhz(health.max_sm_mhz.value);
  if (health.memory_mhz.count > 0) row.set_memory_mhz(mean(health.memory_mhz));
  if (health.power_mw.count > 0) row.set_power_w(static_cast<double>(mean(health.power_mw)) / 1000);
  if (health.power_limit_mw.value > 0)
    row.set_power_limit_w(static_cast<double>(health.power_limit_mw.value) / 1000);
  if (health.celsius.value > 0) row.set_max_celsius(health.celsius.value);
  for (size_t i = 0; i < kThrottleReasons.size(); ++i) {
    if (health.throttled[i] == 0) continue;
    v1::Report::GpuHealth::Throttle& throttle = *row.add_throttles();
    throttle.set_reason(kThrottleReasons[i].first);
    throttle.set_percent(Percent(health.throttled[i], health.readings));
  }
  SortRows(*row.mutable_throttles(), &v1::Report::GpuHealth::Throttle::percent);
}

}  // namespace

void DescribeProcess(const IndexedStream& stream, const ProcessFacts& facts,
                     v1::Report::Process& row) {
  const v1::Process& process = stream.process;
  row.set_source(IsCaptured(process)                            ? "capture"
                 : process.source() == v1::Process::SOURCE_NSYS ? "nsys"
                                                                : "kineto");
  row.set_compute_ns(facts.compute_ns());
  row.set_communication_ns(facts.kinds[Category::kCommunication].gpu_ns);
  row.set_transfer_ns(facts.kinds[Category::kTransfer].gpu_ns);
  if (!process.host().empty()) row.set_host(ValidUtf8(process.host()));
  if (process.pid() != 0) row.set_pid(process.pid());
  if (!process.command().empty()) row.set_command(ValidUtf8(process.command()));
  if (process.has_rank()) row.set_rank(process.rank());
  if (process.cupti_version() != 0) row.set_cupti_version(process.cupti_version());
  if (stream.progress.has_clock_offset_ns()) {
    row.set_clock_offset_ns(stream.progress.clock_offset_ns());
    row.set_clock_error_ns(stream.progress.clock_error_ns());
  }
  const v1::Progress::State state = stream.progress.state();
  row.set_state(state == v1::Progress::STATE_EXITED     ? WordFor(ProcessState::kExited)
                : state == v1::Progress::STATE_VANISHED ? WordFor(ProcessState::kVanished)
                                                        : WordFor(ProcessState::kRunning));
}

}  // namespace

bool IsPython(absl::string_view command) {
  const absl::string_view name = command.substr(command.rfind('/') + 1);
  return absl::StartsWith(name, "python") || absl::EndsWith(name, ".py") || name == "torchrun";
}

void AddProcessRows(const SummarisedRun& run, const StepFigures& steps, v1::Report& report) {
  const std::vector<std::string>& files = run.run().names();
  for (size_t i = 0; i < run.process_count(); ++i) {
    const IndexedStream& stream = run.stream(i);
    v1::Report::Process& row = *report.add_processes();
    DescribeProcess(stream, run.process(i).facts, row);
    for (const auto& [device, health] : run.process(i).health) {
      v1::Report::GpuHealth& gpu = *row.add_health();
      gpu.set_device(device);
      WriteHealth(health, gpu);
    }
    SortRows(*row.mutable_health(), [](const auto& gpu) { return -int64_t{gpu.device()}; });
    if (files.size() > 1) row.set_file(ValidUtf8(files[stream.input]));
    if (const auto own = steps.processes.find(stream.id); own != steps.processes.end()) {
      row.set_step_count(own->second.first);
      row.set_step_mean_ns(own->second.second);
    }
  }
}

}  // namespace brick

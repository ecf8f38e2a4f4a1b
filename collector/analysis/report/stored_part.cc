#include "collector/analysis/report/stored_part.h"

#include <algorithm>
#include <utility>

#include "collector/analysis/report/margins.h"
#include "collector/analysis/report/stored_summary.h"
#include "collector/analysis/steps/stored_steps.h"

namespace brick {
namespace {

// Work without its launch, and launches without their work.
int64_t CountUnjoined(const Summary& summary) {
  int64_t count = 0;
  for (const auto& [stream, own] : summary.processes)
    count += own.facts.no_launch + own.facts.no_record + own.facts.empty_graphs;
  return count;
}

class BacklogReader final : public ColumnReader {
 public:
  void OnStart(Walk& walk) override { walk_ = &walk; }
  void Read(const Columns& /*columns*/) override {}
  void OnEnd() override { end_ns = walk_->backlog_end_ns(); }

  int64_t end_ns = INT64_MIN;

 private:
  Walk* walk_ = nullptr;
};

// A report on a part has the memory of the whole run.
void ReplaceMemory(const Summary& whole, Summary& part) {
  Summary memory{.names = whole.names, .brick_memory = whole.brick_memory};
  part.brick_memory = {};
  part.pinned_memory = whole.pinned_memory;
  part.counts.gpu_page_faults = whole.counts.gpu_page_faults;
  part.counts.cpu_page_faults = whole.counts.cpu_page_faults;
  for (const auto& [stream, own] : whole.processes) {
    part.processes[stream].memory = own.memory;
    part.processes[stream].pools = own.pools;
  }
  part.Merge(memory);
}

}  // namespace

std::optional<RunSummary> StoredSummaryForAPart(const RunReader& run) {
  std::optional<RunSummary> stored = ReadStoredSummary(run, {});
  // Which names share a row depends on all that came before them.
  if (stored && stored->whole.summary.facts.lost_names.any()) stored.reset();
  return stored;
}

std::optional<absl::StatusOr<RunSummary>> SummariseStoredPart(const RunReader& run,
                                                              const ReportRequest& request) {
  if (!request.ChoosesAPart() || request.ChoosesDevices() || !request.step_name.empty())
    return std::nullopt;
  const std::optional<RunSummary> stored = StoredSummaryForAPart(run);
  if (!stored) return std::nullopt;
  std::optional<std::vector<Steps>> steps = ReadStoredSteps(run);
  if (!steps) return std::nullopt;
  absl::StatusOr<Chosen> chosen = ChooseAmong(run.index(), *std::move(steps), request);
  if (!chosen.ok()) return chosen.status();
  // A copy of all steps would be most of the memory.
  const Selection::Window window =
      WithEarlierSteps(WindowOf(*chosen), ReadStoredSteps(run).value_or(std::vector<Steps>()));

  const Summary& whole = stored->whole.summary;
  int64_t unjoined = 0;
  for (size_t margin = kFirstMargin * chosen->steps.size();; margin *= kMarginGrowth) {
    const RunReader part = Around(run, {window}, margin);
    chosen->names = NameTables::WithKernelsOf(whole.names->kernels, request.rules);
    RunSummary summary;
    MarkEdges(part, whole, *chosen, summary.devices);
    BacklogReader backlog;
    summary.whole = SummariseChosen(part, request, *chosen, summary.devices, {&backlog});
    if (LacksLaunches(run.index(), window, margin, backlog.end_ns)) continue;
    // What is unjoined because the margin is too narrow gets fewer with a wider one.
    const int64_t now = CountUnjoined(summary.whole.summary);
    const bool is_settled =
        now == 0 || (std::exchange(unjoined, now) == now && now <= CountUnjoined(whole));
    if (!is_settled && part.index().batches.size() < run.index().batches.size()) continue;
    ReplaceMemory(whole, summary.whole.summary);
    return summary;
  }
}

}  // namespace brick

#include "collector/analysis/findings/findings.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>

#include "collector/analysis/findings/ranking.h"
#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/base/figures.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

// What is outside the steady steps needs this much of the run, to be worth a change.
constexpr double kStartUpPercent = 20;
constexpr int64_t kTinyNs = 1'000'000;
constexpr double kLargeMemoryPercent = 20;
constexpr int64_t kLeastMemoryBytes = 1 << 20;

constexpr std::array kAboutIdleTime = {FindWarmUp,     FindInputPipeline, FindLaunchBound,
                                       FindHostStalls, FindSyncs,         FindAllocations};
constexpr std::array kAboutWork = {
    FindCopies,        FindDeviceCopies,         FindLayoutConversions,
    FindUnfusedChains, FindUnfusedNorms,         FindUnfusedAttention,
    FindPlainMath,     FindMisaligned,           FindSmallGrids,
    FindFarBelowRoof,  FindExposedCommunication, FindLateRank,
    FindMigrations,    FindSmallBlocks,          FindSlowLink};

// It saves memory, and no time. A brick that does all the allocating stands out from nothing, and
// one that allocates a little many times holds little.
Found FindLargeBrick(const Case& run) {
  const v1::Report& report = run.report;
  // PyTorch's own calls to CUDA fetch segments for its cache, in whichever brick ran out of room.
  const bool has_tensors = run.source.process_count() > 0 &&
                           run.source.stream(0).process.source() == v1::Process::SOURCE_KINETO;
  if (Invalidating(report, figure::kMemory) != nullptr || (run.is_pytorch && !has_tensors))
    return std::nullopt;
  int64_t all_bytes = report.pinned_memory().allocated_bytes();
  int64_t peak_bytes = report.pinned_memory().peak_bytes();
  for (const v1::Report::Device& device : report.devices()) {
    all_bytes = WrappingAdd(all_bytes, device.memory().allocated_bytes());
    peak_bytes = WrappingAdd(peak_bytes, device.memory().peak_bytes());
  }
  const auto largest = std::ranges::max_element(
      report.bricks(), {}, [](const auto& brick) { return brick.memory().peak_bytes(); });
  if (largest == report.bricks().end()) return std::nullopt;
  const v1::Report::MemoryUse& use = largest->memory();
  const double percent = Percent(use.peak_bytes(), peak_bytes);
  if (percent <= kLargeMemoryPercent || use.allocated_bytes() == all_bytes ||
      use.peak_bytes() < kLeastMemoryBytes)
    return std::nullopt;
  return Finding{"large_brick_memory",
                 {.brick = {largest->path().begin(), largest->path().end()}},
                 0,
                 absl::StrFormat("%s holds up to %s, which is %.0f%% of the peak of %s.",
                                 *largest->path().rbegin(), FormatBytes(use.peak_bytes()), percent,
                                 FormatBytes(peak_bytes)),
                 absl::StrJoin(largest->path(), " > "),
                 "To save memory, reuse this brick's buffers, or keep them in a smaller type."};
}

bool IsPyTorch(const v1::Report& report) {
  const auto is_atens = [](const v1::Report::Kernel& kernel) {
    return absl::StrContains(kernel.name(), "at::native") ||
           absl::StrContains(kernel.name(), "2at6native");
  };
  const auto is_an_operator = [](const v1::Report::Brick& brick) {
    return NamesAnOperator(*brick.path().rbegin());
  };
  return std::ranges::any_of(report.kernels(), is_atens) ||
         std::ranges::any_of(report.bricks(), is_an_operator);
}

}  // namespace

std::string Case::Cost(int64_t ns) const {
  const int64_t gpus = CountBusyDevices(report);
  return absl::StrFormat("%s%s (%.0f%% of %s)", FormatDuration(ns),
                         gpus > 1 ? absl::StrCat(" over ", gpus, " GPUs") : "",
                         std::min(100.0, Percent(ns, span_ns)), JudgedStretch(report));
}

replay::Change Case::Shortening(const std::map<std::string, int64_t>& savings_ns) const {
  replay::Change change;
  for (const v1::Report::Kernel& kernel : report.kernels()) {
    if (const auto saving = savings_ns.find(kernel.short_name()); saving != savings_ns.end()) {
      change.kernel_factors[kernel.name()] =
          std::clamp(1 - Percent(saving->second, kernel.exclusive_ns()) / 100, 0.0, 1.0);
    }
  }
  return change;
}

Sites Case::LaunchSites(absl::FunctionRef<bool(const Setup&, BrickId)> is_chosen) const {
  SiteSums sites(source, SiteSums::kGpu);
  for (size_t i = 0; i < source.process_count(); ++i) {
    for (const auto& [key, work] : source.process(i).work) {
      const auto& [setup, brick, stack] = key;
      if (is_chosen(source.names().setups[setup], brick)) sites.Add({i, stack}, work.all);
    }
  }
  return sites.Longest();
}

Sites Case::LaunchSites(const std::map<std::string, int64_t>& kernels) const {
  return LaunchSites([&](const Setup& setup, BrickId /*brick*/) {
    return setup.kernel &&
           kernels.contains(ValidUtf8(source.names().kernels.short_name(*setup.kernel)));
  });
}

Grounds Case::Launches(const std::map<std::string, int64_t>& kernels) const {
  const KernelTable& table = source.names().kernels;
  std::set<std::string> recorded;
  for (uint32_t id = 0; id < table.size(); ++id) {
    if (kernels.contains(ValidUtf8(table.short_name(id)))) recorded.insert(table.name(id));
  }
  return {.has_work = [recorded](const Grounds::Work& work) {
    return work.kernel && recorded.contains(work.names.kernels.name(*work.kernel));
  }};
}

int64_t Case::SteadySteps() const {
  int64_t steps = 0;
  for (const v1::Report::Process& process : report.processes()) {
    steps += std::max<int64_t>(0, process.step_count() - report.steps().first_steady());
  }
  return steps;
}

void AddFindingsOfTheWholeRun(const Evidence& evidence, v1::Report& report) {
  const Case run{evidence, report, SummedBudget(report).span_ns(), IsPyTorch(report)};
  // Where steps are only inferred, the copies before and after them are as much the job as they
  // are.
  Found copies = report.steps().source() == StepSource::kKernels ? FindCopies(run) : std::nullopt;
  Found migrations = FindMigrations(run);
  for (Found* found : {&copies, &migrations}) {
    if (!*found || Percent((*found)->saves_at_most_ns, run.span_ns) < kStartUpPercent)
      found->reset();
    if (*found) (*found)->saves_at_most_ns = 0;
  }
  for (const Found& found : {copies, migrations, FindCompilation(run), FindLargeBrick(run)}) {
    if (!found) continue;
    *report.add_findings() = RowOf(*found);
    if (run.grounds != nullptr)
      ((*run.grounds)[found->id] = found->grounds).is_of_the_whole_run = true;
  }
}

Fixes AddFindings(const Evidence& evidence, v1::Report& report) {
  if (report.has_hang()) {
    *report.add_findings() = RowOf(OfAHang(report.hang()));
    return {};
  }
  Case run{evidence, report, SummedBudget(report).span_ns(), IsPyTorch(report)};
  Ranking ranking(run);
  const auto try_all = [&](const auto& finders) {
    for (const auto find : finders) {
      if (Found found = find(run)) ranking.AddIfWorthIt(*std::move(found));
    }
  };
  int64_t operations = 0;
  for (const ProcessFacts& process : evidence.processes) operations += process.work;
  const bool is_tiny = run.span_ns == 0 ||
                       (operations < kFewestOperations && SummedBudget(report).busy_ns() < kTinyNs);
  if (!is_tiny && Invalidating(report, figure::kShares) == nullptr) {
    if (Invalidating(report, figure::kIdle) == nullptr) try_all(kAboutIdleTime);
    for (Finding& finding : FindInsideKernels(run)) {
      for (const auto& [name, factor] : finding.change.kernel_factors)
        run.explained_kernels.insert(name);
      ranking.AddIfWorthIt(std::move(finding));
    }
    try_all(kAboutWork);
  }
  // The user recorded addresses to find fusible chains, so even a small one is reported.
  if (Found found = FindFusibleChains(run)) ranking.Add(*std::move(found));
  if (Found found = FindLargeBrick(run)) ranking.Add(*std::move(found));
  return std::move(ranking).WriteTo(report);
}

}  // namespace brick

// The findings about ranks that hold up the others.
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "collector/analysis/findings/finding.h"
#include "collector/analysis/findings/issue.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/analysis/ranks/ranks.h"
#include "collector/analysis/ranks/thresholds.h"
#include "collector/analysis/replay/path_parts.h"
#include "collector/base/figures.h"

namespace brick {
namespace {

constexpr double kUnevenPercent = 20;
// Among more ranks, the two extremes are that far apart by chance.
constexpr size_t kMostForExtremes = 16;

std::string NameOfProcess(const v1::Report::Process& process) {
  if (process.has_rank()) return absl::StrCat("rank ", process.rank());
  return process.has_file() && !process.has_pid() ? process.file()
                                                  : absl::StrCat("pid ", process.pid());
}

// `is_meant` chooses among the work of these processes.
Grounds WorkOf(std::set<size_t> processes, std::function<bool(const Grounds::Work&)> is_meant) {
  return {.has_work = [processes = std::move(processes),
                       is_meant = std::move(is_meant)](const Grounds::Work& work) {
    return processes.contains(work.process) && is_meant(work);
  }};
}

// The time in which the GPUs of these processes wait for their hosts.
Grounds HostsOf(std::set<size_t> processes) {
  return {.has_wait = [processes = std::move(processes)](const Grounds::Wait& wait) {
    return processes.contains(wait.process) && wait.row.cause() != Cause::kQueued &&
           wait.row.warm_up_ns() == 0;
  }};
}

// What makes `ranks` slow, which are stragglers of the same kind as `worst`.
Grounds GroundsOf(const Case& run, const v1::Report::Straggler& worst,
                  const std::vector<int32_t>& ranks) {
  std::set<size_t> processes;
  for (size_t i = 0; i < run.source.process_count(); ++i) {
    if (std::ranges::binary_search(ranks, replay::RankOf(run.source.run().index(), i)))
      processes.insert(i);
  }
  if (worst.kind() == Slowness::kLateHost) return HostsOf(processes);
  const bool is_a_link = worst.kind() == Slowness::kSlowLink;
  return WorkOf(processes, [is_a_link, name = worst.name()](const Grounds::Work& work) {
    return is_a_link ? work.kind == Category::kCommunication
                     : NameOfWork(work.names, work.kernel, work.kind, work.shape) == name;
  });
}

// It needs no steps, and tells less than the stragglers do.
//
// A collective ends on all ranks together, so the rank that arrives last spends least time in it.
// That needs every rank's collectives on record. Without them, only their loads can be compared.
Found CompareExtremes(const Case& run, uint32_t group) {
  std::vector<int> ranks;
  for (int i = 0; i < run.report.processes_size(); ++i) {
    const v1::Report::Process& process = run.report.processes(i);
    if (process.communication_ns() > 0 && process.has_peer_group() && process.peer_group() == group)
      ranks.push_back(i);
  }
  // A duty cycle traces each rank in steps of its own.
  if (ranks.size() < 2 || ranks.size() > kMostForExtremes || run.report.has_duty())
    return std::nullopt;
  const auto facts = [&](int rank) -> const ProcessFacts& {
    return run.processes[static_cast<size_t>(rank)];
  };
  const auto name = [&](int rank) { return NameOfProcess(run.report.processes(rank)); };
  const auto collectives = [&](int rank) { return facts(rank).kinds[Category::kCommunication]; };
  const auto waiting_ns = [&](int rank) { return collectives(rank).gpu_ns; };
  const auto compute_ns = [&](int rank) { return facts(rank).compute_ns(); };
  const bool can_pair = Invalidating(run.report, figure::kIdle) == nullptr &&
                        std::ranges::all_of(ranks, [&](int rank) {
                          return collectives(rank).count == collectives(ranks[0]).count;
                        });
  const int late =
      can_pair ? std::ranges::min(ranks, {}, waiting_ns) : std::ranges::max(ranks, {}, compute_ns);
  const int early =
      can_pair ? std::ranges::max(ranks, {}, waiting_ns) : std::ranges::min(ranks, {}, compute_ns);
  const int64_t extra_ns = WrappingSub(compute_ns(late), compute_ns(early));
  const int64_t late_ns = can_pair ? WrappingSub(waiting_ns(early), waiting_ns(late)) : extra_ns;
  if (Percent(late_ns, can_pair ? waiting_ns(early) : compute_ns(early)) < kUnevenPercent)
    return std::nullopt;
  const auto longest_ns = [&](int rank) {
    return run.source.process(static_cast<size_t>(rank)).longest_work_ns.or_zero();
  };
  // One stalled kernel is a slow step.
  if (static_cast<double>(run.report.steps().count()) >= rank_limit::kFewestStepsForAnAccident &&
      WrappingSub(longest_ns(late), longest_ns(early)) > late_ns / 2)
    return std::nullopt;

  const auto late_count = std::ranges::count_if(ranks, [&](int rank) {
    return WrappingSub(waiting_ns(rank), waiting_ns(late)) <= late_ns / 4;
  });
  std::string evidence =
      can_pair
          ? absl::StrCat(late_count > 1 ? absl::StrCat(late_count, " ranks are") : "One rank is",
                         " late: ", name(early), " spends ", FormatDuration(waiting_ns(early)),
                         " in collectives, waiting for ", name(late), ", which spends ",
                         FormatDuration(waiting_ns(late)), ".")
          : absl::StrCat("The ranks are uneven: ", name(late), " computes for ",
                         FormatDuration(compute_ns(late)), ", and ", name(early), " for ",
                         FormatDuration(compute_ns(early)), ".");
  const bool has_more_work = extra_ns > late_ns / 2;
  Grounds grounds = HostsOf({static_cast<size_t>(late)});
  if (has_more_work) {
    Category most = Category::kOther;
    const auto lead_ns = [&](Category kind) {
      return WrappingSub(facts(late).kinds[kind].gpu_ns, facts(early).kinds[kind].gpu_ns);
    };
    facts(late).kinds.ForEach([&](Category kind, const Tally& /*tally*/) {
      if (kind != Category::kCommunication && lead_ns(kind) > lead_ns(most)) most = kind;
    });
    grounds = WorkOf({static_cast<size_t>(late)},
                     [most](const Grounds::Work& work) { return work.kind == most; });
    absl::StrAppend(&evidence, " Most of its extra work is ", NameOf(most), ": ",
                    FormatDuration(facts(late).kinds[most].gpu_ns), " against ",
                    FormatDuration(facts(early).kinds[most].gpu_ns), ".");
  }
  // Waiting that other work hides costs nothing.
  int64_t exposed_ns = 0;
  for (const v1::Report::Device& device : run.report.devices())
    exposed_ns = std::max(exposed_ns, device.communication_ns());
  Tally all_ranks;
  for (size_t i = 0; i < ranks.size(); ++i) all_ranks += {1, std::min(late_ns, exposed_ns)};
  return Finding{can_pair ? "late_rank" : "uneven_ranks",
                 grounds,
                 all_ranks.gpu_ns,
                 evidence,
                 name(late),
                 has_more_work ? "Balance the work, or the sharding, among the ranks. If it is "
                                 "even already, check the slower GPUs' clocks."
                               : "The late rank has no more GPU work than the others, so its host "
                                 "is the cause: report on its GPU alone, with --device."};
}

std::string AdviceFor(const v1::Report::Straggler& worst) {
  if (worst.kind() == Slowness::kMoreWork)
    return "Balance the work, or the sharding, among the ranks.";
  if (worst.kind() == Slowness::kLateHost)
    return "Look at that rank's host: its data, its disk, and what else uses its cores.";
  if (worst.kind() == Slowness::kSlowLink)
    return "Check that link, as with nccl-tests and `nvidia-smi nvlink -s`, or move the job off "
           "that node.";
  return "Check that GPU's cooling, its power and what else runs on it, or move the job off it.";
}

// The worst straggler of those that `is_meant`, and all of its kind.
Found OfStragglers(const Case& run, const char* id,
                   absl::FunctionRef<bool(const std::string& kind)> is_meant) {
  const auto& all = run.report.stragglers();
  const auto worst = std::ranges::find_if(all, is_meant, &v1::Report::Straggler::kind);
  if (worst == all.end()) return std::nullopt;
  std::vector<int32_t> ranks;
  std::vector<int32_t> others;
  for (const v1::Report::Straggler& row : all) {
    if (row.kind() != worst->kind()) continue;
    ranks.insert(ranks.end(), row.ranks().begin(), row.ranks().end());
    if (&row != &*worst) others.insert(others.end(), row.ranks().begin(), row.ranks().end());
  }
  std::ranges::sort(ranks);
  std::ranges::sort(others);
  const bool is_per_step =
      run.report.peer_groups(static_cast<int>(worst->peer_group())).is_per_step();
  const int64_t steps =
      is_per_step ? run.report.steps().count() - run.report.steps().untraced_count() : 1;
  const double all_gpus_ns = static_cast<double>(worst->extra_ns()) * static_cast<double>(steps) *
                             static_cast<double>(CountBusyDevices(run.report));
  return Finding{
      .id = id,
      .grounds = GroundsOf(run, *worst, ranks),
      .saves_at_most_ns = std::llround(std::min(all_gpus_ns, static_cast<double>(run.span_ns))),
      .evidence =
          absl::StrCat(DescribeStraggler(*worst),
                       others.empty() ? "" : " The same holds for " + ListRanks(others) + "."),
      .place = ListRanks(ranks),
      .fix = absl::StrCat(Capitalised(ListRanks(ranks)), ": ", AdviceFor(*worst)),
      .sites = {worst->sites().begin(), worst->sites().end()},
      .ranks = ranks};
}

}  // namespace

Found FindLateRank(const Case& run) {
  if (!run.report.stragglers().empty())
    return OfStragglers(run, "late_rank",
                        [](const std::string& kind) { return kind != Slowness::kSlowLink; });
  Found largest;
  for (int group = 0; group < run.report.peer_groups_size(); ++group) {
    Found found = CompareExtremes(run, static_cast<uint32_t>(group));
    if (found && (!largest || found->saves_at_most_ns > largest->saves_at_most_ns))
      largest = std::move(found);
  }
  return largest;
}

Found FindSlowLink(const Case& run) {
  return OfStragglers(run, "slow_link",
                      [](const std::string& kind) { return kind == Slowness::kSlowLink; });
}

Finding OfAHang(const v1::Report::Hang& hang) {
  Finding finding{
      "hang",
      {},
      0,
      DescribeHang(hang),
      "",
      "Find out why the collective cannot end. NCCL_DEBUG=WARN shows errors of the network."};
  for (const v1::Report::Hang::Culprit& culprit : hang.culprits())
    finding.ranks.push_back(culprit.rank());
  if (finding.ranks.empty()) return finding;
  finding.place = ListRanks(finding.ranks);
  finding.fix =
      absl::StrCat(Capitalised(finding.place), ": Find out why it has stopped, unless it is ",
                   "known to be busy, as with a checkpoint.");
  if (hang.culprits(0).has_site())
    finding.sites.emplace_back(hang.culprits(0).site()).set_percent(100);
  return finding;
}

}  // namespace brick

#include "collector/analysis/ranks/stragglers.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "collector/analysis/names/transfers.h"
#include "collector/analysis/ranks/thresholds.h"
#include "collector/analysis/summary/idle_causes.h"
#include "collector/analysis/summary/rows/rows.h"
#include "collector/base/figures.h"
#include "collector/base/order_statistics.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

using TimesByName = std::map<std::string, double>;

std::string Duration(double ns) { return FormatDuration(std::llround(ns)); }

// The same work on any rank: a kernel with one grid and block, or a byte of one kind of copy.
class SameWork {
 public:
  struct Use {
    double units = 0;
    double ns = 0;
  };
  struct Kind {
    std::string name;
    bool is_transfer = false;
    std::vector<double> unit_ns = {};  // On each rank that has it.
    double usual_unit_ns = 0;
  };

  SameWork(const SummarisedRun& run, const Peers& peers) : run_(run) {
    for (const RankLoad* load : peers.members) {
      for (const auto& [id, use] : UsesOf(*load)) kinds_[id].unit_ns.push_back(use.ns / use.units);
    }
    for (Kind& kind : kinds_) {
      if (!kind.unit_ns.empty()) kind.usual_unit_ns = MedianOf(std::exchange(kind.unit_ns, {}));
    }
  }

  // Visits (kind, the rank's time in a step, the time that its peers would take for that).
  template <typename Visitor>
  void ForEach(const RankLoad& load, Visitor visit) {
    const double share = 1 / (load.steps * load.gpus);
    for (const auto& [id, use] : UsesOf(load))
      visit(kinds_[id], use.ns * share, use.units * kinds_[id].usual_unit_ns * share);
  }

 private:
  size_t IdOf(SetupId id) {
    const auto [entry, added] = by_setup_.try_emplace(id);
    if (!added) return entry->second;
    const Setup& setup = run_.names().setups[id];
    const std::string name = NameOfWork(run_.names(), setup.kernel, setup.kind, setup.shape);
    std::vector<uint32_t> sizes(setup.shape.grid().begin(), setup.shape.grid().end());
    sizes.insert(sizes.end(), setup.shape.block().begin(), setup.shape.block().end());
    const auto [known, is_new] = ids_.try_emplace({name, std::move(sizes)}, kinds_.size());
    if (is_new) kinds_.push_back({name, setup.kind == Category::kTransfer});
    return entry->second = known->second;
  }

  std::map<size_t, Use> UsesOf(const RankLoad& load) {
    std::map<size_t, Use> uses;
    for (const auto& [key, work] : run_.process(load.process).work) {
      const Category kind = run_.names().setups[get<SetupId>(key)].kind;
      const int64_t units = kind == Category::kTransfer ? work.bytes : work.all.count;
      if (kind == Category::kCommunication || units <= 0) continue;
      Use& use = uses[IdOf(get<SetupId>(key))];
      use.units += static_cast<double>(units);
      use.ns += static_cast<double>(WrappingSub(work.all.gpu_ns, work.overlapped_ns));
    }
    return uses;
  }

  const SummarisedRun& run_;
  absl::flat_hash_map<uint32_t, size_t> by_setup_;
  absl::flat_hash_map<std::pair<std::string, std::vector<uint32_t>>, size_t> ids_;
  std::vector<Kind> kinds_;
};

// The name with the most time beyond that in `usual`, and that time.
std::pair<std::string, double> LargestExcess(const TimesByName& own, const TimesByName& usual) {
  std::pair<std::string, double> largest;
  for (const auto& [name, ns] : own) {
    const auto other = usual.find(name);
    if (const double excess_ns = ns - (other != usual.end() ? other->second : 0);
        excess_ns > largest.second)
      largest = {name, excess_ns};
  }
  return largest;
}

// `ns` is a mean for each step. Returns that mean without `count` one-off stalls, which took
// `accidents_ns` together.
double WithoutAccidents(const RankLoad& load, double ns, double count, double accidents_ns) {
  if (load.steps < rank_limit::kFewestStepsForAnAccident) return ns;
  return std::max(0.0, ns * load.steps - accidents_ns / load.gpus) / (load.steps - count);
}

class StragglerFinder {
 public:
  StragglerFinder(const SummarisedRun& run, const Peers& peers, v1::Report& report)
      : run_(run),
        peers_(peers),
        report_(report),
        same_work_(run, peers),
        period_ns_(peers.Median(&RankLoad::period_ns)) {
    const double compute_ns = peers.Median(&RankLoad::compute_ns);
    const double transfer_ns = peers.Median(&RankLoad::transfer_ns);
    const auto longest_ns = [&](const RankLoad& load) {
      return static_cast<double>(run.process(load.process).longest_work_ns.or_zero());
    };
    const double usual_longest_ns = peers.Median(longest_ns);
    for (const RankLoad* load : peers.members) {
      const auto lasting = [&](double ns) {
        return std::min(ns, WithoutAccidents(*load, ns, 1, longest_ns(*load) - usual_longest_ns));
      };
      double slower_ns = 0;
      double slower_copies_ns = 0;
      same_work_.ForEach(*load, [&](const SameWork::Kind& kind, double ns, double usual_ns) {
        (kind.is_transfer ? slower_copies_ns : slower_ns) += ns - usual_ns;
      });
      // Work that overlaps other work costs less than its own time.
      const double more_compute_ns = load->compute_ns - compute_ns;
      const double more_transfer_ns = load->transfer_ns - transfer_ns;
      slower_ns = std::min(slower_ns, more_compute_ns);
      slower_copies_ns = std::min(slower_copies_ns, more_transfer_ns);
      Of(Slowness::kSlowerKernels).push_back(lasting(slower_ns));
      Of(Slowness::kSlowLink).push_back(lasting(slower_copies_ns));
      Of(Slowness::kMoreWork)
          .push_back(lasting(more_compute_ns + more_transfer_ns - std::max(0.0, slower_ns) -
                             std::max(0.0, slower_copies_ns)));
      Of(Slowness::kLateHost).push_back(LastingHostNs(*load));
    }
  }

  void Find(RankTrust trust) {
    const double waiting_ns =
        peers_.Median([](const RankLoad& load) { return -load.communication_ns; });
    std::vector<std::pair<double, Slowness>> worst(peers_.members.size());
    for (const Slowness kind : {Slowness::kSlowerKernels, Slowness::kMoreWork, Slowness::kLateHost,
                                Slowness::kSlowLink}) {
      if (trust != RankTrust::kAll && kind != Slowness::kSlowerKernels) continue;
      const double usual_ns = MedianOf(Of(kind));
      const double limit_ns =
          std::max(ChanceLimit(Of(kind)), usual_ns + rank_limit::kLeastExtraShare * period_ns_);
      for (size_t i = 0; i < worst.size(); ++i) {
        const RankLoad& load = *peers_.members[i];
        const double extra_ns = Of(kind)[i] - usual_ns;
        const bool is_in_step = load.is_per_step && std::abs(load.period_ns() - period_ns_) <=
                                                        rank_limit::kSamePaceShare * period_ns_;
        // A host that only waits for another rank is late for nothing.
        const bool is_waited_for = -waiting_ns - load.communication_ns >= extra_ns / 2;
        if (Of(kind)[i] > limit_ns && (kind != Slowness::kMoreWork || is_in_step) &&
            (kind != Slowness::kLateHost || (is_in_step && is_waited_for)))
          worst[i] = std::max(worst[i], {extra_ns, kind});
      }
    }
    for (size_t i = 0; i < worst.size(); ++i) {
      if (worst[i].first > 0) Write(i, worst[i].second, worst[i].first);
    }
  }

 private:
  std::vector<double>& Of(Slowness kind) { return series_[static_cast<size_t>(kind)]; }

  TimesByName HostTimes(const RankLoad& load) const {
    TimesByName times;
    for (const auto& [key, idle] : run_.process(load.process).idle) {
      const IdleCause cause = IdleCause::Of(run_.names(), {report_.steps().name()},
                                            get<BrickId>(key), get<CallId>(key));
      if (cause.cause != Cause::kQueued && cause.cause != Cause::kUnknown)
        times[cause.name] +=
            static_cast<double>(WrappingSub(idle.ns, idle.warm_up_ns)) / load.steps / load.gpus;
    }
    return times;
  }

  double LastingHostNs(const RankLoad& load) const {
    double ns = 0;
    for (const auto& [name, own_ns] : HostTimes(load)) ns += own_ns;
    const auto& by_size = run_.process(load.process).stalls;
    const std::map<uint32_t, Tally, std::greater<>> stalls(by_size.begin(), by_size.end());
    // Among many ranks, some meet several stalls by chance. How many grows as the root of the
    // steps.
    const double accidents = std::floor(std::sqrt(load.steps));
    double left = accidents;
    double accidents_ns = 0;
    for (const auto& [bits, tally] : stalls) {
      const auto count = static_cast<double>(std::max<int64_t>(1, tally.count));
      accidents_ns += static_cast<double>(tally.gpu_ns) * std::min(left, count) / count;
      left -= std::min(left, count);
    }
    return WithoutAccidents(load, ns, accidents - left, accidents_ns);
  }

  // The member whose figure of this kind is the median.
  const RankLoad& Usual(Slowness kind) {
    const auto place = std::ranges::find(Of(kind), MedianOf(Of(kind))) - Of(kind).begin();
    return *peers_.members[static_cast<size_t>(place)];
  }

  // Null if NVML gave no clock.
  const v1::Report::GpuHealth* SlowestGpu(const RankLoad& load) const {
    const v1::Report::GpuHealth* slowest = nullptr;
    for (const auto& gpu : report_.processes(static_cast<int>(load.process)).health()) {
      if (gpu.has_sm_mhz() && (slowest == nullptr || gpu.sm_mhz() < slowest->sm_mhz()))
        slowest = &gpu;
    }
    return slowest;
  }

  std::string ClockText(const RankLoad& load) const {
    constexpr double kLowerClockShare = 0.97;  // GPUs of one model differ by a step or two.
    constexpr double kLeastThrottlePercent = 25;
    const v1::Report::GpuHealth* own = SlowestGpu(load);
    std::vector<int64_t> others_mhz;
    for (const RankLoad* other : peers_.members) {
      if (const auto* gpu = SlowestGpu(*other); gpu != nullptr && other != &load)
        others_mhz.push_back(gpu->sm_mhz());
    }
    if (own == nullptr || others_mhz.empty()) return "";
    const int64_t usual_mhz = MedianOf(std::move(others_mhz));
    if (static_cast<double>(own->sm_mhz()) > kLowerClockShare * static_cast<double>(usual_mhz))
      return " Its SM clock is no lower than theirs.";
    std::string text = absl::StrCat(" Its SM clock is ", FormatCount(own->sm_mhz()),
                                    " MHz against ", FormatCount(usual_mhz));
    for (const auto& throttle : own->throttles()) {
      if (throttle.percent() >= kLeastThrottlePercent)
        absl::StrAppendFormat(&text, ", throttled by %s in %.0f%% of readings", throttle.reason(),
                              throttle.percent());
    }
    if (own->has_max_celsius()) absl::StrAppend(&text, ", at up to ", own->max_celsius(), " C");
    return text + ".";
  }

  void WriteSlowerWork(const RankLoad& load, bool of_copies, v1::Report::Straggler& row) {
    TimesByName own;
    TimesByName usual;
    double all_ns = 0;
    double usual_all_ns = 0;
    same_work_.ForEach(load, [&](const SameWork::Kind& kind, double ns, double usual_ns) {
      if (kind.is_transfer != of_copies) return;
      own[kind.name] += ns;
      usual[kind.name] += usual_ns;
      all_ns += ns;
      usual_all_ns += usual_ns;
    });
    const auto [name, excess_ns] = LargestExcess(own, usual);
    row.set_name(name);
    // A slow GPU slows all kernels alike.
    const bool stands_out =
        excess_ns > (all_ns - usual_all_ns) / 2 && usual[name] < usual_all_ns / 2;
    row.set_text(absl::StrCat(
        absl::StrFormat("the same %s take %.2f times as long as on its peers, ",
                        of_copies ? "copies" : "kernels", all_ns / std::max(1.0, usual_all_ns)),
        PerStep(load, static_cast<double>(row.extra_ns())), " more. The largest part, ",
        Duration(excess_ns), ", is in ", name,
        stands_out && !of_copies ? ", whose time may depend on its data." : ".",
        of_copies ? "" : ClockText(load)));
  }

  void WriteMoreWork(const RankLoad& load, v1::Report::Straggler& row) {
    const auto times_of = [&](const RankLoad& one) {
      TimesByName times;
      same_work_.ForEach(one, [&](const SameWork::Kind& kind, double /*ns*/, double usual_ns) {
        times[kind.name] += usual_ns;
      });
      return times;
    };
    const auto [name, excess_ns] =
        LargestExcess(times_of(load), times_of(Usual(Slowness::kMoreWork)));
    row.set_name(name);
    row.set_text(absl::StrCat("it has ", PerStep(load, static_cast<double>(row.extra_ns())),
                              " more GPU work than its peers. The largest part, ",
                              Duration(excess_ns), ", is in ", name, "."));
  }

  void WriteLateHost(const RankLoad& load, v1::Report::Straggler& row) {
    const auto [name, excess_ns] =
        LargestExcess(HostTimes(load), HostTimes(Usual(Slowness::kLateHost)));
    row.set_name(name);
    row.set_text(absl::StrCat("its GPU waits for its host ",
                              PerStep(load, static_cast<double>(row.extra_ns())),
                              " longer than its peers' do. The largest part, ", Duration(excess_ns),
                              ", is in ", name, "."));
    const std::vector<v1::Site> sites = HostSitesOf(run_, load.process);
    row.mutable_sites()->Add(sites.begin(), sites.end());
  }

  void Write(size_t member, Slowness kind, double extra_ns) {
    const RankLoad& load = *peers_.members[member];
    v1::Report::Straggler& row = AddStraggler(kind, {&load}, extra_ns, report_);
    if (kind == Slowness::kMoreWork) return WriteMoreWork(load, row);
    if (kind == Slowness::kLateHost) return WriteLateHost(load, row);
    WriteSlowerWork(load, /*of_copies=*/kind == Slowness::kSlowLink, row);
  }

  const SummarisedRun& run_;
  const Peers& peers_;
  v1::Report& report_;
  SameWork same_work_;
  const double period_ns_;
  // For each kind of slowness, a time for each member.
  std::array<std::vector<double>, WordsOf(Slowness()).size()> series_;
};

}  // namespace

std::string NameOfWork(const NameTables& names, std::optional<uint32_t> kernel, Category kind,
                       const v1::Shape& shape) {
  return kernel
             ? absl::StrCat(ValidUtf8(names.kernels.short_name(*kernel)), " (", NameOf(kind), ")")
             : TransferName(shape);
}

void AddStragglers(const SummarisedRun& run, const Peers& peers, RankTrust trust,
                   v1::Report& report) {
  if (peers.members.size() > 1) StragglerFinder(run, peers, report).Find(trust);
}

v1::Report::Straggler& AddStraggler(Slowness kind, const std::vector<const RankLoad*>& suspects,
                                    double extra_ns, v1::Report& report) {
  v1::Report::Straggler& row = *report.add_stragglers();
  row.set_kind(WordFor(kind));
  for (const RankLoad* load : suspects) {
    row.add_ranks(load->rank);
    row.add_hosts(report.processes(static_cast<int>(load->process)).host());
  }
  row.set_peer_group(report.processes(static_cast<int>(suspects[0]->process)).peer_group());
  row.set_extra_ns(std::llround(extra_ns));
  return row;
}

std::string PerStep(const RankLoad& load, double ns) {
  return Duration(ns) + (load.is_per_step ? " a step" : "");
}

}  // namespace brick

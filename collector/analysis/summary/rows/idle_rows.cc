// Idle time by its cause, and by the line of the program that the host was at.
//
// The time inside a call belongs to that call's stack. The time between calls is known exactly for
// each brick, and the samples that fell in it only say how to share it out. What no sample stands
// for goes to the launch that ended the gap.
#include <absl/container/btree_map.h>

#include <algorithm>
#include <array>

#include "collector/analysis/summary/idle_causes.h"
#include "collector/analysis/summary/rows/rows.h"
#include "collector/analysis/summary/rows/site_sums.h"
#include "collector/base/figures.h"

namespace brick {
namespace {

using Role = Summary::Role;

// Samples stand for at most this many times their periods. More would mean that others were lost.
constexpr int64_t kMostStretch = 2;
constexpr int64_t kRoundingNs = 100;        // What sharing out may leave over.
constexpr double kSlowestSitePercent = 10;  // Of the slowest step's extra time.

// Time in short gaps, in stalls and in warm-up. Each is shared out by the samples of its own kind.
enum Kind : size_t { kShort, kStall, kWarmUp };
using Times = std::array<int64_t, 3>;

Times TimesOf(const Summary::Idle& idle) {
  return {WrappingSub(idle.ns, WrappingAdd(idle.stall_ns, idle.warm_up_ns)), idle.stall_ns,
          idle.warm_up_ns};
}

int64_t AllOf(const Times& ns) {
  return WrappingAdd(ns[kShort], WrappingAdd(ns[kStall], ns[kWarmUp]));
}

struct Portion {
  SiteSums::Origin origin;
  const char* state;
  Times ns;
};
using Portions = std::vector<Portion>;

Times SumOf(const Portions& portions) {
  Times sum{};
  for (const Portion& portion : portions) Merge(sum, portion.ns);
  return sum;
}

// Adds to `out` the parts of `ns` that are in the proportion of `weights`, and returns the rest.
Times ShareOut(Times ns, const Portions& weights, Portions& out) {
  const Times all = SumOf(weights);
  const size_t first = out.size();
  for (const Portion& weight : weights) out.push_back({weight.origin, weight.state, {}});
  for (const Kind kind : {kShort, kStall, kWarmUp}) {
    // A stall may be found to be warm-up only after its samples have been counted.
    const Kind by = kind == kWarmUp && all[kWarmUp] <= 0 ? kStall : kind;
    if (all[by] <= 0 || ns[kind] <= 0) continue;
    const int64_t shared_ns = ns[kind] / kMostStretch > all[by] ? all[by] * kMostStretch : ns[kind];
    for (size_t i = 0; i < weights.size(); ++i) {
      out[first + i].ns[kind] = ShareOf(shared_ns, weights[i].ns[by], all[by]);
      ns[kind] = WrappingSub(ns[kind], out[first + i].ns[kind]);
    }
  }
  return ns;
}

// Cuts each of `portions` down in proportion, so that they add up to `ns`.
void ScaleTo(const Times& ns, Portions& portions) {
  const Times all = SumOf(portions);
  for (Portion& portion : portions) {
    for (size_t kind = 0; kind < ns.size(); ++kind)
      portion.ns[kind] = all[kind] > 0 ? ShareOf(ns[kind], portion.ns[kind], all[kind]) : 0;
  }
}

class ProcessPortions {
 public:
  ProcessPortions(const SummarisedRun& run, size_t process) : run_(run) {
    const bool has_enough = run.process(process).short_gap_samples >= Summary::kEnoughSamples;
    for (const auto& [key, idle] : run.process(process).samples) {
      const auto& [brick, role, stack, is_next_launch, state] = key;
      const bool is_owners = role == Role::kWorkersOwner;
      Portion portion{{process, stack, is_next_launch},
                      is_owners && state == HostState::kLock ? kWorkerState : NameOf(state),
                      TimesOf(idle)};
      if (!is_owners) {
        if (!has_enough) portion.ns[kShort] = 0;
        samples_[{brick, role}].push_back(portion);
      } else if (IsUsers(portion) && !is_next_launch) {
        Merge(owners_[{stack, portion.state}], portion.ns);
      }
    }
  }

  // `rows` has the exact time of one brick, call and role, by stack.
  Portions Of(BrickId brick, CallId call, Role role, Portions rows) const {
    if (call == CallTable::kNoCall) {
      Portions sampled;
      if (const auto samples = samples_.find({brick, role}); samples != samples_.end())
        ScaleTo(ShareOut(SumOf(rows), samples->second, sampled), rows);
      rows.insert(rows.end(), sampled.begin(), sampled.end());
    }
    if (role == Role::kWorker && !owners_.empty()) GiveToOwner(rows);
    return rows;
  }

 private:
  bool IsUsers(const Portion& portion) const {
    const std::optional<uint32_t> site = run_.SiteOf(portion.origin.process, portion.origin.stack);
    return site && !run_.sites()[*site].is_library();
  }

  // A worker such as autograd's runs none of the user's code. The thread that waits for it does.
  void GiveToOwner(Portions& rows) const {
    const auto others = std::stable_partition(
        rows.begin(), rows.end(), [&](const Portion& portion) { return IsUsers(portion); });
    const Times ns = SumOf({others, rows.end()});
    if (others == rows.end()) return;
    const size_t process = others->origin.process;
    rows.erase(others, rows.end());
    Portions owners;
    for (const auto& [key, sampled_ns] : owners_) {
      // The other kinds' samples decide only where a kind has none.
      constexpr int64_t kOtherKindsDiscount = 1000;
      Times weight = sampled_ns;
      for (int64_t& own_ns : weight) Merge(own_ns, AllOf(sampled_ns) / kOtherKindsDiscount);
      owners.push_back({{process, key.first}, key.second.data(), weight});
    }
    ScaleTo(ns, owners);
    rows.insert(rows.end(), owners.begin(), owners.end());
  }

  const SummarisedRun& run_;
  absl::btree_map<std::pair<BrickId, Role>, Portions> samples_;
  // By stack and state. A state is a string literal, so its data ends with a zero.
  absl::btree_map<std::pair<Summary::StackId, absl::string_view>, Times> owners_;
};

struct Row {
  Summary::Idle sums;
  absl::btree_map<std::pair<std::optional<SiteSums::Key>, absl::string_view>, Times> parts;
};
using Rows = absl::btree_map<std::pair<BrickId, CallId>, Row>;

void AddProcess(const SummarisedRun& run, size_t process, SiteSums& sites, Rows& rows) {
  absl::btree_map<std::tuple<BrickId, CallId, Role>, Portions> groups;
  const Summary::Process& own = run.process(process);
  for (const auto& [key, idle] : own.idle) {
    const auto& [brick, call, stack, role] = key;
    Merge(rows[{brick, call}].sums, idle);
    const bool is_in_code = call == CallTable::kNoCall;
    if (stack == 0 && (!is_in_code || own.samples.empty())) continue;
    groups[{brick, call, role}].push_back(
        {{process, stack, is_in_code},
         NameOf(is_in_code ? HostState::kUnknown : HostState::kNotSampled),
         TimesOf(idle)});
  }
  const ProcessPortions portions(run, process);
  for (auto& [key, group] : groups) {
    const auto& [brick, call, role] = key;
    for (const Portion& portion : portions.Of(brick, call, role, std::move(group))) {
      const int64_t ns = AllOf(portion.ns);
      if (ns <= (portion.origin.is_next_launch ? kRoundingNs : 0)) continue;
      const std::optional<SiteSums::Key> site = sites.Add(portion.origin, {0, ns}, portion.state);
      if (site || !DescribeState(portion.state).empty())
        Merge(rows[{brick, call}].parts[{site, portion.state}], portion.ns);
    }
  }
}

void AddSites(const SummarisedRun& run, const SiteTimes& times, int64_t excess_ns,
              google::protobuf::RepeatedPtrField<v1::Site>& rows) {
  SiteSums sums(run, SiteSums::kIdle);
  const auto& streams = run.run().index().streams;
  for (const auto& [key, ns] : times) {
    const auto& [id, stack, is_next_launch, state] = key;
    if (const auto stream = std::ranges::find(streams, id, &IndexedStream::id);
        stream != streams.end())
      sums.Add({static_cast<size_t>(stream - streams.begin()), stack, is_next_launch}, {0, ns},
               NameOf(state));
  }
  Sites sites;
  for (auto& [key, site] : sums.All()) sites.push_back(std::move(site));
  for (v1::Site& site : LongestOf(std::move(sites), excess_ns)) {
    if (site.percent() >= kSlowestSitePercent) rows.Add(std::move(site));
  }
}

void AddSitesOfSteps(const SummarisedRun& run, const StepFigures& figures, v1::Report& report) {
  auto times = figures.sites.begin();
  if (times == figures.sites.end()) return;
  v1::Report::Steps& steps = *report.mutable_steps();
  if (steps.has_slowest()) {
    v1::Report::Steps::Slowest& row = *steps.mutable_slowest();
    AddSites(run, *times++, WrappingSub(row.ns(), row.median_ns()), *row.mutable_sites());
  }
  for (auto* rows : IncidentLists(steps)) {
    for (v1::Report::Steps::Incident& row : *rows) {
      if (times == figures.sites.end()) return;
      AddSites(run, *times++, WrappingSub(row.ns(), row.usual_ns()), *row.mutable_sites());
    }
  }
}

}  // namespace

std::vector<v1::Site> HostSitesOf(const SummarisedRun& run, size_t process) {
  SiteSums sites(run, SiteSums::kIdle);
  Rows rows;
  AddProcess(run, process, sites, rows);
  return sites.Longest();
}

void AddIdleRows(const SummarisedRun& run, const StepFigures& steps, v1::Report& report) {
  SiteSums sites(run, SiteSums::kIdle);
  Rows rows;
  for (size_t i = 0; i < run.process_count(); ++i) AddProcess(run, i, sites, rows);
  for (size_t i = 0; i < run.process_count(); ++i) {
    const Summary::Process& own = run.process(i);
    if (own.stall_samples == 0) continue;
    report.set_host_sample_count(report.host_sample_count() + own.stall_samples +
                                 own.short_gap_samples);
  }
  absl::btree_map<SiteSums::Key, uint32_t> positions;
  for (auto& [key, site] : sites.All()) {
    positions[key] = static_cast<uint32_t>(report.host_sites_size());
    *report.add_host_sites() = std::move(site);
  }
  for (const auto& [key, sums] : rows) {
    const auto [cause, name] = IdleCause::Of(run.names(), steps.names, key.first, key.second);
    v1::Report::Idle& row = *report.add_idle();
    row.set_cause(WordFor(cause));
    row.set_name(name);
    run.names().bricks.WritePath(key.first, *row.mutable_path());
    row.set_ns(sums.sums.ns);
    row.set_stall_ns(sums.sums.stall_ns);
    row.set_warm_up_ns(sums.sums.warm_up_ns);
    for (const auto& [where, ns] : sums.parts) {
      v1::Report::Idle::Part& part = *row.add_parts();
      if (const auto site = where.first ? positions.find(*where.first) : positions.end();
          site != positions.end())
        part.set_site(site->second);
      part.set_state(std::string(where.second));
      part.set_ns(AllOf(ns));
      part.set_stall_ns(ns[kStall]);
      part.set_warm_up_ns(ns[kWarmUp]);
    }
    SortRows(*row.mutable_parts(), &v1::Report::Idle::Part::ns,
             [](const auto& part) { return std::tuple(part.site(), part.state()); });
  }
  SortRows(*report.mutable_idle(), &v1::Report::Idle::ns, [](const auto& row) {
    return std::tuple(absl::string_view(row.name()), PathOrder{row.path()});
  });
  AddSitesOfSteps(run, steps, report);
}

}  // namespace brick

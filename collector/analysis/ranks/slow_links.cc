#include "collector/analysis/ranks/slow_links.h"

#include <algorithm>
#include <cmath>

#include "collector/analysis/ranks/stragglers.h"
#include "collector/analysis/ranks/thresholds.h"
#include "collector/base/figures.h"
#include "collector/base/order_statistics.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

using Members = std::vector<const RankLoad*>;  // In the order of `loads`.

// The calls of one collective and size on one communicator.
struct Exchange {
  double TransferNs() const {
    return static_cast<double>(
        sums.durations.Percentile(std::max(1, 50 / static_cast<int>(members.size()))));
  }

  Members members;
  std::set<std::string> hosts;
  Summary::Collectives sums;
  double calls_of_a_step = 0;  // Summed over the members.
};

struct SlowCommunicator {
  std::set<const RankLoad*> members;
  double extra_ns = 0;  // In a step.
  // Its collective that loses most.
  double largest_ns = 0;
  std::string name;
  std::string text;
};

class LinkFinder {
 public:
  LinkFinder(const SummarisedRun& run, const std::vector<RankLoad>& loads)
      : run_(run), loads_(loads) {
    for (const RankLoad& load : loads) {
      for (const auto& [key, calls] : run.process(load.process).collectives) {
        if (get<0>(key).empty() || get<2>(key) < 0 || calls.tally.count <= 0) continue;
        Exchange& exchange = exchanges_[key];
        exchange.members.push_back(&load);
        exchange.hosts.insert(run.stream(load.process).process.host());
        Merge(exchange.sums, calls);
        exchange.calls_of_a_step += static_cast<double>(calls.tally.count) / load.steps;
      }
    }
  }

  void AddTo(v1::Report& report) const {
    std::vector<SlowCommunicator> slow = SlowCommunicators();
    std::ranges::stable_sort(slow, std::greater(), &SlowCommunicator::extra_ns);
    while (!slow.empty()) {
      const SlowCommunicator worst = slow.front();
      Members suspects(worst.members.begin(), worst.members.end());
      double extra_ns = 0;
      int64_t count = 0;
      std::erase_if(slow, [&](const SlowCommunicator& other) {
        if (!Narrow(suspects, [&](const RankLoad* load) { return other.members.contains(load); }))
          return false;
        extra_ns += other.extra_ns;
        return ++count > 0;
      });
      const bool has_slow_sends = NarrowBySends(suspects);
      const RankLoad& first = *suspects[0];
      // What other work hides costs nothing.
      extra_ns = std::min(extra_ns, first.communication_ns);
      if (extra_ns < rank_limit::kLeastExtraShare * first.period_ns()) continue;
      v1::Report::Straggler& row = AddStraggler(Slowness::kSlowLink, suspects, extra_ns, report);
      row.set_name(worst.name);
      row.set_text(absl::StrCat(
          worst.text, ". That costs ", PerStep(first, extra_ns), ". ",
          suspects.size() > 1 ? "The times cannot tell which of these ranks has the slow link."
          : has_slow_sends
              ? "Only this rank's sends and receives are slow too."
              : absl::StrCat("Only this rank is in all ", count, " slow communicators.")));
    }
  }

 private:
  // Keeps those that `is_kept`, unless that is none. Returns whether there were any.
  static bool Narrow(Members& suspects, absl::FunctionRef<bool(const RankLoad*)> is_kept) {
    if (std::ranges::none_of(suspects, is_kept)) return false;
    std::erase_if(suspects, [&](const RankLoad* load) { return !is_kept(load); });
    return true;
  }

  std::vector<SlowCommunicator> SlowCommunicators() const {
    // By collective, size, number of ranks, and whether it leaves a host.
    std::map<std::tuple<std::string, int64_t, size_t, bool>,
             std::vector<const Exchanges::value_type*>>
        alike;
    for (const auto& entry : exchanges_) {
      const auto& [key, exchange] = entry;
      const size_t size = exchange.members.size();
      if (size > 1 &&
          std::cmp_greater_equal(exchange.sums.tally.count, rank_limit::kFewestCalls * size))
        alike[{get<1>(key), get<2>(key), size, exchange.hosts.size() > 1}].push_back(&entry);
    }
    std::map<std::string, SlowCommunicator> slow;
    for (const auto& [kind, entries] : alike) {
      std::vector<double> times_ns;
      for (const auto* entry : entries) times_ns.push_back(entry->second.TransferNs());
      const double usual_ns = MedianOf(times_ns);
      const double limit_ns =
          std::max(ChanceLimit(times_ns), rank_limit::kSlowLinkFactor * usual_ns);
      for (size_t i = 0; i < entries.size(); ++i) {
        if (times_ns[i] > limit_ns) Add(*entries[i], usual_ns, slow[get<0>(entries[i]->first)]);
      }
    }
    std::vector<SlowCommunicator> list;
    list.reserve(slow.size());
    for (auto& [name, communicator] : slow) list.push_back(std::move(communicator));
    return list;
  }

  using Exchanges = std::map<Summary::CollectiveKey, Exchange>;

  static void Add(const Exchanges::value_type& entry, double usual_ns, SlowCommunicator& slow) {
    const auto& [key, exchange] = entry;
    const double extra_ns = (exchange.TransferNs() - usual_ns) * exchange.calls_of_a_step /
                            static_cast<double>(exchange.members.size());
    slow.members.insert(exchange.members.begin(), exchange.members.end());
    slow.extra_ns += extra_ns;
    if (extra_ns <= slow.largest_ns) return;
    slow.largest_ns = extra_ns;
    slow.name = ValidUtf8(get<1>(key));
    slow.text = absl::StrCat(
        "without any waiting, ", slow.name, " of ",
        FormatBytes(
            std::llround(exchange.sums.bytes / static_cast<double>(exchange.sums.tally.count))),
        " takes ", FormatDuration(std::llround(exchange.TransferNs())), " on communicator ",
        ValidUtf8(get<0>(key)), " (", exchange.members.size(), " ranks), against ",
        FormatDuration(std::llround(usual_ns)), " on others like it");
  }

  // A rank's sends and receives may all wait, so they accuse nobody. They only choose among
  // suspects.
  bool NarrowBySends(Members& suspects) const {
    std::map<int64_t, std::map<const RankLoad*, double>> quickest_ns;  // By size.
    for (const RankLoad& load : loads_) {
      for (const auto& [key, calls] : run_.process(load.process).collectives) {
        if (get<1>(key) != CollectiveKind::kSendOrReceive || get<2>(key) < 0 ||
            calls.tally.count <= 0)
          continue;
        double& ns = quickest_ns[get<2>(key)].try_emplace(&load, HUGE_VAL).first->second;
        ns = std::min(ns, static_cast<double>(calls.durations.min()));
      }
    }
    std::set<const RankLoad*> slow;
    for (const auto& [size, by_rank] : quickest_ns) {
      std::vector<double> times_ns;
      for (const auto& [load, ns] : by_rank) times_ns.push_back(ns);
      const double limit_ns = rank_limit::kSlowLinkFactor * MedianOf(std::move(times_ns));
      for (const auto& [load, ns] : by_rank) {
        if (ns > limit_ns) slow.insert(load);
      }
    }
    return suspects.size() > 1 &&
           Narrow(suspects, [&](const RankLoad* load) { return slow.contains(load); });
  }

  const SummarisedRun& run_;
  const std::vector<RankLoad>& loads_;
  Exchanges exchanges_;
};

}  // namespace

void AddSlowLinks(const SummarisedRun& run, const std::vector<RankLoad>& loads,
                  v1::Report& report) {
  LinkFinder(run, loads).AddTo(report);
}

}  // namespace brick

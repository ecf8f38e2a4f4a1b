// A collective ends on all of its ranks at about one time. The difficulty is to know which ranks
// those are: two groups run collectives of one name side by side, and one may lag behind the other.
// So a clock is corrected only as far as the evidence needs.
#include "collector/analysis/replay/clocks.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "collector/analysis/summary/idle.h"
#include "collector/base/order_statistics.h"

namespace brick::replay {
namespace {

constexpr int64_t kSameTimeNs = 20'000;  // The ends of one collective lie about this far apart.
constexpr uint32_t kAllComparedUpTo = 64;
constexpr size_t kMostPairedSends = 64;  // Of each of two ranks, whose order says nothing.

class Aligner {
 public:
  Aligner(const std::vector<Series>& all, const Graph& graph, const std::vector<int64_t>& stated_ns)
      : all_(all), graph_(graph), stated_ns_(stated_ns) {}

  // Ranks must be asked for in their order. The result is added to its stated clock.
  int64_t CorrectionOf(uint32_t rank, bool is_known) {
    corrections_ns_.push_back(is_known ? 0 : std::clamp(Find(rank), -kLatestNs, kLatestNs));
    return corrections_ns_.back();
  }

 private:
  // What each pair of collectives would make the correction.
  struct Evidence {
    std::vector<int64_t> of_partners;
    std::vector<int64_t> in_order;
    std::vector<int64_t> of_sends;
  };

  // Of many ranks, a partner's number differs by a power of two in every usual layout.
  static std::vector<uint32_t> RanksBefore(uint32_t rank) {
    std::vector<uint32_t> ranks;
    for (uint32_t back = 1; back <= rank; back += rank <= kAllComparedUpTo ? 1 : back)
      ranks.push_back(rank - back);
    if (rank > 0 && ranks.back() != 0) ranks.push_back(0);
    return ranks;
  }

  Evidence Compare(uint32_t rank, uint32_t other) const {
    Evidence evidence;
    const auto difference = [&](uint32_t own, uint32_t others) {
      return graph_.tasks[others].end_ns + stated_ns_[other] + corrections_ns_[other] -
             graph_.tasks[own].end_ns - stated_ns_[rank];
    };
    for (const Series& series : all_) {
      const auto own = series.by_rank.find(rank);
      const auto others = series.by_rank.find(other);
      if (own == series.by_rank.end() || others == series.by_rank.end() || series.has_a_root)
        continue;
      if (series.is_between_two) {
        for (size_t i = 0; i < std::min(own->second.size(), kMostPairedSends); ++i) {
          for (size_t j = 0; j < std::min(others->second.size(), 2 * kMostPairedSends); ++j)
            evidence.of_sends.push_back(difference(own->second[i], others->second[j]));
        }
      } else if (own->second.size() == others->second.size()) {
        const bool are_partners =
            series.has_one_group || series.group_size >= series.by_rank.size();
        for (size_t i = 0; i < own->second.size(); ++i)
          (are_partners ? evidence.of_partners : evidence.in_order)
              .push_back(difference(own->second[i], others->second[i]));
      }
    }
    return evidence;
  }

  static ptrdiff_t CountNear(const std::vector<int64_t>& sorted_ns, int64_t ns) {
    return std::ranges::upper_bound(sorted_ns, ns + kSameTimeNs) -
           std::ranges::lower_bound(sorted_ns, ns - kSameTimeNs);
  }

  int64_t Find(uint32_t rank) const {
    std::optional<int64_t>
        unchanged_ns;  // That of an earlier rank whose clock agrees with its own.
    std::optional<int64_t> smallest_ns;
    std::pair<ptrdiff_t, int64_t> most_sends = {0,
                                                0};  // How many pair up, and with which correction.
    for (const uint32_t other : RanksBefore(rank)) {
      Evidence evidence = Compare(rank, other);
      const int64_t same_ns = corrections_ns_[other];
      if (!evidence.of_partners.empty()) {
        const int64_t ns = MedianOf(std::move(evidence.of_partners));
        return std::abs(ns - same_ns) <= kSameTimeNs ? same_ns : ns;
      }
      for (const int64_t ns : evidence.in_order) {
        if (std::abs(ns - same_ns) <= kSameTimeNs && !unchanged_ns) unchanged_ns = same_ns;
        if (!smallest_ns || std::abs(ns) < std::abs(*smallest_ns)) smallest_ns = ns;
      }
      std::ranges::sort(evidence.of_sends);
      if (const ptrdiff_t count = CountNear(evidence.of_sends, same_ns);
          count > 0 && count >= most_sends.first)
        most_sends = {count, same_ns};
      for (const int64_t ns : evidence.of_sends) {
        const ptrdiff_t count = CountNear(evidence.of_sends, ns);
        if (count > most_sends.first ||
            (count == most_sends.first && std::abs(ns) + kLatencyNs < std::abs(most_sends.second)))
          most_sends = {count, ns};
      }
    }
    if (unchanged_ns) return *unchanged_ns;
    return most_sends.first > 1 || !smallest_ns ? most_sends.second : *smallest_ns;
  }

  const std::vector<Series>& all_;
  const Graph& graph_;
  const std::vector<int64_t>& stated_ns_;
  std::vector<int64_t> corrections_ns_;
};

}  // namespace

void AlignClocks(const RunIndex& index, const std::vector<int64_t>& origins_ns,
                 const std::vector<Series>& all, Graph& graph) {
  std::vector<int64_t> stated_ns;
  stated_ns.reserve(origins_ns.size());
  for (const int64_t origin_ns : origins_ns)
    stated_ns.push_back(std::clamp(WrappingSub(origin_ns, origins_ns[0]), -kLatestNs, kLatestNs));
  std::vector<int64_t> shifts_ns = stated_ns;
  Aligner aligner(all, graph, stated_ns);
  for (uint32_t rank = 0; rank < graph.ranks.size(); ++rank) {
    const v1::Process& own = index.streams[graph.ranks[rank].process].process;
    const v1::Process& first = index.streams[graph.ranks[0].process].process;
    const bool shares_clock = own.source() == v1::Process::SOURCE_CAPTURE &&
                              first.source() == own.source() && own.host() == first.host();
    const int64_t correction_ns = aligner.CorrectionOf(rank, shares_clock);
    shifts_ns[rank] += correction_ns;
    int64_t& largest_ns = graph.assumed.largest_clock_shift_ns;
    largest_ns = std::max(largest_ns, std::abs(correction_ns));
  }
  for (Task& task : graph.tasks) {
    task.start_ns += shifts_ns[task.rank];
    task.end_ns += shifts_ns[task.rank];
  }
  for (size_t rank = 0; rank < graph.ranks.size(); ++rank) {
    graph.ranks[rank].zero_ns = WrappingSub(origins_ns[rank], shifts_ns[rank]);
    graph.ranks[rank].counted_from_ns += shifts_ns[rank];
    for (Selection::Window& fault : graph.ranks[rank].page_faults)
      fault = {fault.start_ns + shifts_ns[rank], fault.end_ns + shifts_ns[rank]};
  }
}

}  // namespace brick::replay

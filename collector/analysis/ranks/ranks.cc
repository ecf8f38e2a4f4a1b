#include "collector/analysis/ranks/ranks.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "collector/analysis/ranks/slow_links.h"
#include "collector/analysis/ranks/stragglers.h"
#include "collector/analysis/summary/rows/rows.h"

namespace brick {

void CompareRanks(const SummarisedRun& run, RankTrust trust, v1::Report& report) {
  const std::vector<RankLoad> loads = RankLoad::OfAll(run, report);
  if (loads.size() < 2) return;
  const std::vector<Peers> groups = FindPeers(run, loads);
  for (const Peers& peers : groups) {
    for (const RankLoad* load : peers.members) {
      report.mutable_processes(static_cast<int>(load->process))
          ->set_peer_group(static_cast<uint32_t>(report.peer_groups_size()));
    }
    *report.add_peer_groups() = peers.Row();
  }
  for (const Peers& peers : groups) AddStragglers(run, peers, trust, report);
  if (trust == RankTrust::kAll) AddSlowLinks(run, loads, report);
  SortRows(*report.mutable_stragglers(), &v1::Report::Straggler::extra_ns,
           [](const auto& row) { return row.ranks(0); });
}

std::string DescribeStraggler(const v1::Report::Straggler& row) {
  const bool has_one_host =
      !row.hosts(0).empty() && std::ranges::count(row.hosts(), row.hosts(0)) == row.hosts_size();
  const char* how = row.kind() == Slowness::kSlowerKernels ? "slower kernels"
                    : row.kind() == Slowness::kMoreWork    ? "more work"
                    : row.kind() == Slowness::kLateHost    ? "a late host"
                                                           : "a slow link";
  return absl::StrCat(row.ranks_size() > 1 ? "One of " + ListRanks(row.ranks())
                                           : Capitalised(ListRanks(row.ranks())),
                      has_one_host ? " on " + row.hosts(0) : "", " has ", how, ": ", row.text());
}

std::string ListRanks(absl::Span<const int32_t> ranks, size_t most_items) {
  constexpr size_t kShortestRun = 3;
  std::vector<std::string> items;
  size_t next = 0;
  while (next < ranks.size() && items.size() < most_items) {
    size_t end = next + 1;
    while (end < ranks.size() && int64_t{ranks[end]} == int64_t{ranks[end - 1]} + 1) ++end;
    if (end - next < kShortestRun) end = next + 1;
    items.push_back(end == next + 1 ? absl::StrCat(ranks[next])
                                    : absl::StrCat(ranks[next], " to ", ranks[end - 1]));
    next = end;
  }
  return absl::StrCat(
      ranks.size() == 1 ? "rank " : "ranks ", absl::StrJoin(items, ", "),
      next < ranks.size() ? absl::StrCat(" and ", ranks.size() - next, " more") : "");
}

std::string Capitalised(std::string text) {
  if (!text.empty()) text[0] = absl::ascii_toupper(static_cast<unsigned char>(text[0]));
  return text;
}

}  // namespace brick

#include "collector/analysis/summary/rows/site_sums.h"

#include <algorithm>
#include <array>

#include "collector/analysis/summary/rows/places.h"
#include "collector/base/figures.h"

namespace brick {
namespace {

constexpr size_t kListedSites = 8;
constexpr double kLeastListedPercent = 1;

struct StateWords {
  const char* name;
  const char* description;
};

// In the order of HostState.
constexpr auto kStates = std::to_array<StateWords>({
    {"cuda", "in CUDA calls"},
    {"unknown", ""},
    {"running", "running"},
    {"gc", "collecting garbage"},
    {"gil", "waiting for the GIL"},
    {"lock", "waiting for a lock"},
    {"io", "waiting for I/O"},
    {"sleep", "sleeping"},
    {"mpi", "in MPI"},
    {"no_core", "waiting for a core"},
    {kWorkerState, "waiting for a worker thread"},
});

int64_t TimeOf(const v1::Site& site) { return site.has_idle_ns() ? site.idle_ns() : site.gpu_ns(); }

// Ties go by content, so that the order does not depend on how summaries were merged.
bool IsLonger(const v1::Site& a, const v1::Site& b) {
  const auto place = [](const v1::Site& site) {
    return std::tuple(site.file(), site.line(), site.function(), site.is_next_launch());
  };
  return TimeOf(a) != TimeOf(b) ? TimeOf(a) > TimeOf(b) : place(a) < place(b);
}

}  // namespace

const char* NameOf(HostState state) { return kStates[static_cast<size_t>(state)].name; }

std::string DescribeState(const std::string& name) {
  const auto* state = std::ranges::find(kStates, name, &StateWords::name);
  return state != kStates.end() ? state->description : "";
}

std::optional<SiteSums::Key> SiteSums::Add(const Origin& origin, Tally tally, const char* state) {
  Merge(all_ns_, tally.gpu_ns);
  const std::optional<uint32_t> site = run_.SiteOf(origin.process, origin.stack);
  if (!site) return std::nullopt;
  const Key key(*site, origin.is_next_launch);
  Sums& sums = sums_[key];
  sums.tally += tally;
  if (state != nullptr) Merge(sums.states[state], tally.gpu_ns);
  Merge(sums.stacks[{origin.process, origin.stack}], tally.gpu_ns);
  return key;
}

std::vector<std::pair<SiteSums::Key, v1::Site>> SiteSums::All() const {
  std::vector<std::pair<Key, v1::Site>> all;
  for (const auto& [key, sums] : sums_) {
    if (sums.tally.gpu_ns <= 0) continue;
    v1::Site& site = all.emplace_back(key, run_.sites()[key.first]).second;
    site.set_is_next_launch(key.second);
    measure_ == kIdle ? site.set_idle_ns(sums.tally.gpu_ns) : site.set_gpu_ns(sums.tally.gpu_ns);
    if (sums.tally.count > 0) site.set_count(sums.tally.count);
    WriteStates(sums.states, site);
    const auto [process, stack] = std::ranges::max_element(sums.stacks, {}, [](const auto& one) {
                                    return one.second;
                                  })->first;
    site.set_process(static_cast<uint32_t>(process));
    site.set_stack_id(stack);
  }
  std::ranges::sort(all, IsLonger, &decltype(all)::value_type::second);
  return all;
}

Sites SiteSums::Longest() const {
  Sites sites;
  for (auto& [key, site] : All()) sites.push_back(std::move(site));
  return LongestOf(std::move(sites), all_ns_);
}

bool IsWorthNaming(const v1::Site& site, const v1::Report::Finding& finding) {
  constexpr int kMostNamed = 3;
  constexpr double kLeastPercentOfFirst = 15;
  const auto& sites = finding.sites();
  return std::any_of(sites.begin(), sites.begin() + std::min(sites.size(), kMostNamed),
                     [&](const v1::Site& one) { return &one == &site; }) &&
         100 * site.percent() >= kLeastPercentOfFirst * sites[0].percent();
}

Sites LongestOf(Sites sites, int64_t all_ns) {
  for (v1::Site& site : sites) site.set_percent(std::min(100.0, Percent(TimeOf(site), all_ns)));
  // A library's function with no line, as on autograd's thread, leads the user nowhere.
  std::erase_if(sites, [](const v1::Site& site) {
    return site.percent() < kLeastListedPercent || (site.is_library() && site.line() == 0);
  });
  std::ranges::sort(sites, IsLonger);
  sites.resize(std::min(sites.size(), kListedSites));
  return sites;
}

void WriteStates(const std::map<std::string, int64_t>& states, v1::Site& site) {
  site.clear_states();
  for (const Place& one : Ranked(states)) {
    v1::Site::State& state = *site.add_states();
    state.set_name(one.name);
    state.set_ns(one.ns);
  }
}

}  // namespace brick

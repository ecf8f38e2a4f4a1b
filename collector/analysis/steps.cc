#include "collector/analysis/steps.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <map>
#include <string>

#include "collector/analysis/brick_rules.h"
#include "collector/analysis/call_rules.h"

namespace brick {
namespace {

struct Series {
  std::vector<Step> steps;
  int64_t total_ns = 0;
};

struct Candidates {
  std::map<std::string, Series> by_name;
  std::vector<Step> graph_launches;
  int64_t last_ns = 0;
};

class CandidateSink final : public EventSink {
 public:
  CandidateSink(Candidates& candidates, const Dictionary& dictionary)
      : candidates_(candidates), dictionary_(dictionary) {}

  void On(const Range& range) override {
    const auto [entry, added] = series_.try_emplace(dictionary_.scope(range.scope).name);
    if (added) {
      const std::string name = BrickName(dictionary_.string(entry->first));
      if (NamesAStep(name)) entry->second = &candidates_.by_name[name];
    }
    Series* series = entry->second;
    if (series == nullptr || range.in_graph != 0 || !IsTimed(range) ||
        (!series->steps.empty() && range.start_ns < series->steps.back().end_ns)) {
      return;
    }
    series->steps.push_back({range.start_ns, range.end_ns, range.thread});
    series->total_ns = WrappingAdd(series->total_ns, DurationNs(range));
  }

  void On(const Call& call) override {
    const auto [entry, added] = is_graph_launch_.try_emplace(call.name);
    if (added) entry->second = KindOfCall(dictionary_.string(call.name)) == CallKind::kGraphLaunch;
    if (!entry->second || call.nested != 0 || call.captured != 0 || call.result != 0) return;
    std::vector<Step>& launches = candidates_.graph_launches;
    if (!launches.empty()) launches.back().end_ns = call.start_ns;
    launches.push_back({call.start_ns, call.end_ns, call.thread});
  }

  void On(const Work& work) override {
    candidates_.last_ns = std::max(candidates_.last_ns, work.end_ns);
  }

 private:
  Candidates& candidates_;
  const Dictionary& dictionary_;
  absl::flat_hash_map<int64_t, Series*> series_;  // By the id of a name. Null if it is no step's.
  absl::flat_hash_map<int64_t, bool> is_graph_launch_;
};

std::vector<Step> Choose(Candidates candidates) {
  const auto longest = std::ranges::max_element(
      candidates.by_name, {}, [](const auto& entry) { return entry.second.total_ns; });
  if (longest != candidates.by_name.end() && !longest->second.steps.empty()) {
    return std::move(longest->second.steps);
  }
  std::vector<Step>& launches = candidates.graph_launches;
  if (launches.size() < 2) return {};
  launches.back().end_ns = std::max(launches.back().end_ns, candidates.last_ns);
  return std::move(launches);
}

}  // namespace

std::vector<std::vector<Step>> FindSteps(const RunReader& run) {
  std::vector<Candidates> candidates(run.index().streams.size());
  run.ReadEvents([&](size_t process, const Dictionary& dictionary) {
    return std::make_unique<CandidateSink>(candidates[process], dictionary);
  });
  std::vector<std::vector<Step>> steps;
  steps.reserve(candidates.size());
  for (Candidates& process : candidates) steps.push_back(Choose(std::move(process)));
  return steps;
}

}  // namespace brick

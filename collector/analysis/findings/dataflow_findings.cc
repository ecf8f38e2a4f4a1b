// The finding that needs a run's addresses.
#include <absl/strings/str_cat.h>

#include <map>
#include <set>

#include "collector/analysis/dataflow/dataflow.h"
#include "collector/analysis/dataflow/fusion.h"
#include "collector/analysis/findings/finding.h"
#include "collector/base/figures.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

using Path = google::protobuf::RepeatedPtrField<std::string>;

std::vector<std::string> PlaceOf(const Path& path, const std::string& kernel) {
  std::vector<std::string> place(path.begin(), path.end());
  place.push_back(kernel);
  return place;
}

// The launches that stand where the nodes of the chains do, in each step that is like theirs.
Grounds GroundsOf(const Fusions& fusions) {
  std::set<uint32_t> ids;
  for (const v1::Dataflow::Finding& found : fusions.graph.findings()) {
    for (const v1::Dataflow::Chain& chain : found.chains())
      ids.insert(chain.nodes().begin(), chain.nodes().end());
  }
  std::map<std::vector<std::string>, int64_t> counts;
  std::set<std::pair<std::vector<std::string>, int64_t>> launches;
  for (const v1::Dataflow::Node& node : fusions.graph.nodes()) {
    const std::vector<std::string> place = PlaceOf(node.path(), node.name());
    const int64_t earlier = counts[place]++;
    if (ids.contains(node.id())) launches.emplace(place, earlier);
  }
  return {.has_launch = [launches, usual = fusions.step_work](const Grounds::Work& work,
                                                              int64_t earlier, int64_t step_work) {
    if (!work.kernel || step_work != usual) return false;
    Path path;
    work.names.bricks.WritePath(work.brick, path);
    return launches.contains(
        {PlaceOf(path, ValidUtf8(work.names.kernels.short_name(*work.kernel))), earlier});
  }};
}

}  // namespace

Found FindFusibleChains(const Case& run) {
  if (run.dataflow_steps == nullptr) return std::nullopt;
  std::map<std::string, int64_t> chains;
  std::map<std::string, int64_t> savings_ns;  // By kernel. A chain's are shared equally.
  int64_t bytes = 0;
  int64_t ns = 0;
  const Fusions fusions = FindFusions(run.source.run(), *run.dataflow_steps);
  for (const v1::Dataflow::Finding& found : fusions.graph.findings()) {
    chains[dataflow::ChainName(found)] += found.saves_ns();
    for (const std::string& kernel : found.kernels())
      Merge(savings_ns[kernel], found.saves_ns() / found.kernels_size());
    bytes = WrappingAdd(bytes, found.saves_bytes());
    ns = WrappingAdd(ns, found.saves_ns());
  }
  if (chains.empty()) return std::nullopt;
  return Finding{
      dataflow::kFusionFinding,
      GroundsOf(fusions),
      ns,
      absl::StrCat("Memory-bound kernels write intermediates that only the next one "
                   "reads: ",
                   FormatBytes(bytes), " of memory traffic, which takes about ", run.Cost(ns), "."),
      ListPlaces(Ranked(chains)),
      "Fuse each chain into one kernel. `brickctl dataflow` shows them.",
      run.LaunchSites(savings_ns),
      run.Shortening(savings_ns)};
}

}  // namespace brick

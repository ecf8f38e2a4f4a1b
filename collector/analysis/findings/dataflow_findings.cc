// The finding that needs a run's addresses.
#include <absl/strings/str_cat.h>

#include <map>

#include "collector/analysis/dataflow/dataflow.h"
#include "collector/analysis/dataflow/fusion.h"
#include "collector/analysis/findings/finding.h"
#include "collector/base/figures.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

using Path = google::protobuf::RepeatedPtrField<std::string>;

std::vector<std::string> LinkOf(const Path& path, const std::string& kernel) {
  std::vector<std::string> link(path.begin(), path.end());
  link.push_back(kernel);
  return link;
}

}  // namespace

Found FindFusibleChains(const Case& run) {
  if (run.dataflow_steps == nullptr) return std::nullopt;
  std::map<std::string, int64_t> chains;
  std::map<std::string, int64_t> savings_ns;  // By kernel. A chain's are shared equally.
  int64_t bytes = 0;
  int64_t ns = 0;
  std::set<std::vector<std::string>>
      links;  // Each is a kernel's path of bricks, and then its name.
  const v1::Dataflow graph = FindFusions(run.source.run(), *run.dataflow_steps);
  for (const v1::Dataflow::Finding& found : graph.findings()) {
    for (const v1::Dataflow::Chain& chain : found.chains()) {
      for (const uint32_t id : chain.nodes()) {
        const v1::Dataflow::Node& node = graph.nodes(static_cast<int>(id));
        links.insert(LinkOf(node.path(), node.name()));
      }
    }
    chains[dataflow::ChainName(found)] += found.saves_ns();
    for (const std::string& kernel : found.kernels())
      Merge(savings_ns[kernel], found.saves_ns() / found.kernels_size());
    bytes = WrappingAdd(bytes, found.saves_bytes());
    ns = WrappingAdd(ns, found.saves_ns());
  }
  if (chains.empty()) return std::nullopt;
  return Finding{
      dataflow::kFusionFinding,
      {.has_work =
           [links](const Grounds::Work& work) {
             Path path;
             work.names.bricks.WritePath(work.brick, path);
             return work.kernel &&
                    links.contains(
                        LinkOf(path, ValidUtf8(work.names.kernels.short_name(*work.kernel))));
           }},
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

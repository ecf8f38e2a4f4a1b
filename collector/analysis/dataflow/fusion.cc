#include "collector/analysis/dataflow/fusion.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <string>

#include "collector/base/figures.h"

namespace brick::dataflow {
namespace {

using Finding = v1::Dataflow::Finding;

// In FLOPs a byte. It is below the ridge of the data-center GPUs since the V100, in FP32.
constexpr double kMemoryBound = 8;
// A chain is cut here, which bounds the search for other ways through it.
constexpr size_t kLongestReach = 256;
constexpr size_t kNamedKernels = 6;

struct Chain {
  std::vector<size_t> operations;
  double bytes = 0;
  double ns = 0;
};

class Chainer {
 public:
  Chainer(const std::vector<Operation>& operations, const Flows& flows, KernelCache& kernels)
      : operations_(operations),
        kernels_(kernels),
        writers_(operations.size()),
        handed_(operations.size()) {
    std::map<size_t, std::set<std::optional<size_t>>> readers;  // By write.
    for (const Flow& flow : flows.list) {
      if (flow.source.write) readers[*flow.source.write].insert(flow.reader);
    }
    for (const Flow& flow : flows.list) {
      if (!flow.writer || !flow.reader || !flow.source.write) continue;
      writers_[*flow.reader].insert(*flow.writer);
      if (flow.source.basis == UseBasis::kExact && readers[*flow.source.write].size() == 1)
        handed_[*flow.reader][*flow.writer] += flow.source.bytes;
    }
  }

  // Each kernel goes on from the one that hands it the most.
  std::vector<Chain> Find() {
    std::vector<Chain> chains;
    std::map<size_t, size_t> ending_at;
    for (size_t reader = 0; reader < operations_.size(); ++reader) {
      std::optional<size_t> best;
      double most = 0;
      for (const auto& [writer, bytes] : handed_[reader]) {
        const auto chain = ending_at.find(writer);
        if (bytes >= most && chain != ending_at.end() && MayJoin(chains[chain->second], reader)) {
          best = chain->second;
          most = bytes;
        }
      }
      if (best) {
        ending_at.erase(chains[*best].operations.back());
        Extend(chains[*best], reader, most);
        ending_at[reader] = *best;
      } else if (operations_[reader].is_chosen && operations_[reader].kernel) {
        ending_at[reader] = chains.size();
        chains.push_back({{reader}});
      }
    }
    std::erase_if(chains, [](const Chain& chain) { return chain.operations.size() < 2; });
    return chains;
  }

 private:
  // Its macro bytes if it is memory-bound, and else 0.
  double TrafficOf(size_t index) {
    const Operation& operation = operations_[index];
    if (!operation.is_chosen || !operation.kernel) return 0;
    const ptx::Counts& counts = kernels_.CountsOf(operation);
    const double bytes = counts.macro_bytes.value.value_or(0);
    const bool is_known = counts.macro_bytes.bound != ptx::Figure::kAtLeast &&
                          counts.flops.bound != ptx::Figure::kAtLeast;
    return is_known && counts.flops.value && *counts.flops.value < kMemoryBound * bytes ? bytes : 0;
  }

  // Each block of these needs what many blocks wrote, so a fused kernel has at most one of them.
  bool MixesItsInput(size_t index) const {
    const Category kind = operations_[index].kind;
    return kind == Category::kMatmul || kind == Category::kConvolution ||
           kind == Category::kAttention;
  }

  bool MayJoin(const Chain& chain, size_t reader) {
    const auto mixes = [&](size_t index) { return MixesItsInput(index); };
    if (mixes(reader) && std::ranges::any_of(chain.operations, mixes)) return false;
    const size_t last = chain.operations.back();
    return operations_[last].shape.device() == operations_[reader].shape.device() &&
           reader - chain.operations.front() <= kLongestReach && !HasDetour(chain, reader) &&
           TrafficOf(last) > 0 && TrafficOf(reader) > 0;
  }

  // Whether the reader also needs work that needs the chain, and so would have to run inside it.
  bool HasDetour(const Chain& chain, size_t reader) const {
    const auto is_member = [&](size_t i) {
      return std::ranges::binary_search(chain.operations, i);
    };
    std::set<size_t> seen;
    for (std::vector<size_t> unvisited = {reader}; !unvisited.empty();) {
      const size_t at = unvisited.back();
      unvisited.pop_back();
      for (const size_t writer : writers_[at]) {
        if (is_member(writer) && at != reader) return true;
        if (!is_member(writer) && writer > chain.operations.front() && seen.insert(writer).second)
          unvisited.push_back(writer);
      }
    }
    return false;
  }

  // The bytes are neither written nor read, and each kernel keeps its own rate for the rest.
  void Extend(Chain& chain, size_t reader, double bytes) {
    for (const size_t end : {chain.operations.back(), reader}) {
      chain.bytes += bytes;
      chain.ns += static_cast<double>(DurationNs(operations_[end].work)) *
                  std::min(bytes / TrafficOf(end), 1.0);
    }
    chain.operations.push_back(reader);
  }

  const std::vector<Operation>& operations_;
  KernelCache& kernels_;
  // By reader: all its writers, and the bytes that each writes for it alone.
  std::vector<std::set<size_t>> writers_;
  std::vector<std::map<size_t, double>> handed_;
};

std::string TextOf(const Finding& finding) {
  const auto& nodes = finding.chains(0).nodes();
  const int named = std::min(nodes.size(), static_cast<int>(kNamedKernels));
  return absl::StrCat(
      "Fusing ", ChainName(finding), " (nodes ",
      absl::StrJoin(nodes.begin(), nodes.begin() + named, ", "),
      named < nodes.size() ? ", ..." : "",
      finding.chains_size() > 1 ? absl::StrCat("; ", finding.chains_size(), " times in all)") : ")",
      " would save ", FormatBytes(finding.saves_bytes()), " of memory traffic and about ",
      FormatDuration(finding.saves_ns()), ".");
}

}  // namespace

std::string ChainName(const Finding& finding) {
  const auto& kernels = finding.kernels();
  const auto named =
      static_cast<int>(std::min<size_t>(static_cast<size_t>(kernels.size()), kNamedKernels));
  return absl::StrCat(
      absl::StrJoin(kernels.begin(), kernels.begin() + named, " -> "),
      named < kernels.size() ? absl::StrCat(" and ", kernels.size() - named, " more") : "");
}

void AddFusions(const std::vector<Operation>& operations, const Flows& flows, KernelCache& kernels,
                v1::Dataflow& graph) {
  std::vector<uint32_t> ids;
  uint32_t chosen = 0;
  for (const Operation& operation : operations) {
    ids.push_back(chosen);
    chosen += operation.is_chosen ? 1 : 0;
  }
  std::map<std::vector<std::string>, std::vector<Chain>> alike;
  for (Chain& chain : Chainer(operations, flows, kernels).Find()) {
    std::vector<std::string> names;
    names.reserve(chain.operations.size());
    for (const size_t i : chain.operations)
      names.push_back(graph.nodes(static_cast<int>(ids[i])).name());
    alike[names].push_back(std::move(chain));
  }
  for (const auto& [names, chains] : alike) {
    Finding& finding = *graph.add_findings();
    finding.set_id(kFusionFinding);
    finding.mutable_kernels()->Add(names.begin(), names.end());
    Chain sum;
    for (const Chain& chain : chains) {
      v1::Dataflow::Chain& added = *finding.add_chains();
      for (const size_t i : chain.operations) added.add_nodes(ids[i]);
      sum.bytes += chain.bytes;
      sum.ns += chain.ns;
    }
    finding.set_saves_bytes(ToCount(sum.bytes));
    finding.set_saves_ns(ToCount(sum.ns));
    finding.set_text(TextOf(finding));
  }
  std::stable_sort(graph.mutable_findings()->begin(), graph.mutable_findings()->end(),
                   [](const Finding& a, const Finding& b) { return a.saves_ns() > b.saves_ns(); });
}

}  // namespace brick::dataflow

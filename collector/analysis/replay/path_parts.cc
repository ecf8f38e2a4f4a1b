#include "collector/analysis/replay/path_parts.h"

#include <absl/container/btree_map.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/names/framework_names.h"
#include "collector/analysis/names/transfers.h"
#include "collector/base/utf8.h"

namespace brick::replay {
namespace {

using Part = v1::WhatIf::Part;

// Of the largest group: a name or a rank with this much is worth saying.
constexpr double kNamedPercent = 25;
constexpr double kOneRankPercent = 50;

const char* GroupOf(const std::string& kind) {
  return kind == PathKind::kKernel                            ? "the GPU's kernels"
         : kind == PathKind::kCopy                            ? "copies"
         : kind == PathKind::kCollective                      ? "communication"
         : kind == PathKind::kHost || kind == PathKind::kCall ? "the host"
         : kind == PathKind::kQueued                          ? "gaps before queued work"
         : kind == PathKind::kEarlier                         ? "work from before the step"
                                      : "waits that the trace does not explain";
}

template <typename Key>
std::pair<Key, int64_t> Largest(const std::map<Key, int64_t>& sums_ns) {
  return *std::ranges::max_element(sums_ns, {}, [](const auto& entry) { return entry.second; });
}

}  // namespace

std::string NameOfPart(const Graph& graph, PathKind kind, const Task& task) {
  const NameTables& names = graph.catalog->names();
  if (kind == PathKind::kQueued) return "gaps before queued work";
  if (kind == PathKind::kEarlier) return "work from before the step";
  if (kind == PathKind::kUnexplained) return "waits that the trace does not explain";
  if (kind == PathKind::kCall) return ValidUtf8(names.calls[task.name]);
  if (task.kind == Task::Kind::kWork) {
    const WorkKind& work = *graph.work[task.work].kind;
    if (kind == PathKind::kHost) return "a stream's host function";
    return work.kernel ? ValidUtf8(names.kernels.short_name(*work.kernel))
                       : TransferName(work.shape);
  }
  const std::string& brick = names.bricks.name(task.brick);
  return task.brick == BrickTree::kRoot || NamesAStep(brick) ? "untraced host code"
                                                             : ValidUtf8(brick);
}

int32_t RankOf(const RunIndex& index, size_t process) {
  const v1::Process& own = index.streams[process].process;
  return own.has_rank() ? own.rank() : static_cast<int32_t>(process);
}

std::vector<Part> PartsOf(const RunIndex& index, const Graph& graph,
                          const std::vector<Segment>& path, int64_t step_ns) {
  struct Sum {
    const Task* task;
    int64_t ns;
  };
  // By kind, rank, brick, and the call or the kernel.
  absl::btree_map<std::tuple<PathKind, uint32_t, uint32_t, uint64_t>, Sum> sums;
  int64_t all_ns = 0;
  for (const Segment& segment : path) {
    const Task& task = graph.tasks[segment.task];
    uint64_t name = segment.kind == PathKind::kCall ? task.name : 0;
    if (task.kind == Task::Kind::kWork && segment.kind < PathKind::kCall) {
      const WorkKind& work = *graph.work[task.work].kind;
      const auto copy =
          static_cast<uint64_t>(work.shape.direction()) * 2 + (IsPageable(work.shape) ? 1 : 0);
      name = work.kernel ? (uint64_t{*work.kernel} + 1) << 32 : copy + 1;
    }
    sums.try_emplace({segment.kind, task.rank, task.brick, name}, Sum{&task, 0}).first->second.ns +=
        segment.ns;
    all_ns += segment.ns;
  }
  std::vector<Part> parts;
  int64_t left_ns = step_ns;
  for (const auto& [key, sum] : sums) {
    Part& part = parts.emplace_back();
    part.set_kind(WordFor(get<PathKind>(key)));
    part.set_name(NameOfPart(graph, get<PathKind>(key), *sum.task));
    graph.catalog->names().bricks.WritePath(sum.task->brick, *part.mutable_path());
    if (graph.ranks.size() > 1) part.set_rank(RankOf(index, graph.ranks[sum.task->rank].process));
    part.set_ns(Times(sum.ns, static_cast<double>(step_ns) / static_cast<double>(all_ns)));
    left_ns -= part.ns();
  }
  std::ranges::stable_sort(parts, std::greater(), &Part::ns);
  if (!parts.empty()) parts.front().set_ns(parts.front().ns() + left_ns);
  return parts;
}

std::string DescribeBottleneck(const std::vector<Part>& parts, bool is_span) {
  if (parts.empty()) return "nothing";
  std::map<std::string, int64_t> groups;
  int64_t all_ns = 0;
  for (const Part& part : parts) {
    groups[GroupOf(part.kind())] += part.ns();
    all_ns += part.ns();
  }
  const auto [group, ns] = Largest(groups);
  std::map<std::string, int64_t> names;
  std::map<std::string, int64_t> bricks;  // The outermost.
  std::map<int32_t, int64_t> ranks;
  for (const Part& part : parts) {
    if (GroupOf(part.kind()) != group) continue;
    names[part.kind() == PathKind::kHost ? WithoutIndexes(part.name()) : part.name()] += part.ns();
    const auto outer = std::ranges::find_if_not(
        part.path(), [](const std::string& name) { return NamesAStep(name); });
    bricks[outer != part.path().end() ? WithoutIndexes(*outer) : ""] += part.ns();
    ranks[part.rank()] += part.ns();
  }
  const auto [name, name_ns] = Largest(names);
  const auto [rank, rank_ns] = Largest(ranks);
  const auto [brick, brick_ns] = Largest(bricks);
  std::string most;
  if (!brick.empty() && Percent(brick_ns, ns) >= kNamedPercent) most = ", most of all in " + brick;
  if (Percent(name_ns, ns) >= kNamedPercent && name != group) most = ", most of all " + name;
  const bool has_rank = parts.front().has_rank() && Percent(rank_ns, ns) > kOneRankPercent;
  return absl::StrFormat("%s%s (%.0f%% of the %s)%s", group,
                         has_rank ? absl::StrCat(" of rank ", rank) : "", Percent(ns, all_ns),
                         is_span ? "span" : "step", most);
}

}  // namespace brick::replay

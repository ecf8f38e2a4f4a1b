#include "collector/analysis/tree/tree.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "collector/analysis/join/locations.h"
#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/names/declared_work.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/analysis/report/margins.h"
#include "collector/analysis/report/stored_part.h"
#include "collector/analysis/steps/steps.h"
#include "collector/analysis/tree/critical_path.h"
#include "collector/analysis/tree/tree_observer.h"
#include "collector/trace/model/versions.h"

namespace brick {
namespace {

using Node = v1::Tree::Node;

struct ChosenStep {
  std::vector<Step> by_process;
  // Its time in all processes, from the start of the steps whose work may still be running.
  Selection::Window window;
};

size_t MedianStep(const Steps& steps) {
  std::vector<size_t> positions(steps.CompleteCount() > 0 ? steps.CompleteCount()
                                                          : steps.list.size());
  std::iota(positions.begin(), positions.end(), 0);
  const auto median = positions.begin() + (std::ssize(positions) - 1) / 2;
  std::ranges::nth_element(positions, median, {},
                           [&](size_t i) { return std::pair(steps.list[i].length_ns, i); });
  return steps.first_number + *median;
}

// Nothing if the tree is of the whole run.
absl::StatusOr<std::optional<ChosenStep>> ChooseStep(const RunReader& run,
                                                     const TreeRequest& request, v1::Tree& tree) {
  if (!request.step && !request.critical_path) return std::nullopt;
  const std::vector<Steps> steps = FindSteps(run, request.step_name);
  const auto most =
      std::ranges::max_element(steps, {}, [](const Steps& own) { return own.list.size(); });
  const size_t count = most != steps.end() ? most->list.size() : 0;
  if (count == 0 && !request.step) return std::nullopt;
  if (count == 0) {
    return absl::InvalidArgumentError("no steps were found: name their ranges with --step-name");
  }
  const size_t number = request.step ? static_cast<size_t>(*request.step) : MedianStep(*most);
  if (absl::Status status = most->Numbered(number).status(); !status.ok()) return status;
  tree.set_step(static_cast<int64_t>(number));
  tree.set_first_step(static_cast<int64_t>(most->first_number));
  tree.set_step_count(static_cast<int64_t>(count));
  ChosenStep chosen{{}, {INT64_MAX, INT64_MIN}};
  for (const Steps& own : steps) {
    const absl::StatusOr<size_t> position = own.Numbered(number);
    const Step& step = chosen.by_process.emplace_back(position.ok() ? own.list[*position] : Step{});
    if (!position.ok()) continue;
    chosen.window = {std::min(chosen.window.start_ns, step.start_ns),
                     std::max(chosen.window.end_ns, step.finish_ns())};
  }
  chosen.window = WithEarlierSteps(chosen.window, steps);
  return chosen;
}

// The run's kernels, from its stored summary: a kernel's short name depends on all the others. Null
// if the tree of a step needs all the run's events.
std::shared_ptr<NameTables> NamesForAPart(const RunReader& run) {
  const std::optional<RunSummary> stored = StoredSummaryForAPart(run);
  const auto has_all_stacks = [](const IndexedStream& own) { return HasAllStacks(own.process); };
  if (!stored || !std::ranges::all_of(run.index().streams, has_all_stacks)) return nullptr;
  return NameTables::WithKernelsOf(stored->whole.summary.names->kernels, {});
}

// Bricks and leaves in one list, in which a parent comes before its children.
class Assembler {
 public:
  Assembler(Walk& walk, TreeObserver& seen, v1::Tree& tree)
      : walk_(walk),
        seen_(seen),
        tree_(tree),
        items_(std::move(seen.bricks)),
        first_leaf_(items_.size()) {
    for (uint32_t id = 1; id < first_leaf_; ++id) {
      items_[id].parent = walk.bricks().parent(id);
      items_[id].node.set_name(walk.bricks().name(id));
      items_[id].node.set_type(NamesALayer(walk.bricks().name(id)) ? WordFor(NodeType::kLayer)
                                                                   : WordFor(NodeType::kBrick));
    }
    std::ranges::move(seen.leaves, std::back_inserter(items_));
    places_.resize(items_.size());
  }

  void AddCriticalPath(v1::Tree::CriticalPath found) {
    const v1::Tree::CriticalPath& path = *tree_.mutable_critical_path() = std::move(found);
    for (TreeObserver::Item& item : items_) item.node.set_critical_ns(0);
    for (const v1::Tree::Segment& segment : path.segments()) {
      if (!segment.has_node()) continue;
      Node& node = items_[first_leaf_ + segment.node()].node;
      node.set_critical_ns(WrappingAdd(node.critical_ns(), segment.ns()));
    }
  }

  absl::Status AddNodes(const TreeRequest& request) {
    const std::vector<int> levels = Levels(request.focus);
    std::vector<std::vector<size_t>> children(items_.size());
    for (size_t id = items_.size() - 1; id > 0; --id) {
      const Node& node = items_[id].node;
      if ((levels[id] == 0 || node.count() == 0) && !holds_any_.contains(id)) continue;
      AddToParent(id);
      if (!request.depth || levels[id] <= *request.depth) children[items_[id].parent].push_back(id);
    }
    if (children[0].empty() && !request.focus.empty()) {
      return absl::InvalidArgumentError("no brick or kernel has '" + request.focus +
                                        "' in its name");
    }
    for (std::vector<size_t> unplaced = {0}; !unplaced.empty();) {
      const size_t id = unplaced.back();
      unplaced.pop_back();
      if (id != 0) Place(id);
      std::ranges::stable_sort(children[id], std::greater(),
                               [&](size_t child) { return items_[child].order; });
      std::ranges::copy(children[id], std::back_inserter(unplaced));
    }
    return absl::OkStatus();
  }

  // In the order of the tree, which does not depend on how much of the run was read.
  void AddLinks() {
    for (const auto& [place, id] : placed_leaves_) AddCode(items_[id], place);
    for (const auto& [links, type] :
         {std::pair{&seen_.follows, "follows"}, {&seen_.waits_for, "waits_for"}}) {
      TreeObserver::Links placed;
      for (const auto& [from, to] : *links) {
        if (const auto& a = places_[first_leaf_ + from], &b = places_[first_leaf_ + to]; a && b)
          placed.emplace(*a, *b);
      }
      for (const auto& [from, to] : placed) AddEdge(from, to, type);
    }
    if (!tree_.has_critical_path()) return;
    for (v1::Tree::Segment& segment : *tree_.mutable_critical_path()->mutable_segments()) {
      if (!segment.has_node()) continue;
      const std::optional<uint32_t>& place = places_[first_leaf_ + segment.node()];
      place ? segment.set_node(*place) : segment.clear_node();
    }
  }

 private:
  // From 1 at the top or at a match of the focus. 0 outside the focus.
  std::vector<int> Levels(const std::string& focus) {
    // A folded name, as the text shows it, stands for all of its kind.
    static const auto& folding = *new RE2(R"((,\d+)*\.\.\d+| (×|x)\d+$)");
    std::string unfolded = focus;
    const bool is_folded =
        RE2::GlobalReplace(&unfolded, folding, "") > 0 || absl::StrContains(focus, '*');
    const auto is_named = [&](const TreeObserver::Item& item) {
      return item.node.name() == focus ||
             (is_folded && WithoutIndexes(item.node.name()) == WithoutIndexes(unfolded));
    };
    // Only the names in the chosen step matter.
    std::vector<bool> holds_any(items_.size());
    bool is_exact = false;
    for (size_t id = items_.size() - 1; id > 0; --id) {
      if (items_[id].node.count() == 0 && !holds_any[id]) continue;
      holds_any[items_[id].parent] = true;
      is_exact = is_exact || is_named(items_[id]);
    }
    const std::string part = absl::AsciiStrToLower(focus);
    std::vector<int> levels(items_.size());
    for (size_t id = 1; id < items_.size(); ++id) {
      const TreeObserver::Item& item = items_[id];
      const bool matches =
          focus.empty() ||
          (is_exact ? is_named(item)
                    : absl::StrContains(absl::AsciiStrToLower(item.node.name()), part));
      levels[id] = levels[item.parent] > 0 || matches ? levels[item.parent] + 1 : 0;
    }
    return levels;
  }

  void AddToParent(size_t id) {
    const TreeObserver::Item& item = items_[id];
    TreeObserver::Item& parent = items_[item.parent];
    holds_any_.insert(item.parent);
    parent.order = std::min(parent.order, item.order);
    parent.node.set_gpu_ns(WrappingAdd(parent.node.gpu_ns(), item.node.gpu_ns()));
    parent.node.set_exclusive_ns(WrappingAdd(parent.node.exclusive_ns(), item.node.exclusive_ns()));
    if (item.node.has_critical_ns()) {
      parent.node.set_critical_ns(WrappingAdd(parent.node.critical_ns(), item.node.critical_ns()));
    }
  }

  uint32_t AddNode(Node node) {
    node.set_id(static_cast<uint32_t>(tree_.nodes_size()));
    return (*tree_.add_nodes() = std::move(node)).id();
  }

  void AddEdge(uint32_t from, uint32_t to, const char* type) {
    if (!edges_.emplace(from, to, type).second) return;
    v1::Tree::Edge& edge = *tree_.add_edges();
    edge.set_from(from);
    edge.set_to(to);
    edge.set_type(type);
  }

  void Place(size_t id) {
    Node& node = items_[id].node;
    const std::optional<uint32_t> parent = places_[items_[id].parent];
    if (parent) node.set_parent(*parent);
    places_[id] = AddNode(node);
    if (id >= first_leaf_) placed_leaves_.emplace_back(*places_[id], id);
    if (parent)
      AddEdge(*parent, *places_[id],
              id < first_leaf_ || node.type() == NodeType::kSync ? "contains" : "launches");
  }

  // A node outside the tree, which several may lead to.
  uint32_t SharedNode(const char* type, const std::string& name, const std::string& file) {
    const auto [entry, added] = shared_.try_emplace({type, name, file});
    if (!added) return entry->second;
    Node node;
    node.set_type(type);
    node.set_name(name);
    if (!file.empty()) node.set_file(file);
    return entry->second = AddNode(std::move(node));
  }

  // Returns the innermost function.
  std::optional<uint32_t> AddStack(size_t process, int64_t id) {
    const auto [entry, added] = innermost_.try_emplace({process, id});
    if (!added) return entry->second;
    const Stack stack = StackOf(walk_.details(process), id);
    for (auto frame = stack.rbegin(); frame != stack.rend(); ++frame) {
      const std::string name =
          frame->has_function() ? frame->function() : absl::StrFormat("%#x", frame->offset());
      const uint32_t function = SharedNode(WordFor(NodeType::kFunction), name,
                                           frame->has_file() ? frame->file() : frame->module());
      if (entry->second) AddEdge(*entry->second, function, "calls");
      entry->second = function;
    }
    return entry->second;
  }

  void AddCode(const TreeObserver::Item& leaf, uint32_t place) {
    if (leaf.node.has_ptx_hash())
      AddEdge(place, SharedNode(WordFor(NodeType::kPtx), leaf.node.ptx_hash(), ""), "contains");
    for (const auto& [process, stack] : leaf.stacks) {
      if (const std::optional<uint32_t> function = AddStack(process, stack)) {
        AddEdge(*function, place, leaf.node.type() == NodeType::kSync ? "calls" : "launches");
      }
    }
  }

  Walk& walk_;
  TreeObserver& seen_;
  v1::Tree& tree_;
  std::vector<TreeObserver::Item> items_;  // The first is the root, which is not shown.
  size_t first_leaf_;
  std::set<size_t> holds_any_;
  std::vector<std::optional<uint32_t>> places_;             // In `tree_`.
  std::vector<std::pair<uint32_t, size_t>> placed_leaves_;  // A place, and the item in it.
  std::set<std::tuple<uint32_t, uint32_t, std::string>> edges_;
  std::map<std::tuple<std::string, std::string, std::string>, uint32_t> shared_;
  std::map<std::pair<size_t, int64_t>, std::optional<uint32_t>> innermost_;
};

}  // namespace

absl::StatusOr<v1::Tree> BuildTree(const RunReader& run, const TreeRequest& request) {
  v1::Tree tree;
  tree.set_schema_version(kSchemaVersion);
  const absl::StatusOr<std::optional<ChosenStep>> chosen = ChooseStep(run, request, tree);
  if (!chosen.ok()) return chosen.status();
  std::optional<std::vector<Step>> windows;
  std::shared_ptr<NameTables> names;
  std::optional<RunReader> part;
  if (const std::optional<ChosenStep>& step = *chosen) {
    windows = step->by_process;
    names = NamesForAPart(run);
    if (names != nullptr) part = Around(run, {step->window}, kWideMargin * windows->size());
  }
  Walk walk = part ? Walk(*part, names, {}) : Walk(run);
  TreeObserver seen(walk, windows);
  walk.Visit({&seen});
  seen.Finish();
  Assembler assembler(walk, seen, tree);
  if (request.critical_path) {
    absl::StatusOr<v1::Tree::CriticalPath> path =
        FindCriticalPath(run, walk.names(), seen, windows);
    if (!path.ok()) return path.status();
    assembler.AddCriticalPath(*std::move(path));
  }
  if (absl::Status status = assembler.AddNodes(request); !status.ok()) return status;
  assembler.AddLinks();
  for (v1::Tree::Node& node : *tree.mutable_nodes()) SetElementRate(node);
  return tree;
}

}  // namespace brick

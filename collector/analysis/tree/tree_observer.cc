#include "collector/analysis/tree/tree_observer.h"

#include <algorithm>

#include "collector/analysis/names/declared_work.h"
#include "collector/analysis/names/transfers.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

using replay::Dependencies;

constexpr size_t kMaxStacksPerLeaf = 64;
// For a program that synchronizes without end and launches nothing.
constexpr size_t kMaxBlocked = 1 << 16;

void DescribeKernel(const v1::Report::Kernel& kernel, v1::Tree::Node& node) {
  node.set_type(WordFor(NodeType::kKernel));
  node.set_recorded_name(kernel.name());
  if (kernel.has_ptx_hash()) node.set_ptx_hash(kernel.ptx_hash());
  if (kernel.has_cubin_hash()) node.set_cubin_hash(kernel.cubin_hash());
  if (kernel.has_no_ptx()) node.set_no_ptx(kernel.no_ptx());
}

void NoteShape(const v1::Shape& shape, v1::Tree::Node& node) {
  if (node.count() == 0) {
    *node.mutable_grid() = shape.grid();
    *node.mutable_block() = shape.block();
    node.set_shared_bytes(shape.shared_bytes());
    *node.mutable_cluster() = shape.cluster();
    if (shape.local_bytes() != 0) node.set_local_bytes(shape.local_bytes());
  } else if (!std::ranges::equal(node.grid(), shape.grid()) ||
             !std::ranges::equal(node.block(), shape.block()) ||
             !std::ranges::equal(node.cluster(), shape.cluster()) ||
             node.shared_bytes() != shape.shared_bytes()) {
    node.set_shape_varies(true);
  }
}

void Count(TreeObserver::Item& item, TreeObserver::Order order, int64_t gpu_ns, int64_t host_ns) {
  item.order = std::min(item.order, order);
  item.node.set_count(item.node.count() + 1);
  item.node.set_gpu_ns(WrappingAdd(item.node.gpu_ns(), gpu_ns));
  item.node.set_host_ns(WrappingAdd(item.node.host_ns(), host_ns));
}

TreeObserver::Order OrderOf(const PlacedWork& placed) {
  return {placed.launch != nullptr ? placed.launch->start_ns : placed.work.start_ns,
          placed.work.start_ns};
}

void Link(TreeObserver::Links& links, int64_t from, const std::optional<Dependencies::Done>& to) {
  if (from >= 0 && to && to->id >= 0 && to->id != from) links.emplace(from, to->id);
}

uint64_t KeyOf(std::optional<uint32_t> kernel, const v1::Shape& shape) {
  using Transfer = std::tuple<int, int, bool>;
  return kernel ? *kernel
                : absl::Hash<Transfer>()({shape.type(), shape.direction(), IsPageable(shape)});
}

}  // namespace

TreeObserver::TreeObserver(Walk& walk, std::optional<std::vector<Step>> windows)
    : walk_(walk),
      windows_(std::move(windows)),
      dependencies_(walk.process_count()),
      first_calls_(walk.process_count()) {}

bool TreeObserver::Counts(size_t process, int64_t time_ns) const {
  return !windows_ || (*windows_)[process].Holds(time_ns);
}

bool TreeObserver::Counts(size_t process, const PlacedWork& placed) const {
  return placed.launch != nullptr ? Counts(process, placed.launch->start_ns) : !windows_;
}

// Where a stack was taken only once for a kernel and brick, it counts whichever step it is from.
void TreeObserver::NoteStack(Item& item, size_t process, int64_t stack, bool counts) const {
  if (stack != 0 && item.stacks.size() < kMaxStacksPerLeaf &&
      (counts || !HasAllStacks(walk_.stream(process).process)))
    item.stacks.emplace(process, stack);
}

TreeObserver::Item& TreeObserver::Brick(uint32_t id) {
  if (id >= bricks.size()) bricks.resize(id + 1);
  return bricks[id];
}

std::pair<uint32_t, bool> TreeObserver::Leaf(uint32_t brick, uint64_t key) {
  const auto [entry, added] = leaf_ids_.try_emplace({brick, key}, leaves.size());
  if (added) leaves.emplace_back().parent = brick;
  return {entry->second, added};
}

uint32_t TreeObserver::LeafOf(const PlacedWork& placed) {
  const v1::Shape& shape = placed.shape.shape;
  const auto [leaf, added] = Leaf(
      placed.launch != nullptr ? placed.brick
                               : walk_.bricks().ChildOf(BrickTree::kRoot, "(no launch on record)"),
      KeyOf(placed.kernel, shape));
  v1::Tree::Node& node = leaves[leaf].node;
  if (added && placed.kernel) {
    DescribeKernel(walk_.kernels().Row(*placed.kernel), node);
    leaf_kernels_.emplace_back(leaf, *placed.kernel);
  } else if (added) {
    node.set_type(shape.type() == v1::Shape::TYPE_GRAPH ? WordFor(NodeType::kKernel)
                                                        : WordFor(NodeType::kTransfer));
    node.set_name(TransferName(shape));
  }
  return leaf;
}

std::optional<uint32_t> TreeObserver::FindLeaf(uint32_t brick, std::optional<uint32_t> kernel,
                                               const v1::Shape& shape) const {
  const auto leaf = leaf_ids_.find({brick, KeyOf(kernel, shape)});
  return leaf != leaf_ids_.end() ? std::optional(leaf->second) : std::nullopt;
}

void TreeObserver::OnRange(size_t process, const Range& range, std::optional<uint32_t> brick) {
  last_entry_counts_ = Counts(process, range.start_ns);
  if (brick && last_entry_counts_) Count(Brick(*brick), {range.start_ns, 0}, 0, DurationNs(range));
}

void TreeObserver::OnReplayed(size_t process, uint32_t brick, const PlacedWork& placed) {
  last_entry_counts_ = Counts(process, placed);
  if (last_entry_counts_) Count(Brick(brick), OrderOf(placed), 0, 0);
}

void TreeObserver::OnDeclared(size_t /*process*/, uint32_t brick, const DeclaredWork& declared,
                              int64_t /*host_ns*/) {
  if (!last_entry_counts_ || !declared.elements) return;
  v1::Tree::Node& node = Brick(brick).node;
  node.set_elements(node.elements() + *declared.elements);
}

void TreeObserver::OnCall(size_t process, const SeenCall& seen) {
  const Call& call = seen.call;
  if (first_calls_[process] == 0) first_calls_[process] = call.correlation;
  if (seen.kind != CallKind::kSynchronize || call.nested || call.added) return;
  const auto [leaf, added] = Leaf(seen.brick, absl::Hash<absl::string_view>()(seen.name));
  if (added) {
    leaves[leaf].node.set_type(WordFor(NodeType::kSync));
    leaves[leaf].node.set_name(ValidUtf8(seen.name));
  }
  const bool counts = Counts(process, call.start_ns);
  NoteStack(leaves[leaf], process, call.stack, counts);
  if (!counts) return;
  Count(leaves[leaf], {call.start_ns, 0}, 0, DurationNs(call));
  if (blocked_.size() >= kMaxBlocked) EndBlockedCalls(blocked_.top().end_ns + 1);
  blocked_.push({call.end_ns, call.correlation, process, leaf});
}

void TreeObserver::OnSync(size_t process, const Sync& sync) {
  dependencies_[process].AddSync(sync);
}

// Work that was launched before the trace began is placed only at its end, but holds its stream
// now.
void TreeObserver::OnWork(size_t process, const Work& done, const WorkShape& shape,
                          const Launch* /*launch*/) {
  if (!IsTimed(done) || done.correlation == 0 || done.correlation >= first_calls_[process]) return;
  EndBlockedCalls(done.start_ns);
  dependencies_[process].AddWork({shape.shape.context(), shape.shape.stream()},
                                 {done.correlation, done.end_ns});
}

void TreeObserver::OnPlaced(size_t process, const PlacedWork& placed) {
  const Work& done = placed.work;
  if (!IsTimed(done)) return;
  if (placed.launch != nullptr) EndBlockedCalls(done.start_ns);
  const uint32_t leaf = LeafOf(placed);
  Item& item = leaves[leaf];
  const bool counts = Counts(process, placed);
  NoteStack(item, process, placed.stack, counts);
  if (counts) {
    placed.kernel ? NoteShape(placed.shape.shape, item.node)
                  : item.node.set_bytes(WrappingAdd(item.node.bytes(), done.bytes));
    Count(item, OrderOf(placed), DurationNs(done), 0);
    item.node.set_exclusive_ns(WrappingAdd(item.node.exclusive_ns(), placed.exclusive_ns()));
  }
  if (placed.launch == nullptr) return;

  const Dependencies::Done self{done.correlation, done.end_ns, counts ? int64_t{leaf} : -1};
  const Dependencies::Before before = dependencies_[process].AddWork(
      {placed.shape.shape.context(), placed.shape.shape.stream()}, self);
  Link(follows, self.id, before.on_stream);
  for (const Dependencies::Done& awaited : before.through_events) Link(waits_for, self.id, awaited);
}

void TreeObserver::EndBlockedCalls(int64_t time_ns) {
  for (; !blocked_.empty() && blocked_.top().end_ns < time_ns; blocked_.pop()) {
    const Blocked& call = blocked_.top();
    const Dependencies::Awaited awaited = dependencies_[call.process].AwaitedBy(call.correlation);
    std::optional<Dependencies::Done> last;
    for (const Dependencies::Done& work : awaited.work) {
      if ((awaited.is_known || work.end_ns <= call.end_ns) && (!last || work.end_ns > last->end_ns))
        last = work;
    }
    Link(waits_for, call.leaf, last);
  }
}

void TreeObserver::Finish() {
  EndBlockedCalls(INT64_MAX);
  for (const auto& [leaf, kernel] : leaf_kernels_)
    leaves[leaf].node.set_name(ValidUtf8(walk_.kernels().short_name(kernel)));
  bricks.resize(walk_.bricks().size());
}

}  // namespace brick

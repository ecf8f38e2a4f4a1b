#include "collector/analysis/replay/excerpt.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <utility>

#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/roofline/operation.h"
#include "collector/analysis/summary/idle.h"

namespace brick::replay {
namespace {

// Of all excerpts together. A graph takes about 200 bytes for each.
constexpr size_t kMostEvents = 12'000'000;
constexpr int64_t kLongestPollGapNs = 2 * kStallNs;  // A loop may sleep for a millisecond.
constexpr double kMostRanks = 1 << 20;

// An excerpt that is being filled.
class OpenExcerpt {
 public:
  OpenExcerpt(const Window& own_window, bool own_is_span, Excerpt& own_excerpt)
      : window(own_window), is_span(own_is_span), excerpt(own_excerpt) {}

  int64_t Relative(int64_t time_ns) {
    if (!origin_ns_) origin_ns_ = time_ns;
    int64_t ns = 0;
    if (__builtin_sub_overflow(time_ns, *origin_ns_, &ns)) ns = time_ns < 0 ? INT64_MIN : INT64_MAX;
    return std::clamp(ns, -kLatestNs, kLatestNs);
  }
  template <typename Row>
  bool Overlaps(const Row& row) const {
    return IsTimed(row) && row.start_ns < window.end_ns && row.end_ns >= window.start_ns;
  }

  void Close(const std::vector<Sync>& syncs, int64_t time_base_ns) {
    excerpt.window = {Relative(window.context_ns),   Relative(window.start_ns),
                      Relative(window.end_ns),       Relative(window.counted_from_ns),
                      Relative(window.last_work_ns), window.thread};
    excerpt.origin_ns = WrappingAdd(origin_ns_.value_or(0), time_base_ns);
    std::ranges::stable_sort(excerpt.work, {}, &Excerpt::Work::start_ns);
    excerpt.syncs = syncs;
  }

  const Window window;
  const bool is_span;
  Excerpt& excerpt;

 private:
  std::optional<int64_t> origin_ns_;
};

class ExcerptRecorder final : public Observer {
 public:
  ExcerptRecorder(Walk& walk, Catalog& catalog, std::vector<std::vector<OpenExcerpt>> open)
      : walk_(walk), catalog_(catalog), open_(std::move(open)), syncs_(open_.size()) {}

  bool is_full() const { return events_ > kMostEvents; }

  void OnRange(size_t process, const Range& range, std::optional<uint32_t> brick) override {
    for (OpenExcerpt& open : open_[process]) {
      if (!brick || !open.Overlaps(range) || !HasRoom()) continue;
      const int64_t end_ns = open.Relative(range.end_ns);
      open.excerpt.threads[range.thread].ranges.push_back(
          {open.Relative(range.start_ns), end_ns, *brick});
    }
  }

  void OnCall(size_t process, const SeenCall& seen) override {
    const Call& call = seen.call;
    if (call.nested && seen.kind != CallKind::kQueueFull) return;
    for (OpenExcerpt& open : open_[process]) {
      if (!open.Overlaps(call) || !HasRoom()) continue;
      Excerpt::Thread& thread = open.excerpt.threads[call.thread];
      const Excerpt::Call own{open.Relative(call.start_ns),
                              open.Relative(call.end_ns),
                              call.correlation,
                              seen.brick,
                              seen.name_id,
                              seen.kind};
      if (seen.kind == CallKind::kQueueFull) {
        if (!thread.calls.empty() && thread.calls.back().end_ns > own.start_ns)
          thread.calls.back().queue_full_ns = own.end_ns - own.start_ns;
      } else if (seen.kind == CallKind::kOther && absl::EndsWith(seen.name, "Query")) {
        AddPoll(own, thread);
      } else {
        thread.calls.push_back(own);
      }
    }
  }

  void OnPlaced(size_t process, const PlacedWork& placed) override {
    const Work& work = placed.work;
    for (OpenExcerpt& open : open_[process]) {
      const Window& window = open.window;
      const bool is_later = placed.launch != nullptr && !open.is_span
                                ? placed.launch->start_ns >= window.end_ns
                                : work.start_ns > window.last_work_ns;
      if (!IsTimed(work) || work.end_ns < window.context_ns || is_later || !HasRoom()) continue;
      Excerpt::Work& own = open.excerpt.work.emplace_back(
          Excerpt::Work{open.Relative(work.start_ns), open.Relative(work.end_ns), work.correlation,
                        work.bytes, &KindOf(process, placed), placed.brick, std::nullopt});
      if (placed.launch != nullptr)
        own.launch = {placed.launch->host_thread->id, open.Relative(placed.launch->start_ns)};
    }
  }

  void OnSync(size_t process, const Sync& sync) override {
    if (HasRoom()) syncs_[process].push_back(sync);
  }

  void OnEnd() override {
    catalog_.ClassifyBricks();
    for (size_t process = 0; process < open_.size(); ++process) {
      std::ranges::stable_sort(syncs_[process], {}, &Sync::correlation);
      for (OpenExcerpt& open : open_[process])
        open.Close(syncs_[process], walk_.stream(process).process.time_base_ns());
    }
  }

 private:
  bool HasRoom() { return ++events_ <= kMostEvents; }

  static void AddPoll(const Excerpt::Call& poll, Excerpt::Thread& thread) {
    const bool goes_on =
        !thread.calls.empty() && thread.calls.back().name == poll.name &&
        poll.start_ns - thread.calls.back().end_ns <= kLongestPollGapNs &&
        (thread.ranges.empty() || thread.ranges.back().start_ns <= thread.calls.back().start_ns) &&
        thread.calls.back().brick == poll.brick;
    Excerpt::Call& loop = goes_on ? thread.calls.back() : thread.calls.emplace_back(poll);
    ++loop.polls;
    loop.last_failed_poll_ns = std::exchange(loop.last_poll_ns, poll.start_ns);
    loop.end_ns = std::max(loop.end_ns, poll.end_ns);
    loop.correlation = poll.correlation;
  }

  const WorkKind& KindOf(size_t process, const PlacedWork& placed) {
    const bool is_collective = placed.shape.kind == Category::kCommunication;
    const WorkKind*& known =
        kinds_[{placed.shape.id, placed.kernel.value_or(0), is_collective ? placed.operands : 0}];
    if (known != nullptr) return *known;
    WorkKind kind{placed.shape.shape, placed.kernel, placed.shape.kind};
    const auto& devices = walk_.stream(process).process.devices();
    if (const auto device = std::ranges::find(devices, kind.shape.device(), &v1::Device::id);
        device != devices.end()) {
      kind.device = *device;
    }
    if (is_collective) kind.ReadGroup(walk_.operands(), placed.operands);
    return *(known = &catalog_.Add(std::move(kind)));
  }

  Walk& walk_;
  Catalog& catalog_;
  std::vector<std::vector<OpenExcerpt>> open_;  // By process.
  std::vector<std::vector<Sync>> syncs_;        // The same.
  // By shape, kernel and a collective's operands.
  absl::flat_hash_map<std::tuple<uint32_t, uint32_t, uint32_t>, const WorkKind*> kinds_;
  size_t events_ = 0;
};

}  // namespace

void WorkKind::ReadGroup(const OperandTable& table, uint32_t operands) {
  const std::optional<Collective> collective =
      Collective::Of(table[operands], table[table.parent(operands)]);
  if (!collective) return;
  if (const double ranks = collective->ranks.value_or(0); ranks > 0 && ranks < kMostRanks)
    group_size = static_cast<size_t>(ranks);
  group = collective->group;
}

const WorkKind& Catalog::Add(WorkKind kind) {
  if (kind.kernel && kind.kind != Category::kCommunication) {
    if (*kind.kernel >= faults_.size()) faults_.resize(*kind.kernel + 1);
    std::optional<KernelFaults>& faults = faults_[*kind.kernel];
    if (!faults) faults = KernelFaults::Of(names_->kernels.name(*kind.kernel), kind.kind);
    kind.faults = faults->On(kind.device);
  }
  return kinds_.emplace_back(std::move(kind));
}

// A parent has a lower id.
void Catalog::ClassifyBricks() {
  const BrickTree& bricks = names_->bricks;
  for (auto brick = static_cast<uint32_t>(meanings_.size()); brick < bricks.size(); ++brick) {
    const std::string& name = bricks.name(brick);
    meanings_.push_back({meanings_[bricks.parent(brick)].is_input || NamesTheInput(name),
                         NamesAHostCollective(name)});
  }
}

uint32_t Catalog::NormAround(uint32_t brick) const {
  const BrickTree& bricks = names_->bricks;
  uint32_t norm = BrickTree::kRoot;
  for (; brick != BrickTree::kRoot; brick = bricks.parent(brick)) {
    if (bricks.full_name(brick).part == Category::kNorm) norm = brick;
  }
  return norm;
}

absl::StatusOr<std::vector<std::vector<Excerpt>>> ReadExcerpts(const RunReader& run,
                                                               const std::vector<ChosenStep>& steps,
                                                               Catalog& catalog) {
  RunIndex index = run.index();
  std::vector<std::vector<Excerpt>> excerpts(steps.size());
  std::vector<std::vector<OpenExcerpt>> open(index.streams.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    excerpts[i].reserve(open.size());
    for (size_t process = 0; process < std::min(open.size(), steps[i].windows.size()); ++process) {
      const std::optional<Window>& window = steps[i].windows[process];
      if (!window) continue;
      Excerpt& excerpt = excerpts[i].emplace_back();
      excerpt.process = process;
      open[process].emplace_back(*window, steps[i].is_span(), excerpt);
    }
  }
  std::erase_if(index.batches, [&](const IndexedBatch& batch) {
    return std::ranges::none_of(
        open[index.dictionaries[batch.dictionary].stream], [&](const OpenExcerpt& one) {
          return batch.last_ns >= one.window.context_ns &&
                 batch.first_ns <= std::max(one.window.end_ns, one.window.last_work_ns);
        });
  });
  const RunReader part = run.With(std::move(index));
  Walk walk(part, catalog.tables(), {});
  ExcerptRecorder recorder(walk, catalog, std::move(open));
  walk.Visit({&recorder});
  if (!recorder.is_full()) return excerpts;
  return absl::InvalidArgumentError(
      "one step has too many events to be replayed: put a range named 'step' around each "
      "iteration");
}

}  // namespace brick::replay

// Joins one process's calls and work, and hands them to the output. It is a part of walk.cc, in a
// header so that an event's whole way is inlined.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "collector/analysis/join/handoffs.h"
#include "collector/analysis/join/join_output.h"
#include "collector/analysis/join/resolved.h"
#include "collector/analysis/join/selected_time.h"
#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/names/framework_names.h"
#include "collector/base/sticky_map.h"

namespace brick::walking {

class ProcessWalk {
 public:
  ProcessWalk(Walk& walk, size_t process, JoinOutput& output)
      : walk_(walk),
        process_(process),
        output_(output),
        time_(walk.selection(), process),
        takes_all_(walk.selection().starts.empty() && walk.selection().launches.empty()),
        has_few_stacks_(!HasAllStacks(walk.stream(process).process)),
        expects_work_(!walk.stream(process).awaits_work &&
                      !walk.stream(process).process.some_devices_only()) {}

  template <typename Method, typename... Arguments>
  void Tell(Method method, const Arguments&... arguments) {
    output_.Tell(method, process_, arguments...);
  }
  // For the rows of Columns::OtherRow, which all start with their process.
  template <typename Row, typename... Fields>
  void Write(const Fields&... fields) {
    if (Columns* columns = output_.columns()) columns->Add(Row{process_, fields...});
  }

  ThreadState& ThreadOf(int64_t id, const Dictionary& dictionary) {
    ThreadState& thread = threads_[id];
    if (thread.host == nullptr) [[unlikely]]
      Introduce(id, dictionary, thread);
    return thread;
  }

  // Whether the walk selects all events and has no observers, as the pass over a long run does. The
  // functions with `kIsPlain` are compiled a second time for such a walk, without those tests.
  bool IsPlain() const {
    return takes_all_ && !output_.has_observers() && output_.columns() != nullptr;
  }

  template <typename Row>
  bool Overlaps(const Row& row) const {
    return takes_all_ || time_.Overlaps(row.start_ns, row.end_ns);
  }

  bool HasDevice(uint32_t device) const {
    return !walk_.selection().has_device || walk_.selection().has_device(process_, device);
  }

  bool IsCapturing(int64_t thread) const {
    return !capturing_threads_.empty() && capturing_threads_.contains(thread);
  }

  void OpenOperator(uint32_t operands, const Range& range) {
    operators_[{range.thread, operands}] = {range.start_ns, range.end_ns};
  }

  void AddRange(const Range& range, const ThreadState& thread, std::optional<uint32_t> brick,
                absl::string_view name, bool is_context) {
    if (brick && range.end_ns > step_.end_ns && IsAStep(*brick))
      step_ = {range.start_ns, range.end_ns, thread.host};
    if (!is_context) Tell(&Observer::OnRange, range, brick);
    if (Columns* columns = output_.host_columns()) {
      const uint32_t name_id = columns->AddRecordedName(name);
      columns->AddHost() = {.start_ns = range.start_ns,
                            .end_ns = range.end_ns,
                            .thread = thread.host,
                            .brick = brick.value_or(HostRow::kNoBrick),
                            .name = name_id,
                            .kind = CallKind::kOther,
                            .is_range = true,
                            .is_routine = brick && !is_context && !range.untraced && IsTimed(range),
                            .is_context = is_context,
                            .is_untraced = range.untraced};
    }
  }

  // Tells the output of a call.
  template <bool kIsPlain>
  [[gnu::always_inline]] void HandOn(const ResolvedCall& resolved, const ThreadState& thread,
                                     const Dictionary& dictionary) {
    const auto& [call, name, flags, brick, invoked, is_context] = resolved;
    if (!kIsPlain && !Overlaps(call)) return;
    if (Columns* columns = output_.host_columns()) [[likely]] {
      const bool is_routine = !is_context && !flags.is_added && flags.is_timed &&
                              IsRoutine(name.kind, flags.is_nested, flags.is_overhead);
      columns->AddHost() = {.start_ns = call.start_ns,
                            .end_ns = call.end_ns,
                            .thread = thread.host,
                            .brick = brick,
                            .name = name.id,
                            .kind = name.kind,
                            .is_range = false,
                            .is_routine = is_routine,
                            .is_context = is_context,
                            .is_nested = flags.is_nested,
                            .is_overhead = flags.is_overhead,
                            .is_added = flags.is_added,
                            .has_failed = flags.has_failed,
                            .stack = static_cast<uint32_t>(call.stack)};
    }
    const bool has_observers = !kIsPlain && output_.has_observers();
    if ((flags.has_failed || HasARareStack(call) || has_observers) && !is_context) [[unlikely]]
      TellOf(call, name, brick, invoked, dictionary);
  }

  // Keeps a call for the work that it starts.
  [[gnu::always_inline]] void Join(const ResolvedCall& resolved, ThreadState& thread,
                                   uint32_t operands) {
    const auto& [call, name, flags, brick, invoked, is_context] = resolved;
    const int64_t correlation = call.correlation;
    const bool is_nested = flags.is_nested;
    if (!is_nested) {
      thread.outer_correlation = correlation;
      if (name.kind == CallKind::kBeginCapture || name.kind == CallKind::kEndCapture) [[unlikely]]
        FollowCapture(call, name.kind);
    }
    if (correlation == 0) [[unlikely]]
      return;
    if (correlation < first_correlation_) [[unlikely]]
      first_correlation_ = correlation;
    if (is_nested && correlation == thread.outer_correlation) return;

    Launch& launch = join_.MakeRoom(correlation);
    launch.correlation = correlation;
    launch.outer_correlation = is_nested && name.is_launch ? thread.outer_correlation : 0;
    launch.start_ns = call.start_ns;
    launch.end_ns = call.end_ns;
    launch.host_thread = thread.host;
    launch.main_thread = call.start_ns < step_.end_ns ? step_.thread
                         : flags.is_on_helper         ? OwnerOf(thread)
                                                      : thread.host;
    launch.step_ns = step_.start_ns;
    launch.stack = call.stack;
    if (launch.invoked != invoked) launch.SetInvoked(invoked);
    launch.invoked_id = invoked != nullptr ? invoked->id : 0;
    launch.name = name.id;
    launch.brick = brick;
    launch.operands = operands;
    launch.operator_ns = 0;
    if (operands != OperandTable::kNone) [[unlikely]]
      launch.operator_ns = OperatorStartNs(operands, call);
    launch.starts_work = name.starts_work;
    launch.is_graph = name.kind == CallKind::kGraphLaunch;
    launch.expects_work =
        name.is_launch && !flags.has_failed && !is_nested && !is_context && expects_work_now_;
    launch.matched = false;
    join_.Added(launch);
  }

  ShapeState StateOf(std::shared_ptr<const WorkShape> shape) {
    int64_t* end_ns = shape->kernel && !shape->is_lost
                          ? &stream_ends_ns_[{shape->shape.device(), shape->shape.stream()}]
                          : nullptr;
    return {std::move(shape), end_ns};
  }

  // `resolve` returns the work's Resolved.
  template <bool kIsPlain, typename Resolve>
  [[gnu::always_inline]] void AddWork(const Work& __restrict work, ShapeState& shape,
                                      bool is_context, Resolve resolve) {
    Launch* launch = kIsPlain ? join_.Find(work.correlation) : nullptr;
    if (launch == nullptr || !IsTimed(work) || !shape.shape->is_selected) [[unlikely]]
      return AddUnusualWork(work, shape, is_context, resolve);
    HandOn<kIsPlain>(work, shape, launch, OverlappedNs(work, shape),
                     {.is_in_order = true, .is_placed = true}, resolve);
    join_.NoteMatch(*launch);
  }

  // These two are for the join.
  [[gnu::noinline]] void Place(const Waiting& waiting, const Launch* launch) {
    ShapeState shape{waiting.resolved.shape};
    if (waiting.is_context || !IsSelected(waiting.work, *shape.shape, launch)) return;
    HandOn(waiting.work, shape, launch, waiting.overlapped_ns, {.is_placed = true},
           [&] { return waiting.resolved; });
  }
  [[gnu::noinline]] void NoteUnanswered(const Launch& launch) {
    if (Overlaps(launch)) Write<UnansweredRow>(launch);
  }

  // A memory event lies inside its API call, so the call is already in the join.
  uint32_t BrickOfCall(const MemoryEvent& event) {
    const Launch* call = join_.Find(event.correlation);
    return call != nullptr ? call->brick : BrickTree::kRoot;
  }

  Handoffs& handoffs() { return handoffs_; }
  void NoteCapturedCall() {
    marks_captured_calls_ = true;
    expects_work_now_ = expects_work_;
  }
  void Finish() { join_.Finish(); }
  size_t position() const { return process_; }

 private:
  [[gnu::noinline]] void Introduce(int64_t id, const Dictionary& dictionary, ThreadState& thread) {
    thread.host = &output_.AddThread(process_, id);
    thread.handoffs = &handoffs_.Add(id, *thread.host, dictionary);
  }

  const HostThread* OwnerOf(const ThreadState& helper) {
    const Handoffs::Thread* owner = helper.handoffs->owner;
    return owner != nullptr ? owner->host : helper.host;
  }

  // A pipeline's `forward_step` is none.
  bool IsAStep(uint32_t brick) {
    const std::string& wanted = walk_.selection().step_name;
    const auto [entry, added] = step_bricks_.try_emplace(brick);
    if (added) {
      const std::string& name = walk_.bricks().name(brick);
      entry->second = wanted.empty()
                          ? NamesAStep(name) && (!NamesAPass(name) || name == kTrainingStep)
                          : name.starts_with(BrickName(wanted));
    }
    return entry->second;
  }

  // See WorkSite.
  struct Role {
    bool is_context = false;
    bool is_in_order = false;
    bool is_placed = false;
  };

  template <typename Resolve>
  [[gnu::noinline]] void AddUnusualWork(const Work& work, ShapeState& shape, bool is_context,
                                        Resolve resolve) {
    Launch* launch = join_.Find(work.correlation);
    if (launch == nullptr) launch = join_.Find(work.driver_correlation);
    if (launch == nullptr) return Await({work, resolve(), is_context}, shape);
    if (!takes_all_ && time_.IsOnlyContext(work, *launch)) is_context = true;
    const int64_t overlapped_ns = IsTimed(work) ? OverlappedNs(work, shape) : 0;
    if (IsSelected(work, *shape.shape, launch)) {
      HandOn(work, shape, launch, overlapped_ns,
             {.is_context = is_context, .is_in_order = true, .is_placed = !is_context}, resolve);
    }
    join_.NoteMatch(*launch);
  }

  void Await(Waiting waiting, ShapeState& shape) {
    const Work work = waiting.work;
    if (work.WasLaunchedBefore(first_correlation_)) {
      walk_.backlog_end_ns() = std::max(walk_.backlog_end_ns(), work.end_ns);
      // It goes with its launch, which a flight recorder has deleted.
      if (walk_.index().is_trimmed) {
        walk_.left_out_work() += waiting.is_context ? 0 : 1;
        return;
      }
    }
    waiting.overlapped_ns = IsTimed(work) ? OverlappedNs(work, shape) : 0;
    if (IsSelected(work, *shape.shape, nullptr)) {
      HandOn(work, shape, nullptr, waiting.overlapped_ns,
             {.is_context = waiting.is_context, .is_in_order = true},
             [&] { return waiting.resolved; });
    }
    join_.Await(std::move(waiting), work.correlation, work.driver_correlation);
  }

  // Only for timed work.
  static int64_t OverlappedNs(const Work& work, const ShapeState& shape) {
    if (shape.stream_end_ns == nullptr) return 0;
    int64_t& end_ns = *shape.stream_end_ns;
    const int64_t earlier_ns = std::exchange(end_ns, std::max(end_ns, work.end_ns));
    if (earlier_ns <= work.start_ns || earlier_ns == 0) [[likely]]
      return 0;
    return WrappingSub(std::min(earlier_ns, work.end_ns), work.start_ns);
  }

  bool IsSelected(const Work& work, const WorkShape& shape, const Launch* launch) const {
    return shape.is_selected && (takes_all_ || time_.Holds(work, launch));
  }

  // A range that starts together with its call may come after it.
  [[gnu::noinline]] int64_t OperatorStartNs(uint32_t operands, const Call& call) const {
    const auto open = operators_.find({call.thread, operands});
    return open != operators_.end() && call.start_ns <= open->second.end_ns ? open->second.start_ns
                                                                            : call.start_ns;
  }

  // Negative, unlike a time.
  [[gnu::noinline]] int64_t ReplayedOperatorCall(const Work& work, OperandTable::Place operands) {
    int64_t& call = replayed_operators_[operands.id];
    if (std::cmp_greater(work.node_opens, operands.depth)) --call;
    return call;
  }

  [[gnu::noinline]] void FollowCapture(const Call& call, CallKind kind) {
    if (kind == CallKind::kBeginCapture && call.result == 0) ++capturing_threads_[call.thread];
    if (kind == CallKind::kEndCapture) EndCapture(call.thread);
    // Not every trace says which launches were captured.
    expects_work_now_ = expects_work_ && (marks_captured_calls_ || capturing_threads_.empty());
  }

  void EndCapture(int64_t thread) {
    const auto open = capturing_threads_.find(thread);
    if (open == capturing_threads_.end()) {
      capturing_threads_.clear();  // Another thread began it.
    } else if (--open->second == 0) {
      capturing_threads_.erase(open);
    }
  }

  std::optional<uint32_t> KernelOf(const WorkShape& shape, const Invoked* invoked) {
    if (shape.variants == nullptr || invoked == nullptr) return shape.kernel;
    const auto variant = shape.variants->find(invoked->content.module());
    if (variant == shape.variants->end()) return shape.kernel;
    const v1::KernelCode& code = variant->second;
    const auto [entry, added] = variant_ids_.try_emplace(&code);
    if (added) entry->second = walk_.kernels().IdOf(code.name(), &code);
    return entry->second;
  }

  bool HasARareStack(const Call& call) const { return has_few_stacks_ && call.stack != 0; }

  [[gnu::noinline]] void TellOf(const Call& call, CallName name, uint32_t brick,
                                const std::shared_ptr<const Invoked>& invoked,
                                const Dictionary& dictionary) {
    const SeenCall seen{
        call, walk_.call_name(name.id), name.id, name.kind, brick, invoked.get(), dictionary};
    Tell(&Observer::OnCall, seen);
    if (call.result != 0 || HasARareStack(call)) Write<CallDetails>(seen, invoked);
  }

  // In a plain walk, this is only for timed work.
  template <bool kIsPlain = false, typename Resolve>
  [[gnu::always_inline]] void HandOn(const Work& work, ShapeState& shape, const Launch* launch,
                                     int64_t overlapped_ns, Role role, Resolve resolve) {
    const Launch& from = launch != nullptr ? *launch : no_launch_;
    const EntryId stack = work.node_stack != 0 ? work.node_stack : from.stack;
    const uint32_t flags = (kIsPlain || IsTimed(work) ? 1 : 0) | (work.graph_node != 0 ? 2 : 0) |
                           (role.is_context ? 4 : 0) | (role.is_in_order ? 8 : 0) |
                           (role.is_placed ? 16 : 0);
    const JoinOutput::SiteKey key{shape.shape->id,      flags, work.node_scope, work.node_opens,
                                  work.node_invocation, stack};
    const JoinOutput::KnownSite* known = output_.ExpectedSite(key, from, shape.trail);
    if (known == nullptr) [[unlikely]] {
      known = &output_.FindSite(key, from, shape.trail, [=, this, &work](WorkSite& site) {
        site.stack = stack;
        return Describe(work, resolve(), launch, role, site);
      });
    }
    Columns* columns = output_.columns();
    WorkRow& row = kIsPlain || columns != nullptr ? columns->AddWork() : observed_row_;
    row.site = known->site;
    row.start_ns = work.start_ns;
    row.end_ns = work.end_ns;
    row.ns = std::max<int64_t>(0, WrappingSub(row.end_ns, row.start_ns));
    row.overlapped_ns = overlapped_ns;
    row.correlation = work.correlation;
    row.bytes = work.bytes;
    row.launch_start_ns = from.start_ns;
    row.launch_end_ns = from.end_ns;
    row.step_ns = from.step_ns;
    row.operator_call = from.operator_ns;
    if (known->node_operands.id != OperandTable::kNone) [[unlikely]]
      row.operator_call = ReplayedOperatorCall(work, known->node_operands);
    if (!kIsPlain && output_.has_observers()) TellOf(row, work, launch);
  }

  [[gnu::noinline]] void TellOf(const WorkRow& row, const Work& work, const Launch* launch) {
    const WorkSite& site = *row.site;
    if (site.is_in_order && !site.is_context) Tell(&Observer::OnWork, work, *site.shape, launch);
    if (site.is_placed) {
      const PlacedWork placed{
          work,       *site.shape,        launch,        site.kernel,       site.brick,
          site.stack, site.invoked.get(), site.operands, row.operator_call, row.overlapped_ns};
      for (const uint32_t brick : site.replayed) Tell(&Observer::OnReplayed, brick, placed);
      for (const auto& [brick, declared] : site.declared)
        Tell(&Observer::OnDeclared, brick, declared, int64_t{0});
      Tell(&Observer::OnPlaced, placed);
    }
    output_.Flush();
  }

  // Returns where its node stands among operands, if it is placed.
  OperandTable::Place Describe(const Work& work, const Resolved& resolved, const Launch* launch,
                               Role role, WorkSite& site) {
    site.process = process_;
    site.shape = resolved.shape;
    site.is_timed = IsTimed(work);
    site.is_context = role.is_context;
    site.is_graph_node = work.graph_node != 0;
    site.is_in_order = role.is_in_order;
    site.is_placed = role.is_placed;
    site.invoked = resolved.node_invoked != nullptr || launch == nullptr ? resolved.node_invoked
                                                                         : launch->invoked;
    if (launch != nullptr) {
      site.thread = launch->host_thread;
      site.main_thread = launch->main_thread;
      site.launch_name = launch->name;
      site.launch_brick = launch->brick;
      site.launch_stack = launch->stack;
      site.is_graph_launch = launch->is_graph;
      site.operands = launch->operands;
    }
    if (!site.is_placed) return {};
    BrickTree& bricks = walk_.bricks();
    const NodeScope& node = resolved.node;
    const uint32_t outer = site.launch_brick;
    site.kernel = KernelOf(*site.shape, site.invoked.get());
    site.brick = site.is_timed ? bricks.FollowNodePath(outer, node.path) : outer;
    if (node.operands.id != OperandTable::kNone) site.operands = node.operands.id;
    int64_t opens = work.node_opens;
    uint32_t level = node.declarations.level;
    const Declaration* declared = node.declarations.innermost.get();
    for (uint32_t brick = site.brick; opens > 0 && brick != outer && brick != BrickTree::kRoot;
         --opens, --level) {
      site.replayed.push_back(brick);
      if (declared != nullptr && declared->level == level) {
        site.declared.emplace_back(brick, declared->work);
        declared = declared->outer.get();
      }
      brick = bricks.parent(brick);
    }
    return node.operands;
  }

  struct StepRange {
    int64_t start_ns = 0;
    int64_t end_ns = INT64_MIN;
    const HostThread* thread = nullptr;
  };

  Walk& walk_;
  size_t process_;
  JoinOutput& output_;
  const Launch no_launch_ = {};
  const SelectedTime time_;
  const bool takes_all_;
  const bool has_few_stacks_;
  const bool expects_work_;
  bool expects_work_now_ = expects_work_;  // Not during a capture.
  LaunchJoin<Waiting, ProcessWalk> join_{*this};
  StickyMap<int64_t, ThreadState> threads_;
  // By device and stream.
  absl::node_hash_map<std::pair<uint32_t, uint32_t>, int64_t> stream_ends_ns_;
  WorkRow observed_row_{};  // For a walk with no columns.
  Handoffs handoffs_{walk_.bricks(), walk_.unplaced_handoffs()};
  absl::flat_hash_map<int64_t, int> capturing_threads_;  // How many captures each has open.
  absl::flat_hash_map<uint32_t, bool> step_bricks_;
  StepRange step_;  // Of the ranges that are named as steps, the last to end.
  bool marks_captured_calls_ = false;
  int64_t first_correlation_ = INT64_MAX;
  // The latest range with each of the operands, by thread.
  absl::flat_hash_map<std::pair<int64_t, uint32_t>, Selection::Window> operators_;
  absl::flat_hash_map<uint32_t, int64_t> replayed_operators_;
  absl::flat_hash_map<const v1::KernelCode*, uint32_t> variant_ids_;
};

}  // namespace brick::walking

#include "collector/analysis/join/walk.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <array>
#include <memory>

#include "collector/analysis/join/process_walk.h"
#include "collector/analysis/names/declared_work.h"
#include "collector/base/id_map.h"

namespace brick {
namespace {

using walking::CallFlags;
using walking::CallName;
using walking::Declaration;
using walking::Declarations;
using walking::NodeScope;
using walking::ProcessWalk;
using walking::ThreadState;

constexpr size_t kMaxLookedUp = 1 << 17;

Declarations Enter(Declarations outer, const RangeName& range) {
  ++outer.level;
  if (std::optional<DeclaredWork> work = DeclaredWork::Of(range))
    outer.innermost =
        std::make_shared<Declaration>(Declaration{*std::move(work), outer.level, outer.innermost});
  return outer;
}

// What BrickTree makes a brick's name of.
absl::string_view LabelOf(const RangeName& range) {
  return range.label().empty() ? range.text() : range.label();
}

// What the search by name found, or else the code that every module of that name agrees on.
const v1::KernelCode* CodeWithoutModule(const ProcessDetails::CodeByModule* codes) {
  if (codes == nullptr) return nullptr;
  const v1::KernelCode& first = codes->begin()->second;
  const bool agree = std::ranges::all_of(*codes, [&](const auto& other) {
    return other.second.ptx_hash() == first.ptx_hash() &&
           (!first.ptx_hash().empty() || other.second.cubin_hash() == first.cubin_hash());
  });
  return agree || first.module() == 0 ? &first : nullptr;
}

// Resolves one dictionary's ids, each once.
class Resolver final : public EventSink {
 public:
  Resolver(Walk& walk, ProcessWalk& process, const Dictionary& dictionary)
      : walk_(walk), process_(process), dictionary_(dictionary) {}

  [[gnu::noinline]] void On(const Range& range) override {
    if (const OperandTable::Place place = OperandsOf(range.scope);
        place.id != OperandTable::kNone && place.depth == 0)
      process_.OpenOperator(place.id, range);
    const ThreadState& state = process_.ThreadOf(range.thread, dictionary_);
    Handoffs::Thread& thread = *state.handoffs;
    if (thread.last_launch_ns == INT64_MIN && !thread.is_helper &&
        dictionary_.scope(range.scope).parent == 0)
      thread.is_helper = Handoffs::ShowsAHelper(dictionary_.NameOf(range.scope), range.sequence);
    if (!process_.Overlaps(range)) {
      // No brick is made for a range outside the selection, unless a helper's work needs one.
      if (!thread.is_helper) Handoffs::AddRange(thread, range, {PathOf(range.scope), true});
      return;
    }
    const absl::string_view name = NameOf(range.scope);
    if (range.in_graph) return process_.AddRange(range, state, std::nullopt, name, is_context);
    const uint32_t brick = BrickOf(range, thread, range.sequence);
    if (!thread.is_helper) Handoffs::AddRange(thread, range, {brick});
    process_.AddRange(range, state, brick, name, is_context);
    if (is_context) return;
    if (const auto& [level, declared] = DeclarationsOf(range.scope);
        declared != nullptr && declared->level == level) {
      process_.Tell(&Observer::OnDeclared, brick, declared->work, DurationNs(range));
      process_.Write<DeclaredRow>(brick, declared->work, DurationNs(range));
    }
  }

  [[gnu::noinline]] void On(const Mark& mark) override {
    // A mark outside the selection is context: it may show that a gap was a pause, and not idle.
    const bool is_counted = !is_context && process_.Overlaps(mark);
    if (is_counted) process_.Tell(&Observer::OnMark, mark, NameOf(mark.scope));
    process_.Write<MarkRow>(mark, NameOf(mark.scope), !is_counted);
  }
  [[gnu::noinline]] void On(const Note& note) override {
    if (note.type == Note::kSample)
      return process_.Write<SampleRow>(process_.ThreadOf(note.thread, dictionary_).host, note);
    if (is_context || !process_.Overlaps(note)) return;
    const int64_t scope =
        note.attached == Note::kToMark ? dictionary_.scope(note.scope).parent : note.scope;
    const SeenNote seen{note, dictionary_.string(note.name),
                        note.attached != 0 ? NameOf(note.scope) : "", BrickOf(scope)};
    process_.Tell(&Observer::OnNote, seen);
    process_.Write<NoteRow>(seen);
  }
  [[gnu::noinline]] void On(const Sync& sync) override {
    if (!is_context) process_.Tell(&Observer::OnSync, sync);
  }
  [[gnu::noinline]] void On(const MemoryEvent& event) override {
    if (is_context) return;
    const uint32_t brick =
        !event.is_of_a_tensor() ? process_.BrickOfCall(event)
        : event.operation == MemoryEvent::kAllocation
            ? BrickOf(event, *process_.ThreadOf(event.thread, dictionary_).handoffs, 0)
            : BrickTree::kRoot;
    process_.Tell(&Observer::OnMemory, event, brick);
    process_.Write<MemoryRow>(event, brick);
  }

  void OnEach(std::span<const RowSpan> spans) override {
    process_.IsPlain() && !is_context ? AddSpans<true>(spans) : AddSpans<false>(spans);
  }

 private:
  // What follows from a scope. Each is resolved when it is first needed.
  struct ScopeState {
    std::optional<uint32_t> brick;
    std::optional<uint32_t> path;
    std::optional<OperandTable::Place> operands;
    std::optional<Declarations> declarations;
    std::optional<absl::string_view> name;
    // For a helper thread's latest event in the scope: its owner's brick, and the event's own.
    std::optional<std::pair<uint32_t, uint32_t>> followed;
  };

  template <bool kIsPlain>
  [[gnu::noinline]] void AddSpans(std::span<const RowSpan> spans) {
    for (const RowSpan& span : spans)
      span.Visit([this](auto rows)
                     __attribute__((always_inline)) { this->AddAll<kIsPlain>(rows); });
  }

  template <bool kIsPlain, typename Row>
  void AddAll(std::span<const Row> rows) {
    for (const Row& row : rows) On(row);
  }

  template <bool kIsPlain>
  [[gnu::always_inline]] void AddAll(std::span<const Call> calls) {
    for (const Call& call : calls) {
      PrefetchAhead(call);
      if (!kIsPlain || !AddCommonCall(call)) [[unlikely]]
        AddAnyCall(call);
    }
  }

  template <bool kIsPlain>
  [[gnu::noinline]] void AddAll(std::span<const Work> all) {
    for (const Work& work : all) {
      PrefetchAhead(work);
      walking::ShapeState& shape = Cached(
          shapes_, work.shape, [this, &work] { return process_.StateOf(MakeShape(work.shape)); });
      process_.AddWork<kIsPlain>(work, shape, is_context, [this, &work, &shape] {
        return walking::Resolved{shape.shape, NodeScopeOf(work.node_scope),
                                 InvokedOf(work.node_invocation)};
      });
    }
  }

  // Most calls are a kernel launch that has succeeded, on a thread that works for no other, or
  // CUPTI's record that a launch waited for room. AddCall is inlined for each with constant flags,
  // which removes most of its tests. Returns false for any other call.
  [[gnu::always_inline]] bool AddCommonCall(const Call& __restrict call) {
    if (call.result != 0 || call.captured || call.added || !IsTimed(call)) [[unlikely]]
      return false;
    const CallName name = CallNameOf(call.name);
    ThreadState& state = process_.ThreadOf(call.thread, dictionary_);
    if (name.kind == CallKind::kKernelLaunch && !call.nested && !state.handoffs->is_helper) {
      AddCall<true>(call, CallName::Of(name.id, CallKind::kKernelLaunch), {}, state);
    } else if (name.kind == CallKind::kQueueFull && call.is_overhead()) {
      AddCall<true>(call, CallName::Of(name.id, CallKind::kQueueFull),
                    {.is_nested = true, .is_overhead = true}, state);
    } else {
      return false;
    }
    return true;
  }

  [[gnu::noinline]] void AddAnyCall(const Call& call) {
    if (call.captured) return process_.NoteCapturedCall();
    ThreadState& state = process_.ThreadOf(call.thread, dictionary_);
    const CallFlags flags{.is_timed = IsTimed(call),
                          .has_failed = call.result != 0,
                          .is_nested = call.nested,
                          .is_overhead = call.is_overhead(),
                          .is_added = call.added,
                          .is_on_helper = state.handoffs->is_helper};
    AddCall<false>(call, CallNameOf(call.name), flags, state);
  }

  template <bool kIsPlain>
  [[gnu::always_inline]] void AddCall(const Call& call, CallName name, CallFlags flags,
                                      ThreadState& state) {
    const bool in_context = !kIsPlain && is_context;
    if (flags.is_overhead) {
      return process_.HandOn<kIsPlain>(
          {call, name, flags, BrickTree::kRoot, no_invoked_, in_context}, state, dictionary_);
    }
    if (!flags.is_on_helper && !flags.is_nested)
      process_.handoffs().AddCall(*state.handoffs, call, name.is_launch);
    const bool needs_brick = name.starts_work || (name.kind != CallKind::kGraphSetup &&
                                                  !process_.IsCapturing(call.thread));
    const uint32_t brick = !needs_brick ? BrickTree::kRoot
                           : flags.is_on_helper
                               ? BrickOfHelper(*state.handoffs, call.start_ns, call.scope, 0)
                               : BrickOf(call.scope);
    const uint32_t operands =
        name.kind == CallKind::kKernelLaunch ? OperandsOf(call.scope).id : OperandTable::kNone;
    const walking::ResolvedCall resolved{call,      name, flags, brick, InvokedOf(call.invocation),
                                         in_context};
    process_.HandOn<kIsPlain>(resolved, state, dictionary_);
    process_.Join(resolved, state, operands);
  }

  template <typename Value>
  using ById = IdMap<std::optional<Value>>;

  template <typename Value, typename Make>
  static Value& Cached(ById<Value>& values, int64_t id, Make make) {
    std::optional<Value>& value = values[id];
    if (value) [[likely]]
      return *value;
    return Fill(value, make);
  }
  template <typename Value, typename Make>
  [[gnu::noinline]] static Value& Fill(std::optional<Value>& value, Make make) {
    return value.emplace(make());
  }

  const CallName& CallNameOf(int64_t id) {
    return Cached(calls_, id, [this, id] {
      const uint32_t name = walk_.names()->calls.IdOf(dictionary_.string(id));
      return CallName::Of(name, KindOfCall(walk_.call_name(name)));
    });
  }

  NodeScope NodeScopeOf(int64_t scope) {
    return {PathOf(scope), OperandsOf(scope), DeclarationsOf(scope)};
  }

  absl::string_view NameOf(int64_t scope) {
    std::optional<absl::string_view>& name = scopes_[scope].name;
    return name ? *name : name.emplace(dictionary_.string(dictionary_.scope(scope).name));
  }

  const std::shared_ptr<const Invoked>& InvokedOf(int64_t id) {
    return Cached(invoked_, id, [this, id] { return MakeInvoked(id); });
  }

  std::shared_ptr<const Invoked> MakeInvoked(int64_t id) {
    const v1::Invocation* content = id != 0 ? dictionary_.invocation(id) : nullptr;
    if (content == nullptr) return nullptr;
    return std::make_shared<Invoked>(
        Invoked{std::string(dictionary_.string(content->name())), *content, walk_.NewId()});
  }

  std::shared_ptr<const WorkShape> MakeShape(int64_t id) {
    const v1::Shape* shape = dictionary_.shape(id);
    auto resolved = std::make_shared<WorkShape>();
    resolved->id = walk_.NewId();
    resolved->is_lost = shape == nullptr;
    if (shape != nullptr) resolved->shape = *shape;
    const v1::Shape::Type type = resolved->shape.type();
    resolved->is_selected = process_.HasDevice(resolved->shape.device());
    resolved->serial = ~static_cast<uint32_t>(
        absl::Hash<std::tuple<int, int, absl::string_view>>()(
            {type, resolved->shape.direction(), dictionary_.string(resolved->shape.name())}) >>
        33);
    if (type == v1::Shape::TYPE_GRAPH) resolved->kind = Category::kOther;
    if (type == v1::Shape::TYPE_COPY || type == v1::Shape::TYPE_MEMSET ||
        type == v1::Shape::TYPE_GRAPH)
      return resolved;
    const absl::string_view name = shape != nullptr ? dictionary_.string(shape->name()) : kLostName;
    const ProcessDetails::CodeByModule* codes = walk_.CodeOf(process_.position(), name);
    resolved->kernel = walk_.kernels().IdOf(name, CodeWithoutModule(codes));
    resolved->serial = *resolved->kernel;
    resolved->kind = walk_.kernels().kind(*resolved->kernel);
    if (codes != nullptr && codes->size() > 1) resolved->variants = codes;
    return resolved;
  }

  uint32_t BrickOf(int64_t scope) {
    return Resolve(scope, &ScopeState::brick, [this](uint32_t outer, const RangeName& range) {
      return walk_.bricks().ChildOf(outer, LabelOf(range));
    });
  }
  uint32_t PathOf(int64_t scope) {
    return Resolve(scope, &ScopeState::path, [this](uint32_t outer, const RangeName& range) {
      return walk_.bricks().ExtendNodePath(outer, LabelOf(range));
    });
  }
  // A helper's ranges go on from those of the thread that it works for.
  template <typename Row>
  uint32_t BrickOf(const Row& row, Handoffs::Thread& thread, int64_t sequence) {
    if (!thread.is_helper) [[likely]]
      return BrickOf(row.scope);
    return BrickOfHelper(thread, row.start_ns, row.scope, sequence);
  }
  [[gnu::noinline]] uint32_t BrickOfHelper(Handoffs::Thread& thread, int64_t time_ns, int64_t scope,
                                           int64_t sequence) {
    const uint32_t outer = process_.handoffs().BrickAround(thread, time_ns, sequence);
    if (const auto last = scopes_[scope].followed; last && last->first == outer)
      return last->second;
    const uint32_t brick = walk_.bricks().FollowNodePath(outer, PathOf(scope));
    scopes_[scope].followed = {outer, brick};
    return brick;
  }
  OperandTable::Place OperandsOf(int64_t scope) {
    return Resolve(scope, &ScopeState::operands,
                   [this](OperandTable::Place outer, const RangeName& range) {
                     return walk_.operands().Enter(outer, range);
                   });
  }
  const Declarations& DeclarationsOf(int64_t scope) {
    return Resolve(scope, &ScopeState::declarations, Enter);
  }

  // `enter` gives a scope's value from its parent's and its own range. The root's value is the
  // default one. The reference lasts until the next call.
  template <typename Value, typename EnterRange>
  const Value& Resolve(int64_t scope, std::optional<Value> ScopeState::*field, EnterRange enter) {
    const std::optional<Value>& value = scopes_[scope].*field;
    if (value) [[likely]]
      return *value;
    return ResolveNew(scope, field, enter);
  }

  template <typename Value, typename EnterRange>
  [[gnu::noinline]] const Value& ResolveNew(int64_t scope, std::optional<Value> ScopeState::*field,
                                            EnterRange enter) {
    int64_t known = scope;
    for (; known != 0 && !(scopes_[known].*field); known = dictionary_.scope(known).parent)
      unresolved_.push_back(known);
    Value value = (scopes_[known].*field).value_or(Value{});
    for (; !unresolved_.empty(); unresolved_.pop_back()) {
      const int64_t name = dictionary_.scope(unresolved_.back()).name;
      value = enter(
          value, Cached(range_names_, name, [&] { return RangeName(dictionary_.string(name)); }));
      scopes_[unresolved_.back()].*field = value;
    }
    return (scopes_[scope].*field).emplace(std::move(value));
  }

  Walk& walk_;
  ProcessWalk& process_;
  const Dictionary& dictionary_;
  const std::shared_ptr<const Invoked> no_invoked_;
  ById<CallName> calls_;
  ById<RangeName> range_names_;  // By string.
  ById<walking::ShapeState> shapes_;
  ById<std::shared_ptr<const Invoked>> invoked_;
  IdMap<ScopeState> scopes_;
  std::vector<int64_t> unresolved_;
};

}  // namespace

Walk::Walk(const RunReader& run, std::shared_ptr<NameTables> names, Selection selection)
    : run_(run), selection_(std::move(selection)), names_(std::move(names)) {
  for (size_t i = 0; i < run.index().streams.size(); ++i) details_.push_back(run.ReadDetails(i));
}

const ProcessDetails::CodeByModule* Walk::CodeOf(size_t process, absl::string_view kernel) {
  const ProcessDetails::CodeByModule* codes = details_[process].Kernel(kernel);
  if (index().is_growing && looked_up_.size() < kMaxLookedUp)
    looked_up_[{process, std::string(kernel)}] = codes != nullptr ? codes->size() : 0;
  return codes;
}

// A kernel's code must be known before any of its work is read.
void Walk::UpdateDetails() {
  bool has_changed = false;
  for (size_t i = 0; i < process_count(); ++i) {
    has_changed = has_changed || details_[i].parts() < stream(i).details.size();
    run_.UpdateDetails(i, details_[i]);
  }
  if (!has_changed) return;
  for (const auto& [kernel, count] : looked_up_) {
    const ProcessDetails::CodeByModule* codes = details_[kernel.first].Kernel(kernel.second);
    if (codes != nullptr && codes->size() != count) throw Overtaken();
  }
}

void Walk::Visit(const std::vector<Observer*>& observers,
                 const std::vector<ColumnReader*>& readers) {
  for (Observer* observer : observers) observer->OnStart(*this);
  for (ColumnReader* reader : readers) reader->OnStart(*this);
  walking::JoinOutput output(observers, readers);
  std::array<Columns, RunReader::kMostThreads> columns;
  std::vector<std::unique_ptr<ProcessWalk>> processes(process_count());
  const auto make_sink = [&](size_t process, const Dictionary& dictionary) {
    std::unique_ptr<ProcessWalk>& own = processes[process];
    if (own == nullptr) own = std::make_unique<ProcessWalk>(*this, process, output);
    return std::make_unique<Resolver>(*this, *own, dictionary);
  };
  const bool follows = index().is_growing;
  const auto on_end = [&](size_t process) {
    if (const std::unique_ptr<ProcessWalk> own = std::move(processes[process])) own->Finish();
  };
  const auto on_reached = [&](int64_t time_ns) {
    if (follows) UpdateDetails();
    if (Columns* own = output.columns()) own->Add(ReachedRow{time_ns});
  };
  const auto take_slice = [&](Turn& turn, absl::FunctionRef<void()> deliver) {
    output.TakeSlice(turn, columns[turn.thread()], deliver);
  };
  undecodable_ = run_.ReadEvents(make_sink, {on_end, on_reached, take_slice, observers.empty()});
  if (follows) UpdateDetails();
  kernels().DistinguishShortNames();
  for (Observer* observer : observers) observer->OnEnd();
  for (ColumnReader* reader : readers) reader->OnEnd();
}

}  // namespace brick

#include "collector/analysis/walk.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <deque>

#include "collector/analysis/declared_work.h"
#include "collector/analysis/sticky_map.h"
#include "proto/id_map.h"

namespace brick {
namespace {

constexpr size_t kMaxCallNames = 4096;

// A range with declared work, in a chain of those around a graph node.
struct Declaration {
  DeclaredWork work;
  uint32_t level;  // How many ranges deep it is.
  std::shared_ptr<const Declaration> outer;
};

struct Declarations {
  uint32_t level = 0;
  std::shared_ptr<const Declaration> innermost = {};
};

struct DeclarationTable {
  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): Resolve takes a member.
  Declarations Enter(Declarations outer, absl::string_view range_name) {
    ++outer.level;
    if (std::optional<DeclaredWork> work = DeclaredWork::Of(range_name))
      outer.innermost = std::make_shared<Declaration>(
          Declaration{*std::move(work), outer.level, outer.innermost});
    return outer;
  }
};

// What follows from a graph node's scope.
struct NodeScope {
  uint32_t path = BrickTree::kRoot;
  OperandTable::Place operands = {};
  Declarations declarations = {};
};

// GPU work on its way to its brick.
struct Unplaced {
  const Work& work;
  const WorkShape& shape;
  const NodeScope& node;
  const Invoked* node_invoked;
  bool is_context;
};

// The same, while it waits for its launch. It may outlive its dictionary.
struct Waiting {
  Work work;
  std::shared_ptr<const WorkShape> shape;
  NodeScope node;
  std::shared_ptr<const Invoked> node_invoked;
  bool is_context = false;
};

// The observers of one kind of frequent event.
class Audience {
 public:
  Audience(std::vector<Observer*> observers, bool Observer::*ignores)
      : observers_(std::move(observers)), ignores_(ignores) {}

  // Context goes only to those that want it.
  template <typename Teller>
  void Tell(bool is_context, Teller tell) {
    for (Observer* observer : observers_) {
      if (!is_context || observer->wants_context()) tell(*observer);
    }
    if (is_sifted_ || is_context) return;
    std::erase_if(observers_, std::mem_fn(ignores_));
    is_sifted_ = true;
  }

 private:
  std::vector<Observer*> observers_;
  bool Observer::*ignores_;
  bool is_sifted_ = false;
};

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

// Joins one process's calls and work.
class ProcessWalk {
 public:
  ProcessWalk(Walk& walk, size_t process, const std::vector<Observer*>& observers)
      : walk_(walk),
        process_(process),
        observers_(observers),
        takes_all_(walk.selection().starts.empty() && walk.selection().launches.empty()),
        expects_work_(!walk.stream(process).awaits_work &&
                      !walk.stream(process).process.some_devices_only()) {}

  template <typename Method, typename... Arguments>
  void TellAll(Method method, const Arguments&... arguments) {
    for (Observer* observer : observers_) (observer->*method)(process_, arguments...);
  }

  // Of the event at hand.
  template <typename Method, typename... Arguments>
  void Tell(Method method, const Arguments&... arguments) {
    for (Observer* observer : observers_) {
      if (!walk_.in_context() || observer->wants_context())
        (observer->*method)(process_, arguments...);
    }
  }

  template <typename Row>
  bool Overlaps(const Row& row) const {
    const auto overlaps = [&](const std::vector<Selection::Window>& windows) {
      return windows.empty() || (row.start_ns < windows[process_].end_ns &&
                                 (row.end_ns > windows[process_].start_ns ||
                                  row.start_ns == windows[process_].start_ns));
    };
    return takes_all_ ||
           (overlaps(walk_.selection().starts) && overlaps(walk_.selection().launches));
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

  void AddRange(const Range& range, std::optional<uint32_t> brick) {
    ranges_.Tell(walk_.in_context(), [&](Observer& o) { o.OnRange(process_, range, brick); });
  }

  void AddCall(const SeenCall& seen, const std::shared_ptr<const Invoked>& invoked,
               uint32_t operands) {
    const Call& call = seen.call;
    if (Overlaps(call))
      calls_.Tell(walk_.in_context(), [&](Observer& o) { o.OnCall(process_, seen); });
    int64_t& outer_correlation = outer_calls_[call.thread];
    if (call.nested == 0) {
      outer_correlation = call.correlation;
      FollowCapture(call, seen.kind);
    }
    if (call.correlation == 0) return;
    first_correlation_ = std::min(first_correlation_, call.correlation);
    if (call.nested != 0 && call.correlation == outer_correlation) return;

    const bool is_graph = seen.kind == CallKind::kGraphLaunch;
    const bool is_launch = is_graph || seen.kind == CallKind::kKernelLaunch;
    Launch& launch = join_.MakeRoom(call.correlation);
    launch.correlation = call.correlation;
    launch.outer_correlation = call.nested != 0 && is_launch ? outer_correlation : 0;
    launch.start_ns = call.start_ns;
    launch.end_ns = call.end_ns;
    launch.thread = call.thread;
    launch.stack = call.stack;
    launch.invoked = invoked;
    launch.name = seen.name_id;
    launch.brick = seen.brick;
    launch.operands = operands;
    launch.operator_ns = operands != OperandTable::kNone ? OperatorStartNs(operands, call) : 0;
    launch.starts_work = is_launch || StartsWork(seen.kind);
    launch.is_graph = is_graph;
    // Not every trace says which launches were captured.
    launch.expects_work = is_launch && expects_work_ && call.result == 0 && call.nested == 0 &&
                          !walk_.in_context() &&
                          (marks_captured_calls_ || capturing_threads_.empty());
    launch.matched = false;
    join_.Added(launch);
  }

  void AddWork(const Work& work, const std::shared_ptr<const WorkShape>& shape,
               const NodeScope& node, const std::shared_ptr<const Invoked>& node_invoked) {
    Launch* launch = join_.Find(work.correlation);
    if (launch == nullptr) launch = join_.Find(work.driver_correlation);
    // It goes with its launch, which a flight recorder has deleted.
    if (launch == nullptr && walk_.index().is_trimmed && work.correlation < first_correlation_)
      return;
    const Unplaced unplaced{work, *shape, node, node_invoked.get(), walk_.in_context()};
    if (IsSelected(unplaced, launch)) {
      work_.Tell(unplaced.is_context,
                 [&](Observer& o) { o.OnWork(process_, work, *shape, launch); });
    }
    if (launch == nullptr) {
      return join_.Await({work, shape, node, node_invoked, unplaced.is_context}, work.correlation,
                         work.driver_correlation);
    }
    join_.NoteMatch(*launch);
    Place(unplaced, launch);
  }

  // These two are for the join.
  void Place(const Waiting& waiting, const Launch* launch) {
    Place(Unplaced{waiting.work, *waiting.shape, waiting.node, waiting.node_invoked.get(),
                   waiting.is_context},
          launch);
  }
  void NoteUnanswered(const Launch& launch) {
    if (Overlaps(launch)) TellAll(&Observer::OnUnanswered, launch);
  }

  // Its time is within its call, so that has been seen.
  void AddMemory(const MemoryEvent& event) {
    const Launch* call = join_.Find(event.correlation);
    TellAll(&Observer::OnMemory, event, call != nullptr ? call->brick : BrickTree::kRoot);
  }

  void NoteCapturedCall() { marks_captured_calls_ = true; }
  void Finish() { join_.Finish(); }
  const ProcessDetails& details() const { return walk_.details(process_); }

 private:
  bool IsSelected(const Unplaced& unplaced, const Launch* launch) const {
    const auto holds = [&](const std::vector<Selection::Window>& windows, int64_t time_ns) {
      return windows[process_].start_ns <= time_ns && time_ns < windows[process_].end_ns;
    };
    if (takes_all_) return unplaced.shape.is_selected;
    const Selection& selection = walk_.selection();
    return unplaced.shape.is_selected &&
           (selection.starts.empty() || holds(selection.starts, unplaced.work.start_ns)) &&
           (selection.launches.empty() ||
            (launch != nullptr && holds(selection.launches, launch->start_ns)));
  }

  // A range that starts together with its call may come after it.
  int64_t OperatorStartNs(uint32_t operands, const Call& call) const {
    const auto open = operators_.find({call.thread, operands});
    return open != operators_.end() && call.start_ns <= open->second.end_ns ? open->second.start_ns
                                                                            : call.start_ns;
  }

  // Negative, unlike a time.
  int64_t ReplayedOperatorCall(const Unplaced& unplaced) {
    int64_t& call = replayed_operators_[unplaced.node.operands.id];
    if (unplaced.work.node_opens > unplaced.node.operands.depth) --call;
    return call;
  }

  void FollowCapture(const Call& call, CallKind kind) {
    if (kind == CallKind::kBeginCapture && call.result == 0) capturing_threads_.insert(call.thread);
    // If not, another thread began it.
    if (kind == CallKind::kEndCapture && capturing_threads_.erase(call.thread) == 0)
      capturing_threads_.clear();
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

  void Place(const Unplaced& unplaced, const Launch* launch) {
    if (unplaced.is_context || !IsSelected(unplaced, launch)) return;
    const Work& work = unplaced.work;
    BrickTree& bricks = walk_.bricks();
    const uint32_t outer = launch != nullptr ? launch->brick : BrickTree::kRoot;
    const Invoked* invoked = unplaced.node_invoked != nullptr ? unplaced.node_invoked
                             : launch != nullptr              ? launch->invoked.get()
                                                              : nullptr;
    const bool has_node_operands = unplaced.node.operands.id != OperandTable::kNone;
    const PlacedWork placed{
        .work = work,
        .shape = unplaced.shape,
        .launch = launch,
        .kernel = KernelOf(unplaced.shape, invoked),
        .brick = IsTimed(work) ? bricks.FollowNodePath(outer, unplaced.node.path) : outer,
        .stack = work.node_stack != 0 || launch == nullptr ? work.node_stack : launch->stack,
        .invoked = invoked,
        .operands =
            has_node_operands || launch == nullptr ? unplaced.node.operands.id : launch->operands,
        .operator_call = has_node_operands   ? ReplayedOperatorCall(unplaced)
                         : launch != nullptr ? launch->operator_ns
                                             : 0};
    int64_t opens = work.node_opens;
    uint32_t level = unplaced.node.declarations.level;
    const Declaration* declared = unplaced.node.declarations.innermost.get();
    for (uint32_t brick = placed.brick; opens > 0 && brick != outer && brick != BrickTree::kRoot;
         --opens, --level) {
      TellAll(&Observer::OnReplayed, brick, placed);
      if (declared != nullptr && declared->level == level) {
        TellAll(&Observer::OnDeclared, brick, declared->work, int64_t{0});
        declared = declared->outer.get();
      }
      brick = bricks.parent(brick);
    }
    placed_.Tell(false, [&](Observer& o) { o.OnPlaced(process_, placed); });
  }

  Walk& walk_;
  size_t process_;
  const std::vector<Observer*>& observers_;
  Audience ranges_{observers_, &Observer::ignores_ranges};
  Audience calls_{observers_, &Observer::ignores_calls};
  Audience work_{observers_, &Observer::ignores_work};
  Audience placed_{observers_, &Observer::ignores_placed};
  const bool takes_all_;
  const bool expects_work_;
  LaunchJoin<Waiting, ProcessWalk> join_{*this};
  StickyMap<int64_t, int64_t> outer_calls_;  // Each thread's last, by correlation.
  absl::flat_hash_set<int64_t> capturing_threads_;
  bool marks_captured_calls_ = false;
  int64_t first_correlation_ = INT64_MAX;
  // The latest range with each of the operands, by thread.
  absl::flat_hash_map<std::pair<int64_t, uint32_t>, Selection::Window> operators_;
  absl::flat_hash_map<uint32_t, int64_t> replayed_operators_;
  absl::flat_hash_map<const v1::KernelCode*, uint32_t> variant_ids_;
};

// Resolves one dictionary's ids, each once.
class Resolver final : public EventSink {
 public:
  Resolver(Walk& walk, ProcessWalk& process, const Dictionary& dictionary)
      : walk_(walk), process_(process), dictionary_(dictionary) {}

  void On(const Range& range) override {
    walk_.set_in_context(is_context);
    if (const OperandTable::Place place = OperandsOf(range.scope);
        place.id != OperandTable::kNone && place.depth == 0)
      process_.OpenOperator(place.id, range);
    if (!process_.Overlaps(range)) return;
    process_.AddRange(range,
                      range.in_graph == 0 ? std::optional(BrickOf(range.scope)) : std::nullopt);
    if (range.in_graph != 0 || is_context) return;
    if (const auto& [level, declared] = DeclarationsOf(range.scope);
        declared != nullptr && declared->level == level)
      process_.TellAll(&Observer::OnDeclared, BrickOf(range.scope), declared->work,
                       DurationNs(range));
  }

  void On(const Mark& mark) override {
    walk_.set_in_context(is_context);
    if (process_.Overlaps(mark)) process_.Tell(&Observer::OnMark, mark, NameOf(mark.scope));
  }
  void On(const Note& note) override {
    if (is_context || !process_.Overlaps(note)) return;
    const int64_t scope =
        note.attached == Note::kToMark ? dictionary_.scope(note.scope).parent : note.scope;
    process_.TellAll(&Observer::OnNote,
                     SeenNote{note, dictionary_.string(note.name),
                              note.attached != 0 ? NameOf(note.scope) : "", BrickOf(scope)});
  }
  void On(const Sync& sync) override {
    if (!is_context) process_.TellAll(&Observer::OnSync, sync);
  }
  void On(const MemoryEvent& event) override {
    if (!is_context) process_.AddMemory(event);
  }

  void On(const Call& call) override {
    walk_.set_in_context(is_context);
    if (call.captured != 0) return process_.NoteCapturedCall();
    const auto [name, name_id, kind] = CallNameOf(call.name);
    const bool needs_brick =
        kind != CallKind::kGraphSetup && (StartsWork(kind) || !process_.IsCapturing(call.thread));
    const std::shared_ptr<const Invoked>& invoked = InvokedOf(call.invocation);
    const SeenCall seen{call,
                        name,
                        name_id,
                        kind,
                        needs_brick ? BrickOf(call.scope) : BrickTree::kRoot,
                        invoked.get(),
                        dictionary_};
    process_.AddCall(
        seen, invoked,
        kind == CallKind::kKernelLaunch ? OperandsOf(call.scope).id : OperandTable::kNone);
  }

  void On(const Work& work) override {
    walk_.set_in_context(is_context);
    process_.AddWork(work, ShapeOf(work.shape), NodeScopeOf(work.node_scope),
                     InvokedOf(work.node_invocation));
  }

 private:
  struct CallName {
    absl::string_view text;
    uint32_t id;
    CallKind kind;
  };

  template <typename Value>
  using ById = IdMap<std::optional<Value>>;

  template <typename Value, typename Make>
  static const Value& Cached(ById<Value>& values, int64_t id, Make make) {
    std::optional<Value>& value = values[id];
    if (!value) [[unlikely]]
      value = make();
    return *value;
  }

  const CallName& CallNameOf(int64_t id) {
    return Cached(calls_, id, [&] {
      const uint32_t name = walk_.CallNameId(dictionary_.string(id));
      return CallName{walk_.call_name(name), name, KindOfCall(walk_.call_name(name))};
    });
  }

  const NodeScope& NodeScopeOf(int64_t scope) {
    return Cached(node_scopes_, scope, [&] {
      return NodeScope{Resolve(scope, node_paths_, walk_.bricks(), &BrickTree::ExtendNodePath),
                       OperandsOf(scope), DeclarationsOf(scope)};
    });
  }

  absl::string_view NameOf(int64_t scope) const {
    return dictionary_.string(dictionary_.scope(scope).name);
  }

  const std::shared_ptr<const Invoked>& InvokedOf(int64_t id) {
    return Cached(invoked_, id, [&] { return MakeInvoked(id); });
  }

  [[gnu::noinline]] std::shared_ptr<const Invoked> MakeInvoked(int64_t id) {
    const v1::Invocation* content = id != 0 ? dictionary_.invocation(id) : nullptr;
    if (content == nullptr) return nullptr;
    return std::make_shared<Invoked>(
        Invoked{std::string(dictionary_.string(content->name())), *content, walk_.NewId()});
  }

  const std::shared_ptr<const WorkShape>& ShapeOf(int64_t id) {
    return Cached(shapes_, id, [&] { return MakeShape(id); });
  }

  [[gnu::noinline]] std::shared_ptr<const WorkShape> MakeShape(int64_t id) {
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
    const ProcessDetails::CodeByModule* codes = process_.details().Kernel(name);
    resolved->kernel = walk_.kernels().IdOf(name, CodeWithoutModule(codes));
    resolved->serial = *resolved->kernel;
    resolved->kind = walk_.kernels().kind(*resolved->kernel);
    if (codes != nullptr && codes->size() > 1) resolved->variants = codes;
    return resolved;
  }

  uint32_t BrickOf(int64_t scope) {
    return Resolve(scope, bricks_, walk_.bricks(), &BrickTree::ChildOf);
  }
  OperandTable::Place OperandsOf(int64_t scope) {
    return Resolve(scope, operands_, walk_.operands(), &OperandTable::Enter);
  }
  const Declarations& DeclarationsOf(int64_t scope) {
    DeclarationTable table;
    return Resolve(scope, declarations_, table, &DeclarationTable::Enter);
  }

  // The root's value is the default one. The reference lasts until the next call.
  template <typename Value, typename Table>
  const Value& Resolve(int64_t scope, ById<Value>& values, Table& table,
                       Value (Table::*extend)(Value, absl::string_view)) {
    const std::optional<Value>& value = values[scope];
    return value ? *value : ResolveNew(scope, values, table, extend);
  }

  template <typename Value, typename Table>
  [[gnu::noinline]] const Value& ResolveNew(int64_t scope, ById<Value>& values, Table& table,
                                            Value (Table::*extend)(Value, absl::string_view)) {
    int64_t known = scope;
    for (; known != 0 && !values[known]; known = dictionary_.scope(known).parent)
      unresolved_.push_back(known);
    Value value = values[known].value_or(Value{});
    for (; !unresolved_.empty(); unresolved_.pop_back()) {
      const int64_t name = dictionary_.scope(unresolved_.back()).name;
      values[unresolved_.back()] = value = (table.*extend)(value, dictionary_.string(name));
    }
    return values[scope].emplace(std::move(value));
  }

  Walk& walk_;
  ProcessWalk& process_;
  const Dictionary& dictionary_;
  ById<CallName> calls_;
  ById<std::shared_ptr<const WorkShape>> shapes_;
  ById<std::shared_ptr<const Invoked>> invoked_;
  ById<uint32_t> bricks_;
  ById<uint32_t> node_paths_;
  ById<NodeScope> node_scopes_;
  ById<OperandTable::Place> operands_;
  ById<Declarations> declarations_;
  std::vector<int64_t> unresolved_;
};

}  // namespace

uint32_t Walk::CallNameId(absl::string_view name) {
  if (call_names_.size() >= kMaxCallNames && !call_name_ids_.contains(name)) name = "(more calls)";
  if (const auto known = call_name_ids_.find(name); known != call_name_ids_.end())
    return known->second;
  const auto id = static_cast<uint32_t>(call_names_.size());
  return call_name_ids_[call_names_.emplace_back(name)] = id;
}

Walk::Walk(const RunReader& run, const UserRules& rules, Selection selection)
    : run_(run), selection_(std::move(selection)), kernels_(rules), bricks_(rules) {
  for (size_t i = 0; i < run.index().streams.size(); ++i) details_.push_back(run.ReadDetails(i));
}

size_t Walk::Visit(const std::vector<Observer*>& observers) {
  std::deque<ProcessWalk> processes;
  for (size_t i = 0; i < process_count(); ++i) processes.emplace_back(*this, i, observers);
  const size_t undecodable = run_.ReadEvents([&](size_t process, const Dictionary& dictionary) {
    return std::make_unique<Resolver>(*this, processes[process], dictionary);
  });
  for (ProcessWalk& process : processes) process.Finish();
  return undecodable;
}

}  // namespace brick

#include "collector/service/relay/translator.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "collector/analysis/names/framework_names.h"
#include "collector/trace/model/own_marks.h"
#include "collector/trace/model/problems.h"

namespace brick::relay {
namespace {

using ring::Type;

// Half of them are kept for those that cost events.
constexpr int kMaxProblems = 32;
// The driver reuses the handles of destroyed events, so few programs get this far.
constexpr size_t kMaxEvents = 1 << 18;

absl::string_view ToAbsl(std::string_view text) { return {text.data(), text.size()}; }

OpenRanges::Entry ToEntry(std::string_view text, int64_t start_ns, uint64_t id = 0) {
  const size_t domain_size = std::min(text.find('\0'), text.size());
  return {.name = std::string(text.substr(std::min(domain_size + 1, text.size()))),
          .domain = std::string(text.substr(0, domain_size)),
          .start_ns = start_ns,
          .id = id};
}

}  // namespace

void Translator::Read(const ring::Piece& piece) {
  RangeTracker::Thread* thread = nullptr;
  Carried& carried = carried_[piece.writer];
  bool has_ended = false;
  clock_.Check();
  const bool whole = piece.ForEachRecord([&](ring::Record record) {
    if (record.continues || record.type == Type::kPart) {
      if (!record.continues) carried.text.clear();
      record.text = carried.text.append(record.text);
    }
    if (dictionary_number_ != builder_.dictionary().number()) {
      dictionary_number_ = builder_.dictionary().number();
      shape_ids_.clear();
      std::ranges::fill(kernel_shape_ids_, 0);
      api_name_ids_.fill(0);
    }
    if (piece.lane != ring::Lane::kThread) {
      ReadOtherRecord(record);
    } else {
      if (thread == nullptr) thread = &ranges_.Get(piece.writer, piece.thread);
      ReadThreadRecord(record, *thread, carried);
      has_ended = record.type == Type::kThreadEnd;
      if (record.type == Type::kThreadEnd || record.type == Type::kEnd) thread = nullptr;
    }
    relayed_.Add(record.type);
    builder_.CutIfFull();
  });
  if (stacks_.is_full())
    AddProblem(v1::Process::LOSS_DETAILS,
               "it has too many distinct stacks, and later ones are not kept");
  if (has_ended) carried_.erase(piece.writer);
  if (!whole)
    AddProblem(v1::Process::LOSS_EVENTS,
               "the process overwrote brick's buffer, and some events are lost");
}

void Translator::SetPaused(bool paused, int64_t time_ns) {
  if (!paused && !builder_.process().always_paused()) {
    // Just after it, or it would be left out with the pause.
    builder_.events().marks.push_back(
        {.start_ns = WrappingAdd(time_ns, 1),
         .end_ns = WrappingAdd(time_ns, 1),
         .thread = builder_.process().pid(),
         .scope = builder_.dictionary().ScopeId(0, kResumedMark, "")});
  }
  builder_.mutable_process().set_always_paused(time_ns == 0);
  builder_.mutable_process().set_has_paused(true);
  pauses_.Set(paused, time_ns);
}

void Translator::AddPause(const ring::Pause& pause) {
  v1::Progress& progress = builder_.progress();
  if (const int64_t since_ns = progress.handed_over_since_ns(); pause.is_aside && since_ns == 0) {
    progress.set_handovers(progress.handovers() + 1);
    progress.set_handed_over_since_ns(pause.time_ns);
  } else if (!pause.is_aside && since_ns != 0) {
    progress.set_handed_over_ns(
        WrappingAdd(progress.handed_over_ns(), WrappingSub(pause.time_ns, since_ns)));
    progress.clear_handed_over_since_ns();
  }
  if (pause.paused != pauses_.is_paused()) SetPaused(pause.paused, pause.time_ns);
}

void Translator::BeforeCut(EventTables& events) {
  if (duty_) duty_->Filter(events);
  pauses_.Filter(events);
  memory_.Update(events.memory, builder_.progress());
}

void Translator::ReadThreadRecord(const ring::Record& record, RangeTracker::Thread& thread,
                                  Carried& carried) {
  LibraryShapes::Thread& library = carried.library_calls;
  switch (record.type) {
    case Type::kCall: {
      const auto call = BodyOf<ring::Call>(record);
      if (call.api >= ring::kApis.size()) return;
      int32_t result = 0;
      if (record.text.size() == sizeof(result))
        std::memcpy(&result, record.text.data(), sizeof(result));
      const bool is_awaited = AddCall(call, result, thread, carried);
      if (!library.is_idle()) library_shapes_.AfterCall(call, is_awaited, library, thread.ranges());
      return;
    }
    case Type::kOrigin:
      return AddOrigin(BodyOf<ring::Origin>(record), record.text, carried);
    case Type::kStack:
      return stacks_.AddStack(BodyOf<ring::Stack>(record), record.text);
    case Type::kFailure:
      return AddFailure(BodyOf<ring::Failure>(record), record.text, thread);
    case Type::kNcclPayload:
      places_.Follow(thread.id(), builder_.process().pid());
      return library_shapes_.AddPayload(BodyOf<ring::NcclPayload>(record), library,
                                        thread.ranges());
    case Type::kGemmLog: {
      const int64_t time_ns = BodyOf<ring::GemmLog>(record).time_ns;
      return library_shapes_.AddGemmLog(time_ns, record.text, library, thread.RangesAt(time_ns));
    }
    case Type::kPush: {
      OpenRanges::Entry entry = ToEntry(record.text, BodyOf<ring::Push>(record).time_ns);
      if (!library.is_idle()) LibraryShapes::BeforePush(entry, library, thread.ranges());
      worker_.AddRange(entry.name);
      if (duty_) duty_->OnRange(entry.name, thread.ranges().size(), entry.start_ns);
      graphs_.captures().NotePush(thread.id(), entry);
      return thread.Push(std::move(entry));
    }
    case Type::kPop:
      LibraryShapes::CloseOwnRange(BodyOf<ring::Pop>(record).time_ns, library, thread.ranges());
      graphs_.captures().NotePop(thread.id(), BodyOf<ring::Pop>(record).time_ns);
      return thread.Pop(BodyOf<ring::Pop>(record).index, BodyOf<ring::Pop>(record).time_ns);
    case Type::kUnwind:
      return thread.Unwind(BodyOf<ring::Unwind>(record).keep);
    case Type::kStart: {
      const auto start = BodyOf<ring::Start>(record);
      OpenRanges::Entry entry = ToEntry(record.text, start.time_ns, start.id);
      if (duty_) duty_->OnRange(entry.name, 0, entry.start_ns);
      return ranges_.Start(thread, std::move(entry));
    }
    case Type::kMark: {
      const OpenRanges::Entry& mark = carried.notes.last_mark =
          ToEntry(record.text, BodyOf<ring::Mark>(record).time_ns);
      if (duty_ && absl::StartsWith(mark.name, kRootModuleStepPrefix))
        duty_->OnRange(mark.name, 0, mark.start_ns);
      const EntryId scope =
          builder_.dictionary().ScopeId(thread.ScopeAt(mark.start_ns), mark.name, mark.domain);
      return builder_.events().marks.push_back({mark.start_ns, mark.start_ns, thread.id(), scope});
    }
    case Type::kDeclaredWork:
      if (thread.ranges().size() > 0) thread.ranges().ExtendInnermostName(std::string(record.text));
      return;
    case Type::kNote:
      return notes_.AddNote(BodyOf<ring::Note>(record), record.text, carried.notes, thread);
    case Type::kTensor:
      return notes_.AddTensor(BodyOf<ring::Tensor>(record), record.text, carried.notes, thread);
    case Type::kTensorPart:
      return notes_.AddPart(BodyOf<ring::TensorPart>(record), record.text, carried.notes, thread);
    case Type::kGraphEvent:
      return AddGraphEvent(BodyOf<ring::GraphEvent>(record), thread, carried);
    case Type::kTensorChange: {
      const auto change = BodyOf<ring::TensorChange>(record);
      return tensors_.Add(change, stacks_.IdOf(change.stack), thread.RangesAt(change.time_ns));
    }
    case Type::kThreadEnd:
      return ranges_.Exit(thread, BodyOf<ring::ThreadEnd>(record).time_ns);
    default:
      return ReadOtherRecord(record);
  }
}

void Translator::ReadOtherRecord(const ring::Record& record) {
  switch (record.type) {
    case Type::kKernel:
      return AddKernel(BodyOf<ring::Kernel>(record));
    case Type::kKernelShape:
      return AddKernelShape(BodyOf<ring::KernelShape>(record));
    case Type::kWork:
      return AddWork(BodyOf<ring::Work>(record));
    case Type::kSync:
      return AddSync(BodyOf<ring::Sync>(record));
    case Type::kMemory:
      return AddMemory(BodyOf<ring::Memory>(record));
    case Type::kPause:
      return AddPause(BodyOf<ring::Pause>(record));
    case Type::kDefects:
      return AddDefects(BodyOf<ring::Defects>(record));
    case Type::kOverhead:
      return AddOverhead(BodyOf<ring::Overhead>(record), record.text);
    case Type::kKernelName:
      return AddKernelName(BodyOf<ring::KernelName>(record), record.text);
    case Type::kEnd:
      return ranges_.End(BodyOf<ring::End>(record).id, BodyOf<ring::End>(record).time_ns);
    case Type::kThreadName: {
      const auto name = BodyOf<ring::ThreadName>(record);
      if (name.is_from_system && builder_.dictionary().HasThreadName(name.thread)) return;
      return builder_.dictionary().NameThread(name.thread, ToAbsl(record.text));
    }
    case Type::kDevice:
      return AddDevice(BodyOf<ring::Device>(record), record.text);
    case Type::kCupti:
      is_never_flushed_ = BodyOf<ring::Cupti>(record).is_never_flushed;
      builder_.mutable_process().set_cupti_version(BodyOf<ring::Cupti>(record).version);
      builder_.mutable_process().set_some_devices_only(
          BodyOf<ring::Cupti>(record).some_devices_only);
      return builder_.mutable_process().set_cupti_path(std::string(record.text));
    case Type::kProblem:
      return AddProblem(BodyOf<ring::Problem>(record).costs_events != 0 ? v1::Process::LOSS_EVENTS
                                                                        : v1::Process::LOSS_DETAILS,
                        record.text);
    case Type::kObject:
      return stacks_.AddObject(BodyOf<ring::Object>(record), record.text);
    case Type::kPythonFrame:
      return stacks_.AddPythonFrame(BodyOf<ring::PythonFrame>(record), record.text);
    case Type::kSample:
      return AddSample(BodyOf<ring::Sample>(record), record.text);
    case Type::kFunction:
      return origins_.AddFunction(BodyOf<ring::Function>(record), record.text);
    case Type::kImage:
      return worker_.AddImage(BodyOf<ring::Image>(record), std::string(record.text));
    case Type::kUnload:
      return worker_.Unload(BodyOf<ring::Unload>(record).module);
    default:
      return;
  }
}

void Translator::AddOrigin(const ring::Origin& origin, std::string_view arguments,
                           Carried& carried) {
  const bool is_new_call =
      std::exchange(carried.correlation, origin.correlation) != origin.correlation;
  Origin& passing = carried.origins[ring::Origin::kPassing];
  if (is_new_call || origin.stack != 0) passing.stack = stacks_.IdOf(origin.stack);
  if (is_new_call || origin.function != 0)
    passing.invocation = origins_.InvocationOf(origin, arguments);
  if (origin.number <= ring::Origin::kPassing) return;
  carried.origins.resize(std::max<size_t>(carried.origins.size(), origin.number + 1));
  carried.origins[origin.number] = carried.origins[ring::Origin::kPassing];
}

void Translator::AddSample(const ring::Sample& sample, std::string_view text) {
  static_assert(static_cast<int>(ring::HostState::kNoCore) == static_cast<int>(HostState::kNoCore));
  builder_.events().notes.push_back({.start_ns = sample.time_ns,
                                     .end_ns = sample.time_ns,
                                     .thread = sample.thread,
                                     .type = Note::kSample,
                                     .value = sample.period_us,
                                     .stack = stacks_.IdOf(sample, text),
                                     .state = static_cast<int64_t>(sample.state),
                                     .content = {}});
  places_.NoteSample(builder_.events().notes.back());
}

void Translator::AddGraphEvent(const ring::GraphEvent& event, RangeTracker::Thread& thread,
                               const Carried& carried) {
  const bool has_origin =
      event.kind == ring::GraphEvent::Kind::kParameters && carried.correlation == event.correlation;
  const int64_t correlation = correlations_.Unwrap(event.correlation);
  graphs_.Add({event, correlation, stacks_.IdOf(event.stack),
               carried.origins[has_origin ? ring::Origin::kPassing : 0].invocation},
              correlations_.last(), thread.RangesAt(event.time_ns));
}

void Translator::AddFailure(const ring::Failure& failure, std::string_view name,
                            RangeTracker::Thread& thread) {
  // CUPTI's names may end in a version.
  static const auto& version = *new RE2(R"((_v\d+|_pt[sd][sz])+$)");
  std::string call(name);
  RE2::Replace(&call, version, "");
  const EntryId scope = thread.ScopeAt(failure.time_ns);
  builder_.events().calls.push_back(
      {.start_ns = failure.time_ns,
       .end_ns = failure.time_ns,
       .thread = thread.id(),
       .scope = scope,
       .name = builder_.dictionary().StringId(call),
       .result = failure.result,
       .added = failure.added,
       .invocation = IdOf(origins_.InvocationOf({.function = failure.function}, {})),
       .stack = stacks_.IdOf(failure.stack)});
}

bool Translator::AddCall(const ring::Call& call, int32_t result, RangeTracker::Thread& thread,
                         const Carried& carried) {
  EntryId& name = api_name_ids_[call.api];
  if (name == 0) name = builder_.dictionary().StringId(ToAbsl(ring::kApis[call.api].name));
  const EntryId scope = thread.ScopeAt(call.start_ns);
  const Origin& origin = carried.origins[call.origin < carried.origins.size() ? call.origin : 0];
  const bool is_nested = (call.flags & ring::Call::kNested) != 0;
  const bool is_captured = (call.flags & ring::Call::kCaptured) != 0;
  builder_.events().calls.push_back({.start_ns = call.start_ns,
                                     .end_ns = std::max(call.start_ns, call.end_ns),
                                     .thread = thread.id(),
                                     .scope = scope,
                                     .name = name,
                                     .correlation = correlations_.Unwrap(call.correlation),
                                     .result = result,
                                     .nested = is_nested,
                                     .captured = is_captured,
                                     .invocation = IdOf(origin.invocation),
                                     .stack = origin.stack});
  const ring::Api& api = ring::kApis[call.api];
  pauses_.NoteCall(builder_.events().calls.back(), ring::IsOffInAPause(api.effect));
  if (duty_) duty_->OnCall(api);
  if (api.effect == ring::Effect::kEndsContext && api.name.ends_with("Reset") && result == 0) {
    memory_.NoteReset(call.start_ns);
  }
  if (api.effect == ring::Effect::kBeginsCapture && result == 0 && !is_nested)
    graphs_.captures().Begin(thread.id(), call.start_ns);
  if (api.effect == ring::Effect::kEndsCapture && !is_nested) graphs_.captures().End(thread.id());
  // With several GPUs, a call does not say which it has waited for.
  if (result == 0 && used_devices_.size() <= 1 && ring::WaitsForTheDevice(api))
    library_shapes_.communicators().NoteFinishedBefore(call.start_ns);
  if (api.effect != ring::Effect::kLaunches) return false;
  const bool is_graph = ring::IsAReplay(api);
  if (is_graph) {
    last_graph_launch_ns_ = call.start_ns;
    JudgeGraphLaunches();
  }
  if (result != 0 || is_nested || is_captured || builder_.process().some_devices_only() ||
      (duty_ && duty_->is_resting()))
    return false;
  unanswered_.NoteLaunch(builder_.events().calls.back().correlation, call.start_ns, is_graph);
  builder_.progress().set_last_launch_ns(
      std::max(builder_.progress().last_launch_ns(), call.start_ns));
  return true;
}

bool Translator::NoteOverdue() {
  v1::Progress& progress = builder_.progress();
  const int64_t now_ns = progress.realtime_ns();
  Communicators& communicators = library_shapes_.communicators();
  const bool has_losses = unanswered_.Count(now_ns, /*has_ended=*/false, progress);
  const int64_t excused_ns =
      progress.paused() || progress.handed_over_since_ns() != 0 || is_never_flushed_ ? INT64_MIN
      : duty_ && duty_->is_resting() ? duty_->rest_start_ns()
                                     : INT64_MAX;
  unanswered_.ExcuseSince(excused_ns);
  communicators.ExcuseSince(excused_ns);
  const bool has_launches = unanswered_.NoteOverdue(now_ns, progress);
  const bool has_calls = communicators.Update(now_ns, progress);
  const bool has_places = places_.Update(now_ns, communicators.last_call_ns(), ranges_, progress);
  return has_losses || has_launches || has_calls || has_places;
}

void Translator::AddDefects(const ring::Defects& defects) {
  if (defects.graph_loops) builder_.mutable_process().set_graph_loops_are_suspect(true);
  if (defects.graph_launches) graphs_spoilt_ns_ = std::min(graphs_spoilt_ns_, defects.time_ns);
  JudgeGraphLaunches();
}

// The two times come in different lanes, and so in either order.
void Translator::JudgeGraphLaunches() {
  if (last_graph_launch_ns_ >= graphs_spoilt_ns_ &&
      !builder_.process().graph_launches_are_suspect())
    builder_.mutable_process().set_graph_launches_are_suspect(true);
}

void Translator::AddOverhead(const ring::Overhead& overhead, std::string_view name) {
  builder_.events().calls.push_back({.start_ns = overhead.start_ns,
                                     .end_ns = overhead.end_ns,
                                     .thread = overhead.thread,
                                     .name = builder_.dictionary().StringId(ToAbsl(name)),
                                     .nested = true});
}

EntryId Translator::IdOf(const ring::Shape& shape) {
  EntryId& id = shape_ids_[std::bit_cast<ShapeBytes>(shape)];
  if (id != 0) return id;
  used_devices_.insert(shape.device);
  if (shape.type == ring::Shape::kKernel && kernel_streams_.size() < 2)
    kernel_streams_.emplace(shape.context, shape.stream);
  id = builder_.dictionary().ShapeId(ToShape(shape));
  return id;
}

void Translator::AddKernelShape(const ring::KernelShape& shape) {
  kernel_shapes_[shape.number % ring::KernelShape::kNumbers] = shape.shape;
  kernel_shape_ids_[shape.number % ring::KernelShape::kNumbers] = 0;
}

void Translator::AddKernel(const ring::Kernel& kernel) {
  const uint32_t number = kernel.shape % ring::KernelShape::kNumbers;
  EntryId& shape = kernel_shape_ids_[number];
  if (shape == 0) shape = IdOf(kernel_shapes_[number]);
  AddWork({.start_ns = kernel.start_ns,
           .end_ns = kernel.end_ns,
           .shape = shape,
           .graph_node = static_cast<int64_t>(kernel.graph_node)},
          kernel.correlation);
}

void Translator::AddWork(const ring::Work& work) {
  AddWork({.start_ns = work.start_ns,
           .end_ns = work.end_ns,
           .shape = IdOf(work.shape),
           .driver_correlation = correlations_.Unwrap(work.driver_correlation),
           .bytes = static_cast<int64_t>(work.bytes),
           .graph_node = static_cast<int64_t>(work.graph_node)},
          work.correlation);
}

inline void Translator::AddWork(Work work, uint32_t correlation) {
  work.correlation = correlations_.Unwrap(correlation);
  // Only its time shows that such work was launched in a pause.
  if (correlation == 0 && pauses_.Holds(work.start_ns, work.start_ns) &&
      graphs_.HasOnlyBodies(static_cast<uint64_t>(work.graph_node)))
    return;
  if (NodeOrigin* node = work.graph_node != 0 ? graphs_.Resolve(work) : nullptr) {
    work.node_scope = node->ScopeIn(builder_.dictionary());
    work.node_opens = node->opens;
    work.node_invocation = IdOf(node->invocation);
    work.node_stack = node->stack;
  }
  unanswered_.NoteWork(work.correlation);
  library_shapes_.communicators().NoteWork(work.correlation);
  builder_.events().works.push_back(work);
}

v1::Shape Translator::ToShape(const ring::Shape& shape) {
  v1::Shape out;
  out.set_type(static_cast<v1::Shape::Type>(shape.type));
  out.set_device(shape.device);
  out.set_context(shape.context);
  out.set_stream(shape.stream);
  if (shape.type == ring::Shape::kKernel) {
    out.set_name(static_cast<uint32_t>(builder_.dictionary().StringId(kernel_names_[shape.name])));
    out.mutable_grid()->Add(shape.grid.begin(), shape.grid.end());
    out.mutable_block()->Add(shape.block.begin(), shape.block.end());
    out.set_shared_bytes(shape.static_shared_bytes + shape.dynamic_shared_bytes);
    out.set_dynamic_shared_bytes(shape.dynamic_shared_bytes);
    out.set_registers(shape.registers);
    out.set_local_bytes(shape.local_bytes);
    if (shape.cluster[0] != 0)
      out.mutable_cluster()->Add(shape.cluster.begin(), shape.cluster.end());
  }
  if (shape.type == ring::Shape::kGraph)
    out.set_name(
        static_cast<uint32_t>(builder_.dictionary().StringId(absl::StrCat("graph ", shape.name))));
  out.set_direction(static_cast<v1::Shape::Direction>(shape.direction));
  out.set_source(static_cast<v1::Shape::Memory>(shape.source));
  out.set_destination(static_cast<v1::Shape::Memory>(shape.destination));
  out.set_copies(shape.copies);
  out.set_migration(static_cast<v1::Shape::Migration>(shape.migration));
  return out;
}

bool Translator::AwaitsAllKernels(const ring::Sync& sync) const {
  if (sync.type == Sync::kContext) return used_devices_.size() <= 1;
  return sync.type == Sync::kStream && kernel_streams_.size() == 1 &&
         kernel_streams_.contains({sync.context, sync.stream});
}

int64_t Translator::NumberOfEvent(uint64_t handle) {
  if (event_numbers_.size() == kMaxEvents) event_numbers_.clear();
  int64_t& number = event_numbers_[handle];
  if (number == 0) number = ++last_event_number_;
  return number;
}

void Translator::AddSync(const ring::Sync& sync) {
  if (v1::Progress& progress = builder_.progress(); AwaitsAllKernels(sync))
    progress.set_last_sync_ns(std::max(progress.last_sync_ns(), sync.start_ns));
  const int64_t event = sync.event_handle != 0 ? NumberOfEvent(sync.event_handle) : sync.event;
  builder_.events().syncs.push_back({.start_ns = sync.start_ns,
                                     .end_ns = sync.end_ns,
                                     .type = sync.type,
                                     .correlation = correlations_.Unwrap(sync.correlation),
                                     .context = sync.context,
                                     .stream = sync.stream,
                                     .event = event});
}

void Translator::AddMemory(const ring::Memory& memory) {
  builder_.events().memory.push_back(
      {.start_ns = memory.time_ns,
       .end_ns = memory.time_ns,
       .operation = memory.operation,
       .correlation = correlations_.Unwrap(memory.correlation),
       .device = memory.device,
       .kind = memory.kind,
       .address = static_cast<int64_t>(memory.address),
       .bytes = static_cast<int64_t>(memory.bytes),
       .pool = static_cast<int64_t>(memory.pool),
       .pool_reserved_bytes = static_cast<int64_t>(memory.pool_reserved_bytes),
       .pool_used_bytes = static_cast<int64_t>(memory.pool_used_bytes)});
}

void Translator::AddKernelName(const ring::KernelName& name, std::string_view text) {
  if (kernel_names_.contains(name.id)) {
    // The host has forgotten this id and all later ones.
    absl::erase_if(kernel_names_, [&](const auto& entry) { return entry.first >= name.id; });
    shape_ids_.clear();
  }
  origins_.AddKernelName(kernel_names_[name.id] = text);
}

void Translator::AddDevice(const ring::Device& device, std::string_view name) {
  auto& devices = *builder_.mutable_process().mutable_devices();
  const auto known = std::find_if(devices.begin(), devices.end(),
                                  [&](const v1::Device& other) { return other.id() == device.id; });
  // A device that CUDA_VISIBLE_DEVICES hides must not take a visible one's place.
  if (known != devices.end() && !device.visible) return;
  v1::Device& out = known != devices.end() ? *known : *devices.Add();
  out.set_id(device.id);
  out.set_name(std::string(name));
  if (device.uuid != decltype(device.uuid){}) out.set_uuid(device.uuid.data(), device.uuid.size());
  out.set_sm_count(device.sm_count);
  out.set_memory_bytes(device.memory_bytes);
  out.set_memory_bandwidth_kb_per_s(device.memory_bandwidth_kb_per_s);
  out.set_compute_major(device.compute_major);
  out.set_compute_minor(device.compute_minor);
  out.set_clock_khz(device.clock_khz);
  if (device.visible) worker_.SetArch(10 * device.compute_major + device.compute_minor);
}

void Translator::AddProblem(v1::Process::Loss loss, std::string_view text) {
  const auto& known = builder_.process().problems();
  const int room = loss == v1::Process::LOSS_DETAILS ? kMaxProblems / 2 : kMaxProblems;
  if (known.size() < room && std::find(known.begin(), known.end(), text) == known.end()) {
    brick::AddProblem({loss, std::string(text)}, builder_.mutable_process());
  }
}

}  // namespace brick::relay

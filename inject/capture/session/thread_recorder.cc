#include "inject/capture/session/thread_recorder.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>

#include "inject/capture/cupti/added_sync.h"
#include "inject/capture/cupti/thread_ids.h"
#include "inject/capture/session/guest.h"
#include "inject/layers/layer_name.h"
#include "inject/ring/apis.h"

namespace brick::capture {
namespace {

// A program that pushes and never pops must not grow without bound.
constexpr size_t kMaxDepth = 256;
// The id of a start/end range whose start was dropped. Real ids hold a writer's id, never 0, above
// a counter.
constexpr uint64_t kLostRange = 1;

// For a thread that launches into a capture that another began.
constinit std::atomic<int64_t> latest_capture_start_ns = 0;

void Compose(const Label& label, std::string& text) {
  text.assign(label.domain);
  text.push_back('\0');
  text.append(label.message.substr(0, ring::kMaxTextBytes));
}

}  // namespace

ThreadRecorder::ThreadRecorder(Session& session)
    : session_(&session),
      writer_(session.NewWriter(ring::Lane::kThread)),
      origins_(session, writer_),
      stacks_(session, writer_) {}

[[gnu::noinline]] ThreadRecorder* ThreadRecorder::Attach() {
  Session* session = Session::Get();
  if (session == nullptr) return nullptr;
  const Undisturbed undisturbed;
  // A key's destructor does not run at exit, so the main thread can record in atexit handlers.
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  static constinit pthread_key_t key = 0;
  static constinit bool have_key = false;
  pthread_once(&once, [] { have_key = pthread_key_create(&key, OnThreadExit) == 0; });

  auto* recorder = new ThreadRecorder(*session);
  if (ThreadRecorder* parents = ThisThread().recorder) {
    // This is a forked child. The ranges open at the fork go on in it.
    recorder->stack_ = std::move(parents->stack_);
    recorder->depth_ = parents->depth_;
    recorder->too_deep_ = parents->too_deep_;
    recorder->position_ = parents->position_;
    for (Pushed& pushed : recorder->stack_) pushed.start_ns = recorder->clock_.NowNs();
    delete parents;
  }
  if (have_key) pthread_setspecific(key, recorder);
  ThreadIds::AddThisThread();
  recorder->RecordSystemName();
  return ThisThread().recorder = recorder;
}

// Analysis knows autograd's threads by their names. A thread that was never named has the
// program's name, which says nothing.
void ThreadRecorder::RecordSystemName() {
  std::array<char, 16> name{};
  if (prctl(PR_GET_NAME, name.data()) != 0 ||
      std::string_view(program_invocation_short_name).starts_with(name.data()))
    return;
  if (!writer_.Write(ring::ThreadName{gettid(), /*is_from_system=*/true}, name.data())) CountLoss();
}

void ThreadRecorder::OnThreadExit(void* recorder) {
  auto* self = static_cast<ThreadRecorder*>(recorder);
  ThisThread() = {};
  if (self->watched_ != nullptr) WatchedThreads::Remove(*self->watched_);
  if (self->session_ == Session::Running()) {
    if (!self->Record(ring::ThreadEnd{self->clock_.NowNs()})) {
      self->session_->losses().host += self->depth_ - self->mirrored_;
    }
    self->writer_.Seal();
  }
  delete self;
}

[[gnu::noinline]] bool ThreadRecorder::RepairMirror() {
  if (must_unwind_ && !writer_.Write(ring::Unwind{mirrored_})) return false;
  must_unwind_ = false;
  for (; mirrored_ < depth_; ++mirrored_) {
    const Pushed& pushed = stack_[mirrored_];
    if (!writer_.Write(ring::Push{pushed.start_ns}, pushed.text())) return false;
  }
  return true;
}

size_t ThreadRecorder::FindCall(uint16_t api) const {
  size_t index = 0;
  while (index < call_depth_ && calls_[index].api != api) ++index;
  return index;
}

bool ThreadRecorder::EnterCall(uint16_t api, uint32_t correlation) {
  if (const uint32_t switches = session_->switches(); switches != switches_) {
    switches_ = switches;
    call_depth_ = 0;
    in_watched_runtime_call_ = false;
  }
  if (call_depth_ > 0 && calls_[call_depth_ - 1].correlation == correlation) return false;
  // No call nests in itself. If this one is open, that earlier call was left by a longjmp.
  call_depth_ = FindCall(api);
  if (call_depth_ == 0) call_ = {};
  if (call_depth_ < calls_.size()) calls_[call_depth_++] = {api, correlation, clock_.NowNs()};
  TellSampler(WatchedThread::kInACall);
  return call_depth_ == 1;
}

inline void ThreadRecorder::TellSampler(int64_t last_call_ns) {
  if (watched_ == nullptr) [[unlikely]]
    watched_ = &WatchedThreads::AddThisThread();
  watched_->python_thread.store(stacks_.python_thread(), std::memory_order_relaxed);
  watched_->last_call_ns.store(last_call_ns, std::memory_order_relaxed);
}

void ThreadRecorder::EnterMpi(uint64_t call) {
  if (watched_ != nullptr && !session_->is_quiet()) watched_->mpi_stack = stacks_.Take(call);
}

void ThreadRecorder::LeaveMpi() {
  if (watched_ != nullptr) watched_->mpi_stack = 0;
}

bool ThreadRecorder::ExitCall(uint16_t api, uint32_t correlation, int result) {
  const size_t index = FindCall(api);
  if (index == call_depth_ || calls_[index].correlation != correlation) return false;
  const int64_t end_ns = clock_.NowNs();
  if (IsMuted(api)) {
    call_depth_ = index;
    if (index == 0) TellSampler(end_ns);
    return false;
  }
  if (call_.stack == 0 && (!call_.is_described || result != 0)) {
    call_.stack = stacks_.Take(calls_[0].api);
    if (call_.stack != 0 &&
        origins_.Write({.stack = call_.stack, .correlation = calls_[0].correlation}, {}, {}) != 0)
      call_.origin = ring::Origin::kPassing;
  }
  if (index == 0) TellSampler(end_ns);
  call_depth_ = index;
  // A nested call gets this far only if it has an id of its own, which its work may carry.
  const bool is_nested = index > 0 || (result != 0 && in_watched_runtime_call_);
  const ring::Call record{
      .start_ns = calls_[index].start_ns,
      .end_ns = end_ns,
      .correlation = correlation,
      .origin = call_.origin,
      .api = static_cast<uint8_t>(api),
      .flags = static_cast<uint8_t>((call_.captured_node != 0 ? ring::Call::kCaptured : 0) |
                                    (is_nested ? ring::Call::kNested : 0))};
  if (!Record(record, {reinterpret_cast<const char*>(&result), result != 0 ? sizeof(result) : 0}))
    CountLoss();
  const ring::Effect effect = ring::kApis[api].effect;
  if (index == 0 && effect == ring::Effect::kBeginsCapture && result == 0) {
    // A capture into a graph during another is the body of a conditional node, and so a part of it.
    const bool is_body = !captures_.empty() && ring::kApis[api].name.ends_with("ToGraph");
    if (captures_.size() == kMaxDepth) captures_.erase(captures_.begin());
    captures_.push_back(is_body ? captures_.back() : record.start_ns);
    latest_capture_start_ns = captures_.back();
  } else if (index == 0 && effect == ring::Effect::kEndsCapture && !captures_.empty()) {
    captures_.pop_back();
    if (!captures_.empty()) latest_capture_start_ns = captures_.back();
  }
  return index == 0;
}

void ThreadRecorder::RecordOrigin(const Function* function, const Launch* launch) {
  if (call_depth_ == 0 || (call_.captured_node == 0 && IsMuted(calls_[0].api))) return;
  call_.is_described = true;
  call_.function = function->id;
  // A node has its stack from its creation.
  const bool is_for_node =
      call_.captured_node != 0 || (launch != nullptr && launch->node != nullptr);
  CallStacks::Place* place = nullptr;
  if (!is_for_node && launch != nullptr && launch->frame != nullptr) {
    place = stacks_.Locate(reinterpret_cast<uintptr_t>(launch->handle), launch->frame);
    call_.stack = place != nullptr ? place->stack : 0;
  } else if (!is_for_node) {
    call_.stack = stacks_.Take(function->id);
  }
  const ring::Origin origin{.stack = call_.stack, .correlation = calls_[0].correlation};
  call_.origin = place != nullptr ? origins_.Number(origin, *function, *launch, place->launch)
                                  : origins_.Write(origin, function, launch);
  if (call_.captured_node != 0) {
    RecordGraphEvent({.node = call_.captured_node, .kind = ring::GraphEvent::Kind::kParameters});
  }
}

void ThreadRecorder::AllowRepeats(uint64_t epoch) {
  if (session_->switches() != switches_ || watched_ == nullptr) return;
  watched_->has_launched.store(true, std::memory_order_relaxed);
  if (std::exchange(ThisThread().epoch, epoch) != epoch) origins_.DistrustPlaces();
}

void ThreadRecorder::RecordTransfer(const ring::Transfer& transfer) {
  if (call_depth_ == 0 || (call_.captured_node == 0 && IsMuted(calls_[0].api))) return;
  const ring::Origin origin{.function = ring::Transfer::kFunction,
                            .stack = call_.stack,
                            .correlation = calls_[0].correlation};
  if (!writer_.WriteWhole(origin, {reinterpret_cast<const char*>(&transfer), sizeof(transfer)}))
    return CountLoss();
  call_.origin = origin.number;
  if (call_.captured_node != 0) {
    RecordGraphEvent({.node = call_.captured_node, .kind = ring::GraphEvent::Kind::kParameters});
  }
}

void ThreadRecorder::EnterWatched(bool is_runtime) {
  if (is_runtime) in_watched_runtime_call_ = true;
}

void ThreadRecorder::ExitWatched(bool is_runtime, const char* name, int result) {
  if (is_runtime) in_watched_runtime_call_ = false;
  if (result == 0 || name == nullptr || call_depth_ > 0 || in_watched_runtime_call_) return;
  const uint64_t stack = stacks_.Take(0);
  if (!Record(ring::Failure{clock_.NowNs(), 0, stack, result, false}, name)) CountLoss();
}

[[gnu::noinline]] void ThreadRecorder::RecordAddedFailure(int result, bool follows_launch) {
  if (result == 0) return;
  const uint64_t stack = stacks_.Take(0);
  const ring::Failure failure{clock_.NowNs(), follows_launch ? call_.function : 0, stack, result,
                              true};
  if (!Record(failure, "cuCtxSynchronize")) CountLoss();
}

void ThreadRecorder::RecordSync(ring::Sync sync) {
  if (sync.type != ring::Sync::kEventRecorded) {
    if (call_depth_ == 0) return;
    sync.start_ns = calls_[call_depth_ - 1].start_ns;
    sync.end_ns = clock_.NowNs();
  }
  if (!writer_.Write(sync)) CountLoss();
}

void ThreadRecorder::RecordGraphEvent(ring::GraphEvent event) {
  const bool is_new_node = event.kind == ring::GraphEvent::Kind::kNodeCreated;
  if (call_depth_ > 0) {
    const ring::Api& api = ring::kApis[calls_[0].api];
    event.correlation = calls_[0].correlation;
    event.in_update = api.effect == ring::Effect::kUpdatesExecutable;
    event.is_work = is_new_node && ring::DescribesWork(api) && !call_.adds_no_work;
    // A launch, copy or memset that makes a node is being captured, with no need to ask the driver.
    if (is_new_node && ring::IsOffInAPause(api.effect)) {
      call_.captured_node = event.node;
      event.capture_start_ns =
          !captures_.empty() ? captures_.back() : latest_capture_start_ns.load();
    }
  } else {
    event.is_work = is_new_node && session_->is_quiet();
  }
  if (event.is_work) event.stack = stacks_.Take(0);
  // In a pause a copy itself is not seen.
  if (event.capture_start_ns == 0 && session_->is_quiet() && !captures_.empty())
    event.capture_start_ns = captures_.back();
  event.time_ns = clock_.NowNs();
  event.serial = session_->NextSerial();
  if (!Record(event)) CountLoss();
}

inline size_t ThreadRecorder::CountUpToInnermost(std::string_view domain) const {
  size_t count = depth_;
  while (count > 0 && stack_[count - 1].domain.data() != domain.data()) --count;
  return count;
}

inline int ThreadRecorder::DepthIn(std::string_view domain) const {
  const size_t count = CountUpToInnermost(domain);
  return count > 0 ? stack_[count - 1].depth + 1 : 0;
}

inline bool ThreadRecorder::SyncsAfter(std::string_view range_name) const {
  return AddedSync::Get() != nullptr && session_->settings().sync == SyncMode::kLayer &&
         !session_->is_quiet() && IsLayerName(range_name);
}

int ThreadRecorder::Push(const Label& label) {
  const int depth = DepthIn(label.domain);
  if (depth_ == kMaxDepth) [[unlikely]] {
    CountLoss();
    return depth + too_deep_++;
  }
  if (depth_ == stack_.size()) [[unlikely]]
    stack_.emplace_back();
  Pushed& pushed = stack_[depth_];
  pushed.domain = label.domain;
  pushed.depth = depth;
  pushed.size = label.domain.size() + 1 + std::min(label.message.size(), ring::kMaxTextBytes);
  if (pushed.size > pushed.buffer.size()) [[unlikely]]
    pushed.buffer.resize(pushed.size);
  char* text = pushed.buffer.data();
  ring::CopyText(text, label.domain);
  text[label.domain.size()] = '\0';
  ring::CopyText(text + label.domain.size() + 1, label.message.substr(0, ring::kMaxTextBytes));
  pushed.start_ns = clock_.NowNs();
  if (Record(ring::Push{pushed.start_ns}, pushed.text())) ++mirrored_;
  ++depth_;
  return depth;
}

int ThreadRecorder::Pop(std::string_view domain) {
  if (too_deep_ > 0) [[unlikely]]
    return DepthIn(domain) + --too_deep_;
  size_t index = CountUpToInnermost(domain);
  if (index-- == 0) return -1;
  const int depth = stack_[index].depth;
  if (AddedSync::Get() != nullptr && SyncsAfter(stack_[index].text().substr(domain.size() + 1)))
      [[unlikely]] {
    RecordAddedFailure(AddedSync::Get()->Synchronize(), /*follows_launch=*/false);
  }

  if (Record(ring::Pop{clock_.NowNs(), index})) [[likely]] {
    --mirrored_;
  } else {
    CountLoss();
    must_unwind_ = must_unwind_ || index < mirrored_;
    mirrored_ = std::min(mirrored_, index);
  }
  for (--depth_; index < depth_; ++index) std::swap(stack_[index], stack_[index + 1]);
  return depth;
}

uint64_t ThreadRecorder::Start(const Label& label) {
  const uint64_t id = uint64_t{writer_.id()} << 32 | ++last_start_;
  if (SyncsAfter(label.message) && started_layers_.size() < kMaxDepth)
    started_layers_.push_back(id);
  Compose(label, scratch_);
  if (!Record(ring::Start{clock_.NowNs(), id}, scratch_)) {
    CountLoss();
    return kLostRange;
  }
  return id;
}

void ThreadRecorder::End(uint64_t id) {
  if (id <= kLostRange) return;
  if (std::erase(started_layers_, id) > 0) {
    RecordAddedFailure(AddedSync::Get()->Synchronize(), /*follows_launch=*/false);
  }
  const ring::End end{clock_.NowNs(), id};
  if (id >> 32 == writer_.id() && Record(end)) return;
  if (!session_->WriteControl(end)) ++session_->losses().range_ends;
}

void ThreadRecorder::Mark(const Label& label) {
  Compose(label, scratch_);
  has_mark_ = Record(ring::Mark{clock_.NowNs()}, scratch_);
  if (!has_mark_) CountLoss();
}

void ThreadRecorder::SetPosition(uint64_t position) {
  position_ = position + 1;
  RecordNote({.type = ring::Note::kPosition}, {});
}

void ThreadRecorder::DeclareWork(std::string_view field) {
  if (depth_ == 0) return;
  if (too_deep_ > 0 || !Record(ring::DeclaredWork{}, field)) CountLoss();
}

void ThreadRecorder::Stamp(ring::Note& note) {
  note.time_ns = clock_.NowNs();
  note.position = position_;
  if (note.attached == ring::Note::kToMark ? !has_mark_ : note.span == kLostRange)
    note.attached = 0;
}

void ThreadRecorder::RecordNote(ring::Note note, std::string_view text) {
  if (session_->paused()) return;
  Stamp(note);
  if (!Record(note, text)) CountLoss();
}

template <typename Body>
bool ThreadRecorder::RecordOrWait(const Body& body, std::string_view text) {
  const ring::OnFull usual = writer_.SetOnFull(ring::OnFull::kWait);
  const bool is_recorded = Record(body, text);
  writer_.SetOnFull(usual);
  if (!is_recorded) CountLoss();
  return is_recorded;
}

void ThreadRecorder::RecordTensor(ring::Tensor& tensor, std::string_view text) {
  Stamp(tensor.note);
  RecordOrWait(tensor, text);
}

bool ThreadRecorder::RecordTensorPart(uint64_t offset, std::string_view values) {
  return RecordOrWait(ring::TensorPart{clock_.NowNs(), offset}, values);
}

void ThreadRecorder::RecordTensorChange(ring::TensorChange change) {
  change.time_ns = clock_.NowNs();
  if (change.bytes > 0) change.stack = stacks_.Take(0);
  if (!Record(change)) CountLoss();
}

void ThreadRecorder::RecordPayload(const ring::NcclPayload& payload) {
  if (!Record(payload)) CountLoss();
}

void ThreadRecorder::RecordGemmLog(const Label& line) {
  Compose(line, scratch_);
  if (!Record(ring::GemmLog{clock_.NowNs()}, scratch_)) CountLoss();
}

}  // namespace brick::capture

#include "inject/capture/cupti/sync_callbacks.h"

#include <algorithm>
#include <array>

#include "inject/capture/session/thread_recorder.h"

namespace brick::capture {
namespace {

constexpr uint32_t kEvent = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE;
constexpr uint32_t kWait = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_WAIT_EVENT;
constexpr uint32_t kStream = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE;
constexpr uint32_t kContext = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE;
constexpr uint32_t kRecorded = ring::Sync::kEventRecorded;

// Which of a call's parameters, all of a pointer's size, holds what. -1 if none does.
struct SyncCall {
  CUpti_CallbackId id;
  uint32_t type;
  int stream;
  int event;
  bool is_per_thread = false;  // Its null stream is the thread's own.
};

constexpr auto kSyncCalls = std::to_array<SyncCall>({
    {17, kContext, -1, -1},  // cuCtxSynchronize
    {800, kContext, -1, -1},
    {126, kStream, 0, -1},  // cuStreamSynchronize
    {440, kStream, 0, -1, true},
    {121, kEvent, -1, 0},  // cuEventSynchronize
    {295, kWait, 0, 1},    // cuStreamWaitEvent
    {436, kWait, 0, 1, true},
    {119, kRecorded, 1, 0},  // cuEventRecord
    {441, kRecorded, 1, 0, true},
    {587, kRecorded, 1, 0},  // cuEventRecordWithFlags
    {588, kRecorded, 1, 0, true},
});

}  // namespace

bool RecordIfSync(const CuptiLibrary& cupti, CUpti_CallbackId id, const CUpti_CallbackData& call,
                  bool is_capturing) {
  const auto* form = std::ranges::find(kSyncCalls, id, &SyncCall::id);
  if (form == kSyncCalls.end() ||
      (is_capturing && (form->type == kWait || form->type == kRecorded)))
    return true;
  const auto* words = static_cast<void* const*>(call.functionParams);
  if (words == nullptr && (form->stream >= 0 || form->event >= 0)) return false;
  ring::Sync sync{
      .type = form->type, .correlation = call.correlationId, .context = call.contextUid};
  if (form->event >= 0) sync.event_handle = reinterpret_cast<uintptr_t>(words[form->event]);
  if (uint32_t stream = 0; form->stream >= 0) {
    if (cupti.stream_id == nullptr ||
        cupti.stream_id(call.context, static_cast<CUstream>(words[form->stream]),
                        form->is_per_thread ? 1 : 0, &stream) != CUPTI_SUCCESS ||
        stream == 0)
      return false;
    sync.stream = static_cast<int32_t>(stream);
  }
  ThreadRecorder::With([&](ThreadRecorder& r) { r.RecordSync(sync); });
  return true;
}

}  // namespace brick::capture

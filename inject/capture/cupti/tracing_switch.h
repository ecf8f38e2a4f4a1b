// Chooses what CUPTI traces: everything, or while paused only what follows graphs and memory, and
// ends the pause.
#pragma once

#include <cupti.h>

#include <atomic>
#include <functional>
#include <vector>

#include "inject/capture/cupti/cupti_defects.h"
#include "inject/capture/cupti/cupti_library.h"
#include "inject/capture/cupti/subscription.h"
#include "inject/capture/session/session.h"

namespace brick::capture {

// The STATE domain, which the 12.1 headers lack. After a fatal error CUPTI finalizes itself.
inline constexpr auto kStateDomain = static_cast<CUpti_CallbackDomain>(6);
inline constexpr CUpti_CallbackId kFatalError = 1;

// Follow and DisableKinds are for one thread at a time.
class TracingSwitch {
 public:
  // Told that CUPTI will not record kernels.
  using OnRefusal = std::function<void(CUptiResult result)>;

  TracingSwitch(Session& session, const CuptiLibrary& cupti, Subscription& subscription,
                OnRefusal on_refusal);

  // The callbacks that stay on in a pause.
  void EnableConstant();
  // Switches to what the session's state and the notes below call for. While a graph is being
  // captured, launches are followed in a pause too, for their arguments.
  void Follow(bool capturing);
  // Leaves the kinds that the program's own client has enabled.
  void DisableKinds();

  // Once the driver has started, and before it has a context.
  void UseHardwareTrace() const;

  void NoteGraph(bool has_conditional_nodes);
  bool MustTraceInAPause() const {
    return defects_.late_tracing_misses_loops && has_conditional_nodes_;
  }
  // Whether CUPTI's records of synchronizations take the place of sync_callbacks.h.
  bool uses_sync_records() const {
    return (cupti_.stream_id == nullptr || has_undescribed_sync_) &&
           !defects_.sync_records_time_events;
  }
  // These two return true the first time.
  bool NoteUndescribedSync() { return !has_undescribed_sync_.exchange(true); }
  bool NoteManagedMemory() { return !has_managed_memory_.exchange(true); }

 private:
  void SetCalls(bool pausable, bool but_launches = false);
  void SetWatchedCalls(bool on);
  void EnableWork();
  void DisableWork();
  void EnableOthers();
  void Disable(CUpti_ActivityKind kind) const;
  std::vector<CUpti_ActivityKind> WorkKinds() const;
  std::vector<CUpti_ActivityKind> OtherKinds() const;
  void TraceMigrations();
  void WarnIfTheirGraphsAreSpoilt();

  Session& session_;
  const CuptiLibrary& cupti_;
  const CuptiDefects defects_;
  Subscription& subscription_;
  OnRefusal on_refusal_;
  std::atomic<bool> has_graphs_ = false;
  std::atomic<bool> has_conditional_nodes_ = false;
  std::atomic<bool> has_managed_memory_ = false;
  std::atomic<bool> has_undescribed_sync_ = false;
  std::atomic<bool> has_ended_first_session_ = false;  // For the program's own client.
  std::atomic<bool> has_warned_of_graphs_ = false;
  bool has_records_ = false;  // The program's own client does not have them.
  bool traces_work_ = false;
  bool traces_migrations_ = false;
  bool was_interrupted_ = false;  // Work has been traced, and then was not.
  bool was_handed_over_ = false;
};

}  // namespace brick::capture

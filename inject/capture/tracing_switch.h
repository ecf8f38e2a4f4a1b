// Chooses what CUPTI traces: everything, or while paused only what follows graphs and ends the
// pause.
#pragma once

#include <cupti.h>

#include <array>
#include <functional>

#include "inject/capture/cupti_library.h"

namespace brick::capture {

// The STATE domain, which the 12.1 headers lack. After a fatal error CUPTI finalizes itself.
inline constexpr auto kStateDomain = static_cast<CUpti_CallbackDomain>(6);
inline constexpr CUpti_CallbackId kFatalError = 1;

class TracingSwitch {
 public:
  // Told of a kind of GPU work that CUPTI will not record.
  using OnRefusal = std::function<void(CUpti_ActivityKind kind, CUptiResult result)>;

  TracingSwitch(const CuptiLibrary& cupti, CUpti_SubscriberHandle subscriber, OnRefusal on_refusal);

  // What stays on in a pause.
  void EnableConstant() const;
  void Resume() const;
  // Launches are followed all the same while a graph is being captured, for their arguments.
  void Pause(bool capturing) const;
  void Unsubscribe() const;

 private:
  void SetCalls(bool pausable, bool on, bool but_launches = false) const;
  void SetWatchedCalls(bool on) const;
  void DisableKinds() const;
  bool RecordsEvents() const;

  const CuptiLibrary& cupti_;
  CUpti_SubscriberHandle subscriber_;
  OnRefusal on_refusal_;
};

}  // namespace brick::capture

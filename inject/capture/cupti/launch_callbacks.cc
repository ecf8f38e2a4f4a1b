// Where all of CUPTI's callbacks arrive. Those of a kernel launch try the short way
// (session/repeated_launch.h), and all others go on to client_callbacks.cc.
//
// A launch's handler is reached by one jump through a table, which saves no registers on the way.
#include <array>
#include <type_traits>

#include "inject/capture/cupti/api_index.h"
#include "inject/capture/cupti/client.h"
#include "inject/capture/session/own_cost.h"
#include "inject/capture/session/repeated_launch.h"

namespace brick::capture {
namespace {

// By callback id. The first row is the driver's, and the second the runtime's.
constexpr auto kLaunchForms = [] {
  std::array<std::array<LaunchForm, kCallbackIdLimit>, 2> forms{};
  for (CUpti_CallbackId id = 0; id < kCallbackIdLimit; ++id) {
    forms[0][id] = FormOf(CUPTI_CB_DOMAIN_DRIVER_API, id);
    forms[1][id] = FormOf(CUPTI_CB_DOMAIN_RUNTIME_API, id);
  }
  return forms;
}();

}  // namespace

// The callbacks of one form of launch. `Parameters` is void for the runtime's calls, whose
// parameters are of no use.
template <typename Parameters>
class LaunchCallbacks {
 public:
  static void OnEnter(const CUpti_CallbackData& call, CUpti_CallbackId id) {
    ThreadState& state = ThisThreadInline();
    // The driver's call inside the runtime's has the same correlation id.
    if (state.launch != call.correlationId) SometimesTimed<Enter>(state, call, id);
  }

  static void OnExit(const CUpti_CallbackData& call, CUpti_CallbackId id) {
    SometimesTimed<Exit>(ThisThreadInline(), call, id);
  }

 private:
  using Handler = void(ThreadState& state, const CUpti_CallbackData& call, CUpti_CallbackId id);

  static constexpr bool kIsRuntime = std::is_void_v<Parameters>;
  static constexpr const auto& kApiOfId = kApiIndex[kIsRuntime ? 1 : 0];

  template <Handler kHandle>
  [[gnu::always_inline]] static void SometimesTimed(ThreadState& state,
                                                    const CUpti_CallbackData& call,
                                                    CUpti_CallbackId id) {
    if (CallTimer::IsDue(state)) [[unlikely]]
      return Timed<kHandle>(state, call, id);
    kHandle(state, call, id);
  }

  template <Handler kHandle>
  [[gnu::noinline]] static void Timed(ThreadState& state, const CUpti_CallbackData& call,
                                      CUpti_CallbackId id) {
    const CallTimer timer(/*is_due=*/true);
    kHandle(state, call, id);
  }

  [[gnu::always_inline]] static void Enter(ThreadState& state, const CUpti_CallbackData& call,
                                           CUpti_CallbackId id) {
    if (!RepeatedLaunch::Enter(state, kApiOfId[id], call.correlationId)) [[unlikely]]
      GoTheLongWay(call, id, nullptr);
  }

  [[gnu::always_inline]] static void Exit(ThreadState& state, const CUpti_CallbackData& call,
                                          CUpti_CallbackId id) {
    const bool may_repeat = state.launch == call.correlationId && ResultOf(call) == 0;
    if constexpr (kIsRuntime) {
      if (may_repeat && RepeatedLaunch::Exit(state, kApiOfId[id])) [[likely]]
        return CuptiClient::instance_->AfterLaunch();
      GoTheLongWay(call, id, nullptr);
    } else {
      const void* const frame = __builtin_frame_address(0);
      const auto* parameters = static_cast<const Parameters*>(call.functionParams);
      if (may_repeat && parameters != nullptr &&
          RepeatedLaunch::Describe(*state.recorder, *parameters, call, frame)) [[likely]] {
        if (RepeatedLaunch::Exit(state, kApiOfId[id])) CuptiClient::instance_->AfterLaunch();
        return;
      }
      GoTheLongWay(call, id, frame);
      asm volatile("");  // No tail call: the frame must stay.
    }
  }

  [[gnu::noinline]] static void GoTheLongWay(const CUpti_CallbackData& call, CUpti_CallbackId id,
                                             const void* frame) {
    CuptiClient::instance_->GoTheLongWay(
        kIsRuntime ? CUPTI_CB_DOMAIN_RUNTIME_API : CUPTI_CB_DOMAIN_DRIVER_API, id, &call, frame);
  }
};

[[gnu::noinline]] void CuptiClient::OnOther(CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                            const void* data) {
  const CallTimer timer(CallTimer::IsDue(ThisThread()));
  instance_->GoTheLongWay(domain, id, data, nullptr);
}

void CuptiClient::OnCallback(void* /*user_data*/, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                             const void* data) {
  using Runtime = LaunchCallbacks<void>;
  using Plain = LaunchCallbacks<cuLaunchKernel_params>;
  using Extended = LaunchCallbacks<cuLaunchKernelEx_params>;
  using Cooperative = LaunchCallbacks<cuLaunchCooperativeKernel_params>;
  using Handlers = std::array<void (*)(const CUpti_CallbackData&, CUpti_CallbackId), 5>;
  // By LaunchForm.
  static constexpr Handlers kEnters = {nullptr, Runtime::OnEnter, Plain::OnEnter, Extended::OnEnter,
                                       Cooperative::OnEnter};
  static constexpr Handlers kExits = {nullptr, Runtime::OnExit, Plain::OnExit, Extended::OnExit,
                                      Cooperative::OnExit};
  const size_t row = static_cast<uint32_t>(domain) - 1U;
  const auto form = static_cast<size_t>(row < 2 && id < kCallbackIdLimit ? kLaunchForms[row][id]
                                                                         : LaunchForm::kNone);
  if (form == static_cast<size_t>(LaunchForm::kNone) || data == nullptr) [[unlikely]]
    return OnOther(domain, id, data);
  const auto& call = *static_cast<const CUpti_CallbackData*>(data);
  if (call.callbackSite == CUPTI_API_ENTER) return kEnters[form](call, id);
  kExits[form](call, id);
}

}  // namespace brick::capture

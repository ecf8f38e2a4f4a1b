// Where all of CUPTI's callbacks arrive. Those of a kernel launch try the short way
// (session/repeated_launch.h), and all others go on to client_callbacks.cc.
//
// A launch's callback reaches its handler by tail calls with three arguments, which saves no
// registers on the way.
#include <array>

#include "inject/capture/cupti/api_index.h"
#include "inject/capture/cupti/client.h"
#include "inject/capture/session/own_cost.h"
#include "inject/capture/session/repeated_launch.h"

namespace brick::capture {
namespace {

struct alignas(4) LaunchCallback {
  LaunchForm form = LaunchForm::kNone;
  uint8_t api = 0;
  uint16_t id = 0;
};

// The driver's callbacks by id, and then the runtime's.
constexpr auto kLaunchCallbacks = [] {
  std::array<LaunchCallback, 2 * kCallbackIdLimit> callbacks{};
  for (size_t i = 0; i < callbacks.size(); ++i) {
    const size_t row = i / kCallbackIdLimit;
    const auto id = static_cast<uint16_t>(i % kCallbackIdLimit);
    callbacks[i] = {FormOf(static_cast<CUpti_CallbackDomain>(row + 1), id),
                    static_cast<uint8_t>(kApiIndex[row][id]), id};
  }
  return callbacks;
}();

const LaunchCallback* FindLaunchCallback(CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  const uint32_t row = domain - 1;
  if (row >= 2 || id >= kCallbackIdLimit) return nullptr;
  const LaunchCallback& callback = kLaunchCallbacks[row * uint32_t{kCallbackIdLimit} + id];
  return callback.form != LaunchForm::kNone ? &callback : nullptr;
}

}  // namespace

class LaunchCallbacks {
 public:
  using Handler = void(ThreadState& state, const CUpti_CallbackData& call,
                       const LaunchCallback& callback);

  // noipa keeps the compiler from looking up the thread's state again in each of these.
  template <Handler kHandle>
  // NOLINTNEXTLINE(clang-diagnostic-unknown-attributes)
  [[gnu::noipa]] static void SometimesTimed(ThreadState& state, const CUpti_CallbackData& call,
                                            const LaunchCallback& callback) {
    if (CallTimer::IsDue(state)) [[unlikely]]
      return Timed<kHandle>(state, call, callback);
    kHandle(state, call, callback);
  }

  [[gnu::always_inline]] static void OnEnter(ThreadState& state, const CUpti_CallbackData& call,
                                             const LaunchCallback& callback) {
    if (!RepeatedLaunch::Enter(state, callback.api, call.correlationId)) [[unlikely]]
      GoTheLongWay(call, callback, nullptr);
  }

  // The runtime's calls have no parameters that are of use.
  [[gnu::always_inline]] static void OnRuntimeExit(ThreadState& state,
                                                   const CUpti_CallbackData& call,
                                                   const LaunchCallback& callback) {
    if (MayRepeat(state, call) && RepeatedLaunch::Exit(state, callback.api)) [[likely]]
      return CuptiClient::instance_->AfterLaunch();
    GoTheLongWay(call, callback, nullptr);
  }

  template <typename Parameters>
  [[gnu::always_inline]] static void OnDriverExit(ThreadState& state,
                                                  const CUpti_CallbackData& call,
                                                  const LaunchCallback& callback) {
    const void* const frame = __builtin_frame_address(0);
    const auto* parameters = static_cast<const Parameters*>(call.functionParams);
    if (MayRepeat(state, call) && parameters != nullptr &&
        RepeatedLaunch::Describe(*state.recorder, *parameters, call, frame)) [[likely]] {
      if (RepeatedLaunch::Exit(state, callback.api)) CuptiClient::instance_->AfterLaunch();
      return;
    }
    GoTheLongWay(call, callback, frame);
    asm volatile("");  // No tail call: the frame must stay.
  }

  // NOLINTNEXTLINE(clang-diagnostic-unknown-attributes)
  [[gnu::noipa]] static void OnOther(void* /*user_data*/, CUpti_CallbackDomain domain,
                                     CUpti_CallbackId id, const void* data) {
    const CallTimer timer(CallTimer::IsDue(ThisThread()));
    CuptiClient::instance_->GoTheLongWay(domain, id, data, nullptr);
  }

 private:
  template <Handler kHandle>
  [[gnu::noinline]] static void Timed(ThreadState& state, const CUpti_CallbackData& call,
                                      const LaunchCallback& callback) {
    const CallTimer timer(/*is_due=*/true);
    kHandle(state, call, callback);
  }

  static bool MayRepeat(const ThreadState& state, const CUpti_CallbackData& call) {
    return state.launch == call.correlationId && ResultOf(call) == 0;
  }

  [[gnu::noinline]] static void GoTheLongWay(const CUpti_CallbackData& call,
                                             const LaunchCallback& callback, const void* frame) {
    const auto domain = static_cast<CUpti_CallbackDomain>(ring::kApis[callback.api].domain);
    CuptiClient::instance_->GoTheLongWay(domain, callback.id, &call, frame);
  }
};

void CuptiClient::OnCallback(void* user_data, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                             const void* data) {
  using L = LaunchCallbacks;
  // By LaunchForm.
  static constexpr std::array<L::Handler*, 5> kExits = {
      nullptr, L::SometimesTimed<L::OnRuntimeExit>,
      L::SometimesTimed<L::OnDriverExit<cuLaunchKernel_params>>,
      L::SometimesTimed<L::OnDriverExit<cuLaunchKernelEx_params>>,
      L::SometimesTimed<L::OnDriverExit<cuLaunchCooperativeKernel_params>>};
  const LaunchCallback* found = FindLaunchCallback(domain, id);
  if (found == nullptr || data == nullptr) [[unlikely]]
    return L::OnOther(user_data, domain, id, data);
  const LaunchCallback& callback = *found;
  ThreadState& state = thread_state;
  const auto& call = *static_cast<const CUpti_CallbackData*>(data);
  if (call.callbackSite != CUPTI_API_ENTER)
    return kExits[static_cast<size_t>(callback.form)](state, call, callback);
  // The driver's call inside the runtime's has the same id.
  if (state.launch != call.correlationId) L::SometimesTimed<L::OnEnter>(state, call, callback);
}

}  // namespace brick::capture

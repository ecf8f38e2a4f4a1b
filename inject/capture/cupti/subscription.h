// CUPTI allows one subscriber. brick is that subscriber, and a client that the program starts later
// shares the subscription: each side gets only the callbacks that it has enabled.
#pragma once

#include <cupti.h>

#include <array>
#include <atomic>
#include <cstdint>

#include "inject/capture/cupti/api_index.h"
#include "inject/capture/cupti/cupti_library.h"

namespace brick::capture {

// Never destroyed.
class Subscription {
 public:
  enum Side : uint8_t { kBrick = 1, kProgram = 2 };

  explicit Subscription(const CuptiLibrary& cupti) : cupti_(cupti) {}

  // While the subscription is shared, `callback` must go through Dispatch.
  CUptiResult Open(CUpti_CallbackFunc callback);
  template <typename Own>
  void Dispatch(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data, Own own) const {
    const CUpti_CallbackFunc program = program_callback_.load(std::memory_order_acquire);
    // brick goes first, since the program's callback may finalize CUPTI.
    if (program == nullptr || IsEnabled(kBrick, domain, id)) own();
    if (program != nullptr && IsEnabled(kProgram, domain, id))
      program(program_data_, domain, id, data);
  }
  bool is_shared() const { return is_joined_; }
  // Ends brick's callbacks, and the subscription too unless the program shares it.
  void Close();

  // cuptiFinalize has ended the subscription.
  void NoteFinalized() { is_open_ = false; }

  bool is_open() const { return is_open_; }
  bool Is(CUpti_SubscriberHandle handle) const { return is_open_ && handle == handle_; }

  // These stand in for cuptiSubscribe and cuptiUnsubscribe.
  CUptiResult Join(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void* user_data);
  CUptiResult Leave();

  CUptiResult Enable(Side side, bool on, CUpti_CallbackDomain domain, CUpti_CallbackId id);
  // For the program. CUPTI_CB_DOMAIN_INVALID stands for all domains.
  void EnableDomain(bool on, CUpti_CallbackDomain domain);
  bool IsEnabled(Side side, CUpti_CallbackDomain domain, CUpti_CallbackId id) const;

 private:
  static constexpr size_t kDomains = 8;

  void DisableAll(Side side);

  const CuptiLibrary& cupti_;
  CUpti_SubscriberHandle handle_ = nullptr;
  std::atomic<bool> is_open_ = false;
  std::atomic<bool> brick_has_left_ = false;
  std::atomic<bool> is_joined_ = false;
  std::atomic<CUpti_CallbackFunc> program_callback_ = nullptr;
  std::atomic<void*> program_data_ = nullptr;
  // The sides that have enabled each callback.
  std::array<std::array<std::atomic<uint8_t>, kCallbackIdLimit>, kDomains> sides_{};
};

}  // namespace brick::capture

#include "inject/capture/cupti/subscription.h"

#include "inject/capture/session/session.h"

namespace brick::capture {

CUptiResult Subscription::Open(CUpti_CallbackFunc callback) {
  const CUptiResult result = cupti_.subscribe(&handle_, callback, nullptr);
  is_open_ = result == CUPTI_SUCCESS;
  return result;
}

void Subscription::Close() {
  brick_has_left_ = true;
  if (is_joined_) return DisableAll(kBrick);
  if (is_open_.exchange(false) && cupti_.unsubscribe != nullptr) cupti_.unsubscribe(handle_);
}

CUptiResult Subscription::Join(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback,
                               void* user_data) {
  if (handle == nullptr) return CUPTI_ERROR_INVALID_PARAMETER;
  if (is_joined_.exchange(true)) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  program_data_ = user_data;
  program_callback_ = callback;
  Session::StartEpoch();
  *handle = handle_;
  return CUPTI_SUCCESS;
}

CUptiResult Subscription::Leave() {
  if (!is_joined_.exchange(false)) return CUPTI_ERROR_INVALID_PARAMETER;
  DisableAll(kProgram);
  program_callback_ = nullptr;
  if (brick_has_left_) Close();
  return CUPTI_SUCCESS;
}

CUptiResult Subscription::Enable(Side side, bool on, CUpti_CallbackDomain domain,
                                 CUpti_CallbackId id) {
  if (domain < kDomains && id < kCallbackIdLimit) {
    std::atomic<uint8_t>& sides = sides_[domain][id];
    on = (on ? sides |= side : sides &= static_cast<uint8_t>(~side)) != 0;
  }
  return cupti_.enable_callback(on ? 1 : 0, handle_, domain, id);
}

// One id at a time, since disabling a whole domain would disable brick's callbacks too.
void Subscription::EnableDomain(bool on, CUpti_CallbackDomain domain) {
  for (uint32_t each = 1; each < kDomains; ++each) {
    if (domain != CUPTI_CB_DOMAIN_INVALID && domain != each) continue;
    for (CUpti_CallbackId id = 1; id < kCallbackIdLimit; ++id)
      Enable(kProgram, on, static_cast<CUpti_CallbackDomain>(each), id);
  }
}

bool Subscription::IsEnabled(Side side, CUpti_CallbackDomain domain, CUpti_CallbackId id) const {
  if (domain >= kDomains || id >= kCallbackIdLimit) return side == kProgram;
  return (sides_[domain][id].load(std::memory_order_relaxed) & side) != 0;
}

void Subscription::DisableAll(Side side) {
  for (uint32_t each = 1; each < kDomains; ++each) {
    const auto domain = static_cast<CUpti_CallbackDomain>(each);
    for (CUpti_CallbackId id = 1; id < kCallbackIdLimit; ++id) {
      if (IsEnabled(side, domain, id)) Enable(side, false, domain, id);
    }
  }
}

}  // namespace brick::capture

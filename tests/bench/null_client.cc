// The baseline: a CUPTI client that asks for the launch callbacks and the kernel records, and does
// nothing with them.
#include <cupti.h>

#include <cstdlib>
#include <mutex>
#include <vector>

namespace {

constexpr size_t kBufferBytes = 128 << 10;

std::mutex mutex;
auto& spare = *new std::vector<uint8_t*>;  // NOLINT(bugprone-throwing-static-initialization)

void Lend(uint8_t** buffer, size_t* size, size_t* max_records) {
  const std::lock_guard lock(mutex);
  if (spare.empty()) spare.push_back(static_cast<uint8_t*>(std::malloc(kBufferBytes)));
  *buffer = spare.back();
  spare.pop_back();
  *size = kBufferBytes;
  *max_records = 0;
}

void TakeBack(CUcontext /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*size*/,
              size_t /*used*/) {
  const std::lock_guard lock(mutex);
  spare.push_back(buffer);
}

}  // namespace

extern "C" int InitializeInjection() {
  CUpti_SubscriberHandle handle = nullptr;
  cuptiSubscribe(
      &handle, [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {}, nullptr);
  cuptiEnableCallback(1, handle, CUPTI_CB_DOMAIN_RUNTIME_API,
                      CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000);
  cuptiEnableCallback(1, handle, CUPTI_CB_DOMAIN_DRIVER_API,
                      CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel);
  cuptiActivityRegisterCallbacks(Lend, TakeBack);
  cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  return 1;
}

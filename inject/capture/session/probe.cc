#include "inject/capture/session/probe.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "inject/capture/cupti/buffer_pool.h"
#include "inject/capture/cupti/cupti_library.h"
#include "inject/capture/cupti/cupti_search.h"
#include "inject/capture/session/environment.h"
#include "inject/capture/session/settings.h"
#include "inject/capture/stacks/objects.h"
#include "inject/capture/stacks/unwinder.h"
#include "inject/ring/probe.h"

namespace brick::capture {
namespace {

namespace key = ring::probe;

constinit std::atomic<int> answer_fd = -1;
constinit std::atomic<bool> injected = false;

void Tell(const char* name, std::string value = "") {
  std::ranges::replace(value, '\n', ' ');
  dprintf(answer_fd, "%s: %s\n", name, value.c_str());
}

std::string PathOf(void* library) {
  link_map* object = nullptr;
  if (library == nullptr || dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&object)) != 0)
    return "";
  return RealPath(object->l_name);
}

template <typename Function>
Function* Find(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

// The complaints go to stderr, in the form of answers.
void ProbeSettings() {
  const int errors = dup(STDERR_FILENO);
  if (errors < 0) return;
  dup2(answer_fd, STDERR_FILENO);
  ReadSettings();
  dup2(errors, STDERR_FILENO);
  close(errors);
}

void TryTracing(const CuptiLibrary& cupti) {
  const auto succeeds = [&](const char* call, CUptiResult result) {
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) Tell(key::kCuptiTaken);
    if (result != CUPTI_SUCCESS)
      Tell(key::kCuptiRefusal, std::string(call) + " failed with " + cupti.Describe(result));
    return result == CUPTI_SUCCESS;
  };
  const auto ignore_call = [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {};
  const auto lend = [](uint8_t** buffer, size_t* size, size_t* max_records) {
    *size = BufferPool::kBufferBytes;
    *buffer = static_cast<uint8_t*>(std::malloc(*size));
    *max_records = 0;
  };
  const auto ignore_buffer = [](CUcontext, uint32_t, uint8_t*, size_t, size_t) {};
  CUpti_SubscriberHandle subscriber = nullptr;
  if (succeeds("cuptiSubscribe", cupti.subscribe(&subscriber, ignore_call, nullptr)) &&
      succeeds("cuptiActivityRegisterCallbacks", cupti.register_buffers(lend, ignore_buffer))) {
    succeeds("cuptiActivityEnable", cupti.enable_activity(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
  }
}

void ProbeCupti() {
  // Load opens the same one, but would not have named it if it crashes.
  for (const std::string& candidate : CuptiCandidates()) {
    Tell(key::kCuptiOpening, candidate);
    if (void* library = dlopen(candidate.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
      Tell(key::kCupti, PathOf(library));
      break;
    }
  }
  std::string error;
  if (const std::optional<CuptiLibrary> cupti = CuptiLibrary::Load(error)) {
    Tell(key::kCuptiVersion, std::to_string(cupti->version));
    if (injected) TryTracing(*cupti);
  } else {
    Tell(key::kCuptiUnusable, error);
  }
  Tell(key::kCuptiDone);
}

void ProbeDriver() {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  auto* init = driver != nullptr ? Find<decltype(cuInit)>(driver, "cuInit") : nullptr;
  if (init == nullptr) {
    const char* reason = dlerror();
    return Tell(key::kDriverError, reason != nullptr ? reason : "");
  }
  Tell(key::kDriver, PathOf(driver));
  int number = 0;
  auto* get_version = Find<decltype(cuDriverGetVersion)>(driver, "cuDriverGetVersion");
  if (get_version != nullptr && get_version(&number) == CUDA_SUCCESS)
    Tell(key::kDriverVersion, std::to_string(number));

  const CUresult result = init(0);
  Tell(key::kInitResult, std::to_string(result));
  if (result != CUDA_SUCCESS) {
    const char* name = nullptr;
    auto* get_name = Find<decltype(cuGetErrorName)>(driver, "cuGetErrorName");
    if (get_name != nullptr && get_name(result, &name) == CUDA_SUCCESS && name != nullptr)
      Tell(key::kInitError, name);
  } else if (auto* get_count = Find<decltype(cuDeviceGetCount)>(driver, "cuDeviceGetCount");
             get_count != nullptr && get_count(&number) == CUDA_SUCCESS) {
    Tell(key::kDevices, std::to_string(number));
  }
}

}  // namespace

void Probe(int fd) {
  answer_fd = fd;
  Tell(key::kMagic, std::to_string(ring::kMagic));
  Tell(key::kBrickctl, FindBrickctl());
  ProbeSettings();
  std::vector<NativeFrame> frames;
  Unwind(__builtin_frame_address(0), frames);
  Tell(key::kUnwinder, std::to_string(frames.size()));
  ProbeDriver();
  if (!injected) ProbeCupti();
}

bool IsProbing() { return answer_fd >= 0; }

void ProbeCuptiForDriver() {
  injected = true;
  Tell(key::kInjected);
  ProbeCupti();
}

}  // namespace brick::capture

// Steps in which the host uses CUPTI itself, as torch.profiler does.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "inject/ring/apis.h"
#include "steps.h"
#include "tests/sim/driver/tracing.h"

namespace host {
namespace {

constexpr size_t kBufferBytes = 1 << 20;

void* Cupti() {
  void* library = dlopen("libcupti.so.13", RTLD_NOW);
  Expect(library != nullptr, "libcupti on the library path");
  return library;
}

#define CUPTI(function) reinterpret_cast<decltype(&(function))>(dlsym(Cupti(), #function))

void Lend(uint8_t** buffer, size_t* size, size_t* max_records) {
  *buffer = static_cast<uint8_t*>(std::malloc(kBufferBytes));
  *size = kBufferBytes;
  *max_records = 0;
}

void Subscribe(const Arguments& /*arguments*/) {
  CUpti_SubscriberHandle handle = nullptr;
  const auto ignore = [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {};
  Expect(CUPTI(cuptiSubscribe)(&handle, ignore, nullptr) == CUPTI_SUCCESS, "to subscribe first");
}

// Addresses that are looked up before CUDA starts lead past brick.
decltype(&cuptiActivityRegisterCallbacks) register_callbacks = nullptr;
decltype(&cuptiActivityEnable) enable_activity = nullptr;

void FindCupti(const Arguments& /*arguments*/) {
  if (register_callbacks != nullptr) return;
  register_callbacks = CUPTI(cuptiActivityRegisterCallbacks);
  enable_activity = CUPTI(cuptiActivityEnable);
}

void ActAsProfiler(const Arguments& arguments) {
  void* library = dlopen("libown_profiler.so", RTLD_NOW | RTLD_LOCAL);
  Expect(library != nullptr, "libown_profiler.so on the library path");
  reinterpret_cast<void (*)(const char*)>(dlsym(library, "ActAsProfiler"))(arguments[0].c_str());
}

// It frees whatever it is handed, its own or not.
void TakeBuffers(const Arguments& arguments) {
  FindCupti(arguments);
  const auto complete = [](CUcontext, uint32_t, uint8_t* buffer, size_t, size_t) {
    std::free(buffer);
  };
  register_callbacks(Lend, complete);
  enable_activity(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

// Writes the next buffer to buffer.bin, and prints each record's offset and kind.
void DumpBuffers(const Arguments& /*arguments*/) {
  const auto complete = [](CUcontext, uint32_t, uint8_t* buffer, size_t, size_t size) {
    std::ofstream("buffer.bin")
        .write(reinterpret_cast<char*>(buffer), static_cast<std::streamsize>(size));
    CUpti_Activity* record = nullptr;
    while (CUPTI(cuptiActivityGetNextRecord)(buffer, size, &record) == CUPTI_SUCCESS) {
      std::printf("%td %d\n", reinterpret_cast<uint8_t*>(record) - buffer, record->kind);
    }
    std::free(buffer);
  };
  CUPTI(cuptiActivityRegisterCallbacks)(Lend, complete);
  for (int kind = 1; kind < CUPTI_ACTIVITY_KIND_COUNT; ++kind) {
    if (kind != CUPTI_ACTIVITY_KIND_KERNEL && kind != CUPTI_ACTIVITY_KIND_GRAPH_TRACE) {
      CUPTI(cuptiActivityEnable)(static_cast<CUpti_ActivityKind>(kind));
    }
  }
}

void PrintCallbackNames(const Arguments& /*arguments*/) {
  for (const auto domain : {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_CB_DOMAIN_RUNTIME_API}) {
    for (uint32_t id = 1; id < 1024; ++id) {
      const char* name = nullptr;
      if (CUPTI(cuptiGetCallbackName)(domain, id, &name) == CUPTI_SUCCESS) {
        std::printf("%d %u %s\n", domain, id, name);
      }
    }
  }
}

void PrintRecordedApis(const Arguments& /*arguments*/) {
  for (const brick::ring::Api& api : brick::ring::kApis) {
    for (const uint16_t id : api.callback_ids) {
      if (id != 0) std::printf("%d %d %s\n", api.domain, id, std::string(api.name).c_str());
    }
  }
}

}  // namespace

Steps CuptiSteps() {
  return {
      {"dlopen",
       [](const Arguments& a) { Expect(dlopen(a[0].c_str(), RTLD_NOW) != nullptr, "a library"); }},
      {"flush",
       [](const Arguments&) {
         CUPTI(cuptiActivityFlushAll)
         (0);
       }},
      {"finalize",
       [](const Arguments&) {
         CUPTI(cuptiFinalize)
         ();
       }},
      {"fatal_error", [](const Arguments&) { sim::AttachedTool()->OnFatalError(); }},
      {"subscribe", Subscribe},
      {"find_cupti", FindCupti},
      {"profiler", ActAsProfiler},
      {"take_buffers", TakeBuffers},
      {"dump_buffers", DumpBuffers},
      {"callback_names", PrintCallbackNames},
      {"recorded_apis", PrintRecordedApis},
  };
}

}  // namespace host

// The CUPTI calls of the prebuilt clients. They go to the copy that the process has loaded, or else
// to GPU_CHECK_CUPTI, so one build fits CUPTI 12 and 13.
#include <cupti.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <initializer_list>

namespace {

void* OpenLibrary() {
  for (const char* name : {"libcupti.so.13", "libcupti.so.12"}) {
    if (void* loaded = dlopen(name, RTLD_LAZY | RTLD_NOLOAD)) return loaded;
  }
  const char* path = std::getenv("GPU_CHECK_CUPTI");
  return path != nullptr ? dlopen(path, RTLD_LAZY) : nullptr;
}

void* Find(const char* name) {
  static void* library = OpenLibrary();
  if (void* function = library != nullptr ? dlsym(library, name) : nullptr) return function;
  std::fprintf(stderr, "found no CUPTI with %s\n", name);
  std::_Exit(1);
}

}  // namespace

#define REAL(function)                                                              \
  [] {                                                                              \
    static auto* target = reinterpret_cast<decltype(&(function))>(Find(#function)); \
    return target;                                                                  \
  }()

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback,
                           void* user) {
  return REAL(cuptiSubscribe)(handle, callback, user);
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  return REAL(cuptiEnableCallback)(enable, handle, domain, id);
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
  return REAL(cuptiGetCallbackName)(domain, id, name);
}

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t* id) {
  return REAL(cuptiGetGraphNodeId)(node, id);
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  return REAL(cuptiActivityRegisterCallbacks)(request, complete);
}

// This line is the only sign that the do-nothing client is at work.
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  const CUptiResult result = REAL(cuptiActivityEnable)(kind);
  if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && result == CUPTI_SUCCESS)
    std::fputs("kernel records are on\n", stderr);
  return result;
}

CUptiResult cuptiActivityEnableAndDump(CUpti_ActivityKind kind) {
  return REAL(cuptiActivityEnableAndDump)(kind);
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute, size_t* size,
                                      void* value) {
  return REAL(cuptiActivitySetAttribute)(attribute, size, value);
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) { return REAL(cuptiActivityFlushAll)(flags); }

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t used, CUpti_Activity** record) {
  return REAL(cuptiActivityGetNextRecord)(buffer, used, record);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

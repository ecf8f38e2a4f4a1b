// Steps that call NVTX.
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtCuda.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <nvtx3/nvToolsExtSync.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <thread>

#include "steps.h"

namespace host {
namespace {

std::map<std::string, nvtxRangeId_t> started;

nvtxEventAttributes_t Attributes(nvtxMessageType_t type, nvtxMessageValue_t message) {
  nvtxEventAttributes_t attributes{};
  attributes.version = NVTX_VERSION;
  attributes.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  attributes.messageType = type;
  attributes.message = message;
  return attributes;
}

nvtxEventAttributes_t Ascii(const char* text) {
  return Attributes(NVTX_MESSAGE_TYPE_ASCII, {.ascii = text});
}

void NameThings() {
  nvtxNameOsThreadW(static_cast<uint32_t>(gettid()), L"first name");
  nvtxNameOsThreadA(static_cast<uint32_t>(gettid()), "named thread");
  nvtxNameCategoryA(1, "category");
  nvtxNameCategoryW(2, L"category");
  nvtxNameCuStreamA(nullptr, "stream");
  nvtxDomainResourceDestroy(nvtxDomainResourceCreate(nullptr, nullptr));
  nvtxDomainSyncUserDestroy(nvtxDomainSyncUserCreate(nullptr, nullptr));
}

void UseDomains() {
  nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
  Expect(domain == nvtxDomainCreateW(L"library"), "one handle for one name");
  const nvtxEventAttributes_t registered =
      Attributes(NVTX_MESSAGE_TYPE_REGISTERED,
                 {.registered = nvtxDomainRegisterStringA(domain, "registered")});
  const nvtxEventAttributes_t wide =
      Attributes(NVTX_MESSAGE_TYPE_REGISTERED,
                 {.registered = nvtxDomainRegisterStringW(domain, L"registered wide")});

  // The two stacks are independent, so these overlap without nesting.
  Expect(nvtxRangePushA("default") == 0, "depth 0");
  Expect(nvtxDomainRangePushEx(domain, &registered) == 0, "a domain to have its own depth");
  Expect(nvtxRangePop() == 0, "depth 0");
  nvtxDomainMarkEx(domain, &wide);
  Expect(nvtxRangePop() < 0, "an error from an empty stack");
  Expect(nvtxRangePopPayload(domain, nullptr, 0) == 0, "a payload pop to share the stack");
  nvtxDomainRangeEnd(domain, nvtxDomainRangeStartEx(domain, &wide));
  nvtxDomainDestroy(domain);
}

void UseEveryCall(const Arguments& /*arguments*/) {
  errno = EDOM;
  NameThings();
  const nvtxEventAttributes_t ascii = Ascii("ex");
  const nvtxEventAttributes_t wide = Attributes(NVTX_MESSAGE_TYPE_UNICODE, {.unicode = L"é€𝄞"});
  Expect(nvtxRangePushA("a") == 0 && nvtxRangePushW(L"w") == 1 && nvtxRangePushEx(&wide) == 2,
         "depths to count up");
  nvtxMarkA("mark a");
  nvtxMarkW(L"mark w");
  nvtxMarkEx(&ascii);
  for (int depth = 2; depth >= 0; --depth) Expect(nvtxRangePop() == depth, "depths to count down");
  nvtxRangeEnd(nvtxRangeStartA("start a"));
  nvtxRangeEnd(nvtxRangeStartW(L"start w"));
  nvtxRangeEnd(nvtxRangeStartEx(&ascii));
  UseDomains();

  // An old caller's struct ends before the message, and null is no crash.
  nvtxEventAttributes_t old = Ascii("past the end");
  old.size = offsetof(nvtxEventAttributes_t, messageType);
  nvtxMarkEx(&old);
  nvtxMarkEx(nullptr);
  nvtxMarkA(nullptr);
  nvtxRangeEnd(0);
  Expect(errno == EDOM, "errno to be left alone");
}

void UseEveryCallFromThreads(const Arguments& arguments) {
  std::vector<std::jthread> threads;
  for (int64_t i = 0; i < arguments.Number(0); ++i) threads.emplace_back(UseEveryCall, arguments);
}

// unique:N launches a kernel in each of N ranges whose names differ only by a counter.
void LaunchInUniqueRanges(const Arguments& arguments) {
  for (int64_t i = 0; i < arguments.Number(0); ++i) {
    nvtxRangePushA(("aten::mul, op_id = " + std::to_string(i)).c_str());
    Launch("mul");
    nvtxRangePop();
  }
}

// Many overlap on this thread, and another ends them.
void StartRequests(const Arguments& arguments) {
  std::vector<nvtxRangeId_t> ids(static_cast<size_t>(arguments.Number(0)));
  for (nvtxRangeId_t& id : ids) id = nvtxRangeStartA("request");
  std::jthread([&] {
    for (const nvtxRangeId_t id : ids) nvtxRangeEnd(id);
  });
}

void Nest(const Arguments& arguments) {
  const auto depth = static_cast<int>(arguments.Number(0));
  for (int i = 0; i < depth; ++i) Expect(nvtxRangePushA("deep") == i, "depths to count up");
  for (int i = depth; i-- > 0;) Expect(nvtxRangePop() == i, "depths to count down");
}

}  // namespace

Steps NvtxSteps() {
  return {
      {"push", [](const Arguments& a) { nvtxRangePushA(a[0].c_str()); }},
      {"pop", [](const Arguments&) { nvtxRangePop(); }},
      {"start", [](const Arguments& a) { started[a[0]] = nvtxRangeStartA(a[0].c_str()); }},
      {"end", [](const Arguments& a) { nvtxRangeEnd(started.at(a[0])); }},
      {"start_elsewhere",
       [](const Arguments& a) {
         std::jthread([&] { started[a[0]] = nvtxRangeStartA(a[0].c_str()); });
       }},
      {"end_elsewhere",
       [](const Arguments& a) { std::jthread([&] { nvtxRangeEnd(started.at(a[0])); }); }},
      {"launch_elsewhere", [](const Arguments& a) { std::jthread([&] { Launch(a[0]); }); }},
      {"every_nvtx_call", UseEveryCall},
      {"every_nvtx_call_from", UseEveryCallFromThreads},
      {"unique", LaunchInUniqueRanges},
      {"requests", StartRequests},
      {"nest", Nest},
  };
}

}  // namespace host

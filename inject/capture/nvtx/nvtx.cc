#include "inject/capture/nvtx/nvtx.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <bit>
#include <cstddef>
#include <string>

#include "inject/capture/nvtx/annotations.h"
#include "inject/capture/nvtx/gemm_log.h"
#include "inject/capture/nvtx/nccl_payloads.h"
#include "inject/capture/nvtx/nvtx_strings.h"
#include "inject/capture/session/own_cost.h"
#include "inject/capture/session/thread_recorder.h"

namespace brick::capture {
namespace {

constexpr size_t kMaxDomainBytes = 256;

// Both kinds of handle point at an interned string. The null domain is the default one.
std::string_view TextOf(const void* handle) {
  return handle == nullptr ? std::string_view() : *static_cast<const std::string*>(handle);
}

// The text of an event, in any of the forms that NVTX passes it in.
class Message {
 public:
  explicit Message(const char* text) : view_(Narrow(text)) {}
  explicit Message(const wchar_t* text) : converted_(ToUtf8(text)), view_(converted_) {}
  explicit Message(const nvtxEventAttributes_t* attributes) {
    constexpr size_t kNeeded = offsetof(nvtxEventAttributes_t, message) + sizeof(void*);
    if (attributes == nullptr || attributes->size < kNeeded) return;
    const nvtxMessageValue_t& value = attributes->message;
    if (attributes->messageType == NVTX_MESSAGE_TYPE_ASCII) {
      view_ = Narrow(value.ascii);
    } else if (attributes->messageType == NVTX_MESSAGE_TYPE_UNICODE) {
      view_ = converted_ = ToUtf8(value.unicode);
    } else if (attributes->messageType == NVTX_MESSAGE_TYPE_REGISTERED) {
      view_ = TextOf(value.registered);
    }
  }
  Message(const Message&) = delete;
  Message& operator=(const Message&) = delete;

  std::string_view view() const { return view_; }

 private:
  std::string converted_;
  std::string_view view_;
};

using Attributes = const nvtxEventAttributes_t*;
using Ascii = const char*;
using Wide = const wchar_t*;

template <typename Text>
void Mark(nvtxDomainHandle_t domain, Text text) {
  ThreadRecorder::With([&](ThreadRecorder& r) { r.Mark({TextOf(domain), Message(text).view()}); });
}

template <typename Text>
nvtxRangeId_t Start(nvtxDomainHandle_t domain, Text text) {
  nvtxRangeId_t id = 0;
  ThreadRecorder::With([&](ThreadRecorder& r) {
    id = r.Start({TextOf(domain), Message(text).view()});
  });
  return id;
}

void End(nvtxDomainHandle_t /*domain*/, nvtxRangeId_t id) {
  ThreadRecorder::With([&](ThreadRecorder& r) { r.End(id); });
}

template <typename Text>
[[gnu::flatten]] int Push(nvtxDomainHandle_t domain, Text text) {
  ThreadState& state = ThisThread();
  const CallTimer timer(CallTimer::IsDue(state));
  int depth = NVTX_NO_PUSH_POP_TRACKING;
  ThreadRecorder::With(state, [&](ThreadRecorder& r) {
    depth = r.Push({TextOf(domain), Message(text).view()});
  });
  return depth;
}

[[gnu::flatten]] int Pop(nvtxDomainHandle_t domain) {
  ThreadState& state = ThisThread();
  const CallTimer timer(CallTimer::IsDue(state));
  int depth = NVTX_NO_PUSH_POP_TRACKING;
  ThreadRecorder::With(state, [&](ThreadRecorder& r) { depth = r.Pop(TextOf(domain)); });
  return depth;
}

void RecordPayload(nvtxDomainHandle_t domain, const void* payloads, size_t count) {
  if (TextOf(domain) != kNcclDomain) return;
  if (const std::optional<ring::NcclPayload> payload = ReadNcclPayload(payloads, count)) {
    ThreadRecorder::With([&](ThreadRecorder& r) { r.RecordPayload(*payload); });
  }
}

bool HasPayload(Attributes attributes) {
  return attributes != nullptr && attributes->size >= sizeof(*attributes) &&
         attributes->payloadType != NVTX_PAYLOAD_UNKNOWN;
}

std::optional<uint64_t> IntegerPayload(Attributes attributes) {
  if (!HasPayload(attributes)) return std::nullopt;
  switch (attributes->payloadType) {
    case NVTX_PAYLOAD_TYPE_UNSIGNED_INT64:
    case NVTX_PAYLOAD_TYPE_INT64:
      return attributes->payload.ullValue;
    case NVTX_PAYLOAD_TYPE_UNSIGNED_INT32:
      return attributes->payload.uiValue;
    case NVTX_PAYLOAD_TYPE_INT32:
      return attributes->payload.iValue;
    default:
      return std::nullopt;
  }
}

void MarkInDomain(nvtxDomainHandle_t domain, Attributes attributes) {
  bool is_directive = false;
  if (TextOf(domain) == kDirectiveDomain)
    Guarded([&] {
      is_directive =
          Obey({Message(attributes).view(), IntegerPayload(attributes), HasPayload(attributes)});
    });
  if (!is_directive) Mark(domain, attributes);
}

// The libraries have domains of their own.
int PushInDomain(nvtxDomainHandle_t domain, Attributes attributes) {
  constexpr auto kExtendedPayload = static_cast<int32_t>(0xDFBD0009);
  if (TextOf(domain) == kCublasDomain) Guarded(ListenToCublasLt);
  const int depth = Push(domain, attributes);
  if (attributes != nullptr && attributes->size >= sizeof(*attributes) &&
      attributes->payloadType == kExtendedPayload) {
    RecordPayload(domain, std::bit_cast<const void*>(attributes->payload.ullValue),
                  static_cast<uint32_t>(attributes->reserved0));
  }
  return depth;
}

uint64_t RegisterSchema(nvtxDomainHandle_t domain, const void* attributes) {
  uint64_t id = 0;
  Guarded([&] { id = RegisterPayloadSchema(TextOf(domain), attributes); });
  return id;
}

template <auto kFunction, typename... Arguments>
auto InDefaultDomain(Arguments... arguments) {
  return kFunction(nullptr, arguments...);
}

template <typename Text>
void NameThread(uint32_t thread, Text name) {
  Guarded([&] {
    if (Session* session = Session::Get()) {
      session->WriteControl(ring::ThreadName{thread}, Message(name).view());
    }
  });
}

template <typename Text>
const void* RegisterString(nvtxDomainHandle_t /*domain*/, Text text) {
  const void* handle = nullptr;
  Guarded([&] { handle = Intern(Message(text).view()); });
  return handle;
}

template <typename Text>
const void* CreateDomain(Text name) {
  const void* handle = nullptr;
  Guarded([&] { handle = Intern(Message(name).view().substr(0, kMaxDomainBytes)); });
  return handle;
}

class Table {
 public:
  Table(const NvtxExportTableCallbacks& callbacks, NvtxCallbackModule module) {
    if (callbacks.GetModuleFunctionTable(module, &slots_, &size_) == 0) size_ = 0;
  }

  template <typename Function>
  void Set(unsigned id, Function* function) {
    if (id < size_ && slots_[id] != nullptr) {
      *slots_[id] = reinterpret_cast<NvtxFunctionPointer>(function);
    }
  }

 private:
  NvtxFunctionTable slots_ = nullptr;
  unsigned size_ = 0;
};

// The payload extension's types, which toolkits before 13.0 do not ship.
struct ExtensionSegment {
  size_t id;
  size_t slot_count;
  intptr_t* slots;
};
struct ExtensionModule {
  uint16_t nvtx_version;
  uint16_t struct_size;
  uint16_t module_id;
  uint16_t compat_id;
  size_t segment_count;
  ExtensionSegment* segments;
};

}  // namespace

void FillNvtxTables(const void* (*get_export_table)(uint32_t)) {
  const auto* callbacks =
      static_cast<const NvtxExportTableCallbacks*>(get_export_table(NVTX_ETID_CALLBACKS));
  if (callbacks == nullptr) return;

  // NVTX turns the slots that are left alone into no-ops.
  Table core(*callbacks, NVTX_CB_MODULE_CORE);
  core.Set(NVTX_CBID_CORE_MarkEx, &InDefaultDomain<Mark<Attributes>, Attributes>);
  core.Set(NVTX_CBID_CORE_MarkA, &InDefaultDomain<Mark<Ascii>, Ascii>);
  core.Set(NVTX_CBID_CORE_MarkW, &InDefaultDomain<Mark<Wide>, Wide>);
  core.Set(NVTX_CBID_CORE_RangeStartEx, &InDefaultDomain<Start<Attributes>, Attributes>);
  core.Set(NVTX_CBID_CORE_RangeStartA, &InDefaultDomain<Start<Ascii>, Ascii>);
  core.Set(NVTX_CBID_CORE_RangeStartW, &InDefaultDomain<Start<Wide>, Wide>);
  core.Set(
      NVTX_CBID_CORE_RangeEnd, +[](nvtxRangeId_t id) { End(nullptr, id); });
  core.Set(NVTX_CBID_CORE_RangePushEx, &InDefaultDomain<Push<Attributes>, Attributes>);
  core.Set(NVTX_CBID_CORE_RangePushA, &InDefaultDomain<Push<Ascii>, Ascii>);
  core.Set(NVTX_CBID_CORE_RangePushW, &InDefaultDomain<Push<Wide>, Wide>);
  core.Set(
      NVTX_CBID_CORE_RangePop, +[] { return Pop(nullptr); });
  core.Set(NVTX_CBID_CORE_NameOsThreadA, &NameThread<Ascii>);
  core.Set(NVTX_CBID_CORE_NameOsThreadW, &NameThread<Wide>);

  Table domains(*callbacks, NVTX_CB_MODULE_CORE2);
  domains.Set(NVTX_CBID_CORE2_DomainMarkEx, &MarkInDomain);
  domains.Set(NVTX_CBID_CORE2_DomainRangeStartEx, &Start<Attributes>);
  domains.Set(NVTX_CBID_CORE2_DomainRangeEnd, &End);
  domains.Set(NVTX_CBID_CORE2_DomainRangePushEx, &PushInDomain);
  domains.Set(NVTX_CBID_CORE2_DomainRangePop, &Pop);
  domains.Set(NVTX_CBID_CORE2_DomainRegisterStringA, &RegisterString<Ascii>);
  domains.Set(NVTX_CBID_CORE2_DomainRegisterStringW, &RegisterString<Wide>);
  domains.Set(NVTX_CBID_CORE2_DomainCreateA, &CreateDomain<Ascii>);
  domains.Set(NVTX_CBID_CORE2_DomainCreateW, &CreateDomain<Wide>);
}

// Only NCCL's payloads are read. Their push and pop share the core's stack: NCCL opens a range with
// the core call and closes it with nvtxRangePopPayload.
void FillNvtxExtension(void* module_info) {
  constexpr uint16_t kPayloadModule = 2;
  enum Slot { kRegisterSchema = 0, kMark = 2, kPush, kPop, kStart, kEnd, kSlotsNeeded };
  const auto& module = *static_cast<const ExtensionModule*>(module_info);
  if (module.module_id != kPayloadModule || module.compat_id >> 8 != 1 ||
      module.segment_count == 0 || module.segments[0].slot_count < kSlotsNeeded) {
    return;
  }
  const auto set = [&](Slot slot, auto* function) {
    module.segments[0].slots[slot] = reinterpret_cast<intptr_t>(function);
  };
  set(
      kMark, +[](nvtxDomainHandle_t domain, const void*, size_t) { Mark(domain, ""); });
  set(
      kPush, +[](nvtxDomainHandle_t domain, const void*, size_t) { return Push(domain, ""); });
  set(
      kPop, +[](nvtxDomainHandle_t domain, const void* payloads, size_t count) {
        RecordPayload(domain, payloads, count);
        return Pop(domain);
      });
  set(kRegisterSchema, &RegisterSchema);
  set(
      kStart, +[](nvtxDomainHandle_t domain, const void*, size_t) { return Start(domain, ""); });
  set(
      kEnd,
      +[](nvtxDomainHandle_t domain, nvtxRangeId_t id, const void*, size_t) { End(domain, id); });
}

}  // namespace brick::capture

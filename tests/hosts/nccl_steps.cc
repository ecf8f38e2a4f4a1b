// Steps that tell NVTX what NCCL does, from 2.25 on, and launch its kernels.
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>

#include <array>
#include <cstddef>

#include "steps.h"

namespace host {
namespace {

struct NcclPayload {
  uint64_t communicator;
  uint64_t value;
};

nvtxDomainHandle_t NcclDomain() {
  static auto* const domain = nvtxDomainCreateA("NCCL");
  return domain;
}

uint64_t SchemaWith(const char* value_name) {
  std::array<nvtxPayloadSchemaEntry_t, 2> entries{};
  entries[0].type = entries[1].type = NVTX_PAYLOAD_ENTRY_TYPE_UINT64;
  entries[0].name = "NCCL communicator ID";
  entries[1].name = value_name;
  nvtxPayloadSchemaAttr_t attributes{};
  attributes.fieldMask =
      NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES;
  attributes.type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC;
  attributes.entries = entries.data();
  attributes.numEntries = entries.size();
  return nvtxPayloadSchemaRegister(NcclDomain(), &attributes);
}

void PushNccl(const std::string& name, uint64_t schema, int64_t communicator, int64_t value) {
  const NcclPayload payload{static_cast<uint64_t>(communicator), static_cast<uint64_t>(value)};
  const nvtxPayloadData_t data{schema, sizeof(payload), &payload};
  nvtxEventAttributes_t attributes{};
  attributes.version = NVTX_VERSION;
  attributes.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
  attributes.message.ascii = name.c_str();
  attributes.payloadType = NVTX_PAYLOAD_TYPE_EXT;
  attributes.reserved0 = 1;
  attributes.payload.ullValue = reinterpret_cast<uintptr_t>(&data);
  nvtxDomainRangePushEx(NcclDomain(), &attributes);
}

// communicator:ID:RANKS
void MakeCommunicator(const Arguments& arguments) {
  static const uint64_t schema = SchemaWith("No. of ranks");
  PushNccl("ncclCommInitRank", schema, arguments.Number(0), arguments.Number(1));
  nvtxDomainRangePop(NcclDomain());
}

// nccl:CALL:ID:BYTES:MILLISECONDS
void CallNccl(const Arguments& arguments) {
  static const uint64_t schema = SchemaWith("Message size [bytes]");
  PushNccl("nccl" + arguments[0], schema, arguments.Number(1), arguments.Number(2));
  LaunchFor("ncclDevKernel_Generic", arguments.Number(3));
  nvtxDomainRangePop(NcclDomain());
}

}  // namespace

Steps NcclSteps() { return {{"communicator", MakeCommunicator}, {"nccl", CallNccl}}; }

}  // namespace host

// Activity records, byte for byte as each version of CUPTI lays them out.
#pragma once

#include <cupti.h>

#include <array>
#include <cstddef>

#include "tests/sim/driver/tracing.h"

namespace sim {

// In the simulated version. 0 for a kind that is not simulated.
size_t RecordBytes(CUpti_ActivityKind kind);

struct Record {
  alignas(8) std::array<uint8_t, 256> bytes;
  size_t size = 0;
  size_t end_offset = 0;  // Of its `end` field.
  int64_t done_ns = 0;
};

Record MakeRecord(const Operation& operation, Correlation correlation);
Record MakeDeviceRecord(uint32_t device);
Record MakeApiRecord(CUpti_ActivityKind kind, uint32_t id, int64_t start_ns,
                     const CUpti_CallbackData& call);
Record MakeExternalRecord(CUpti_ExternalCorrelationKind kind, uint64_t id, uint32_t correlation);

// Later records have their times on this clock. It needs CuptiLock.
void ReplaceClock(CUpti_TimestampCallbackFunc clock);

}  // namespace sim

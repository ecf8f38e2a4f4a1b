#include "inject/capture/cupti/buffer_records.h"

#include "inject/capture/cupti/kernel_shapes.h"

namespace brick::capture {
namespace {

// Another core has written the buffer, so none of it is in this core's cache.
void PrefetchAhead(const uint8_t* record) {
  constexpr size_t kAheadBytes = 2048;
#pragma GCC unroll 4
  for (size_t at = 0; at < sizeof(KernelActivity); at += 64)
    __builtin_prefetch(record + kAheadBytes + at);
}

CUpti_Activity* RecordAt(uint8_t* address) { return reinterpret_cast<CUpti_Activity*>(address); }

}  // namespace

// Only CUPTI knows its version's record sizes. All records of a kind have one size, so once CUPTI
// has stepped over a kernel, the kernels that follow each other are found without a call.
[[gnu::noinline]] BufferRecords BufferRecords::Find(const CuptiLibrary& cupti,
                                                    std::span<uint8_t> buffer) {
  BufferRecords records;
  records.list.reserve(buffer.size() / sizeof(KernelActivity) + 1);
  uint8_t* const end = buffer.data() + buffer.size();
  for (CUpti_Activity* record = nullptr;;) {
    CUpti_Activity* const before = record;
    const CUptiResult result = cupti.next_record(buffer.data(), buffer.size(), &record);
    if (result != CUPTI_SUCCESS) {
      if (result != CUPTI_ERROR_MAX_LIMIT_REACHED) records.error = result;
      return records;
    }
    auto* at = reinterpret_cast<uint8_t*>(record);
    PrefetchAhead(at);
    records.list.push_back(record);
    const CUpti_ActivityKind kind = record->kind;
    if (before == nullptr || before->kind != kind || !IsAKernel(record)) continue;
    const ptrdiff_t bytes = at - reinterpret_cast<uint8_t*>(before);
    while (end - at >= 2 * bytes && RecordAt(at + bytes)->kind == kind) {
      at += bytes;
      PrefetchAhead(at);
      records.list.push_back(RecordAt(at));
    }
    record = RecordAt(at);
  }
}

}  // namespace brick::capture

// Grows and shrinks one range of addresses, as PyTorch's expandable segments do.
#include <cuda.h>

#include "probes/probe.h"

#define DRIVER(function, ...) \
  CHECK(static_cast<cudaError_t>(Driver<decltype(function)>(#function)(__VA_ARGS__)))

int main() {
  constexpr size_t kPieces = 3, kBytes = 32 << 20;
  Tick("work");
  CUmemAllocationProp memory{};
  memory.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  memory.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  const CUmemAccessDesc access{memory.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUdeviceptr start = 0;
  DRIVER(cuMemAddressReserve, &start, kPieces * kBytes, 0, 0, 0);
  CUmemGenericAllocationHandle handles[kPieces];
  for (size_t i = 0; i < kPieces; ++i) {
    DRIVER(cuMemCreate, &handles[i], kBytes, &memory, 0);
    DRIVER(cuMemMap, start + i * kBytes, kBytes, 0, handles[i], 0);
    DRIVER(cuMemSetAccess, start + i * kBytes, kBytes, &access, 1);
  }
  Wait();
  DRIVER(cuMemUnmap, start, kBytes);
  DRIVER(cuMemRelease, handles[0]);
  Launched("work", 1);
  std::printf("memory: %zu %zu %zu\n", kPieces, kPieces * kBytes, (kPieces - 1) * kBytes);
}

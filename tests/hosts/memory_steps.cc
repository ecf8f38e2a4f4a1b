// Steps that allocate. Each allocation has a name, by which it is freed.
#include <cuda_runtime_api.h>

#include <utility>

#include "steps.h"

namespace host {
namespace {

std::map<std::string, void*> pointers;

size_t Bytes(const Arguments& arguments) { return static_cast<size_t>(arguments.Number(1)); }

// As llama.cpp's pool does: each piece is mapped behind the last, and its handle released at once.
CUdeviceptr pool = 0;
size_t pool_bytes = 0;

// map:BYTES[:TIMES] maps one piece of memory that many times.
void Map(const Arguments& arguments) {
  if (pool == 0) cuMemAddressReserve(&pool, size_t{1} << 32, 0, 0, 0);
  const auto bytes = static_cast<size_t>(arguments.Number(0));
  CUmemAllocationProp memory{};
  memory.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  CUmemGenericAllocationHandle handle = 0;
  cuMemCreate(&handle, bytes, &memory, 0);
  for (int64_t times = arguments.words.size() > 1 ? arguments.Number(1) : 1; times > 0; --times) {
    Expect(cuMemMap(pool + pool_bytes, bytes, 0, handle, 0) == CUDA_SUCCESS, "to map memory");
    pool_bytes += bytes;
  }
  cuMemRelease(handle);
}

}  // namespace

Steps MemorySteps() {
  return {
      {"malloc", [](const Arguments& a) { cudaMalloc(&pointers[a[0]], Bytes(a)); }},
      {"malloc_host", [](const Arguments& a) { cudaMallocHost(&pointers[a[0]], Bytes(a)); }},
      {"malloc_async",
       [](const Arguments& a) { cudaMallocAsync(&pointers[a[0]], Bytes(a), nullptr); }},
      {"malloc_managed", [](const Arguments& a) { cudaMallocManaged(&pointers[a[0]], Bytes(a)); }},
      {"prefetch_to_host",
       [](const Arguments& a) {
         cudaMemPrefetchAsync(pointers.at(a[0]), 0, {cudaMemLocationTypeHost, 0}, 0);
       }},
      {"map", Map},
      {"unmap_all", [](const Arguments&) { cuMemUnmap(pool, std::exchange(pool_bytes, 0)); }},
      {"free", [](const Arguments& a) { cudaFree(pointers.at(a[0])); }},
      {"free_host", [](const Arguments& a) { cudaFreeHost(pointers.at(a[0])); }},
      {"free_async", [](const Arguments& a) { cudaFreeAsync(pointers.at(a[0]), nullptr); }},
  };
}

}  // namespace host

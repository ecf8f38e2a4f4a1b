// Steps that allocate. Each allocation has a name, by which it is freed.
#include <cuda_runtime_api.h>

#include "steps.h"

namespace host {
namespace {

std::map<std::string, void*> pointers;

size_t Bytes(const Arguments& arguments) { return static_cast<size_t>(arguments.Number(1)); }

}  // namespace

Steps MemorySteps() {
  return {
      {"malloc", [](const Arguments& a) { cudaMalloc(&pointers[a[0]], Bytes(a)); }},
      {"malloc_host", [](const Arguments& a) { cudaMallocHost(&pointers[a[0]], Bytes(a)); }},
      {"malloc_async",
       [](const Arguments& a) { cudaMallocAsync(&pointers[a[0]], Bytes(a), nullptr); }},
      {"free", [](const Arguments& a) { cudaFree(pointers.at(a[0])); }},
      {"free_host", [](const Arguments& a) { cudaFreeHost(pointers.at(a[0])); }},
      {"free_async", [](const Arguments& a) { cudaFreeAsync(pointers.at(a[0]), nullptr); }},
  };
}

}  // namespace host

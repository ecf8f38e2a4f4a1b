// The calls that differ between CUDA 12 and 13. scripts/with-real compiles this file again with
// CUDA 12's headers, so it includes none of the simulation's, which need CUDA 13's.
#include <cuda_runtime_api.h>

#include <climits>
#include <cstring>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  const auto get = [&](cudaDeviceAttr attribute) {
    int value = 0;
    cudaDeviceGetAttribute(&value, attribute, device);
    return value;
  };
  const auto get_size = [&](cudaDeviceAttr attribute) {
    return static_cast<size_t>(get(attribute));
  };
  cudaDeviceProp& out = *properties = {};
  size_t free_bytes = 0;
  if (const cudaError_t error = cudaMemGetInfo(&free_bytes, &out.totalGlobalMem)) return error;
  std::strncpy(out.name, "Simulated GPU", sizeof(out.name) - 1);
  out.major = get(cudaDevAttrComputeCapabilityMajor);
  out.multiProcessorCount = get(cudaDevAttrMultiProcessorCount);
  out.warpSize = get(cudaDevAttrWarpSize);
  out.maxThreadsPerBlock = out.maxThreadsDim[0] = out.maxThreadsDim[1] =
      get(cudaDevAttrMaxThreadsPerBlock);
  out.maxThreadsDim[2] = 64;
  out.maxGridSize[0] = INT_MAX;
  out.maxGridSize[1] = out.maxGridSize[2] = 65535;
  out.maxThreadsPerMultiProcessor = get(cudaDevAttrMaxThreadsPerMultiProcessor);
  out.maxBlocksPerMultiProcessor = 32;
  out.regsPerBlock = out.regsPerMultiprocessor = get(cudaDevAttrMaxRegistersPerBlock);
  out.sharedMemPerBlock = get_size(cudaDevAttrMaxSharedMemoryPerBlock);
  out.sharedMemPerBlockOptin = get_size(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  out.sharedMemPerMultiprocessor = get_size(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  out.l2CacheSize = get(cudaDevAttrL2CacheSize);
  out.memoryBusWidth = get(cudaDevAttrGlobalMemoryBusWidth);
  out.cooperativeLaunch = out.unifiedAddressing = out.managedMemory = out.concurrentKernels = 1;
  return cudaSuccess;
}

#if CUDART_VERSION < 13000
extern "C" cudaError_t CaptureInfoOfCuda13(cudaStream_t, cudaStreamCaptureStatus*,
                                           unsigned long long*, cudaGraph_t*,
                                           const cudaGraphNode_t**, const void**,
                                           size_t*) __asm__("cudaStreamGetCaptureInfo");

cudaError_t cudaStreamGetCaptureInfo_v2(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                        unsigned long long* id, cudaGraph_t* graph,
                                        const cudaGraphNode_t** after, size_t* count) {
  return CaptureInfoOfCuda13(stream, status, id, graph, after, nullptr, count);
}

cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* status) {
  return cudaGetDriverEntryPointByVersion(name, function, CUDART_VERSION, flags, status);
}
#endif
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// The simulated libcudart.so.13: each call wraps the driver call that does its work.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <array>
#include <map>
#include <mutex>
#include <utility>

#include "tests/sim/runtime/runtime_call.h"

namespace {

using sim::runtime::Address;
using sim::runtime::last_error;
using sim::runtime::Traced;

struct Fatbin {
  const void* wrapper;
  CUmodule library = nullptr;
};

struct Kernel {
  Fatbin* fatbin;
  std::string name;
  CUfunction handle = nullptr;
};

std::mutex& RegistryMutex() {
  static auto& mutex = *new std::mutex;
  return mutex;
}

// By the address of its host stub.
Kernel& KernelAt(const void* stub, const Kernel* to_register = nullptr) {
  static auto& kernels = *new std::map<const void*, Kernel>;
  const std::lock_guard lock(RegistryMutex());
  if (to_register != nullptr) kernels[stub] = *to_register;
  const auto entry = kernels.find(stub);
  if (entry == kernels.end()) sim::Violation("a kernel was launched that was never registered");
  return entry->second;
}

// A fatbin is loaded inside the first launch from it, and its kernels are CUkernels.
CUfunction Load(Kernel& kernel) {
  const std::lock_guard lock(RegistryMutex());
  if (kernel.handle != nullptr) return kernel.handle;
  Fatbin& fatbin = *kernel.fatbin;
  const int64_t start_ns = fatbin.library == nullptr ? sim::NowNs() : 0;
  if (sim::GetOptions().silent_runtime_loads != 0) {
    if (fatbin.library == nullptr)
      fatbin.library = sim::LoadModule(fatbin.wrapper, /*is_lazy=*/true);
    sim::GetFunction(&kernel.handle, fatbin.library, kernel.name.c_str(), /*is_kernel=*/true);
  } else {
    auto* library = reinterpret_cast<CUlibrary*>(&fatbin.library);
    if (fatbin.library == nullptr)
      cuLibraryLoadData(library, fatbin.wrapper, nullptr, nullptr, 0, nullptr, nullptr, 0);
    cuLibraryGetKernel(reinterpret_cast<CUkernel*>(&kernel.handle), *library, kernel.name.c_str());
  }
  if (start_ns != 0) {
    sim::Trace({.kind = CUPTI_ACTIVITY_KIND_OVERHEAD,
                .start_ns = start_ns,
                .end_ns = sim::NowNs(),
                .detail = CUPTI_ACTIVITY_OVERHEAD_RUNTIME_TRIGGERED_MODULE_LOADING});
  }
  return kernel.handle;
}

cudaError_t Launch(uint32_t id, Kernel& kernel, dim3 grid, dim3 block, void** arguments,
                   size_t shared_bytes, cudaStream_t stream) {
  const auto shared = static_cast<unsigned>(shared_bytes);
  const auto launch = [&] {
    CUfunction function = Load(kernel);
    if (function == nullptr) return CUDA_ERROR_NO_BINARY_FOR_GPU;
    if (sim::GetOptions().silent_nested_launch != 0) {
      return sim::Launch(function, {grid.x, grid.y, grid.z, block.x, block.y, block.z, shared,
                                    stream, nullptr, 0});
    }
    return cuLaunchKernel(function, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared,
                          stream, arguments, nullptr);
  };
  return Traced(id, launch, kernel.name.c_str());
}

struct Configuration {
  dim3 grid;
  dim3 block;
  size_t shared_bytes;
  cudaStream_t stream;
};

// Plain data, since kernels may be launched after thread-local destructors have run.
thread_local constinit std::array<Configuration, 8> configurations = {};
thread_local size_t configuration_count = 0;

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

// What nvcc's generated code calls.

void** __cudaRegisterFatBinary(void* wrapper) {
  return reinterpret_cast<void**>(new Fatbin{wrapper});
}
void __cudaRegisterFatBinaryEnd(void** /*handle*/) {}
void __cudaUnregisterFatBinary(void** /*handle*/) {}
void __cudaRegisterVar(void** /*handle*/, char* /*on_host*/, char* /*on_device*/,
                       const char* /*name*/, int /*is_extern*/, size_t /*bytes*/,
                       int /*is_constant*/, int /*is_global*/) {}
char __cudaInitModule(void** /*handle*/) { return 1; }

void __cudaRegisterFunction(void** handle, const char* stub, char* /*device_function*/,
                            const char* name, int /*thread_limit*/, uint3* /*thread*/,
                            uint3* /*block*/, dim3* /*block_size*/, dim3* /*grid*/, int* /*warp*/) {
  const Kernel kernel{reinterpret_cast<Fatbin*>(handle), name};
  KernelAt(stub, &kernel);
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
  configurations.at(configuration_count++) = {grid, block, shared_bytes, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                                       void* stream) {
  const Configuration& pushed = configurations.at(--configuration_count);
  *grid = pushed.grid;
  *block = pushed.block;
  *shared_bytes = pushed.shared_bytes;
  *static_cast<cudaStream_t*>(stream) = pushed.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* stub) {
  *kernel = reinterpret_cast<cudaKernel_t>(&KernelAt(stub));
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  const bool as_505 = sim::GetOptions().launch_as_505 != 0;
  return Launch(as_505 ? ID(__cudaLaunchKernel_v13000) : ID(cudaLaunchKernel_v7000),
                *reinterpret_cast<Kernel*>(kernel), grid, block, arguments, shared_bytes, stream);
}

// The public API.

cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  return Launch(ID(cudaLaunchKernel_v7000), KernelAt(stub), grid, block, arguments, shared_bytes,
                stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* stub,
                                void** arguments) {
  const dim3& grid = config->gridDim;
  const dim3& block = config->blockDim;
  const CUlaunchConfig launch{grid.x,
                              grid.y,
                              grid.z,
                              block.x,
                              block.y,
                              block.z,
                              static_cast<unsigned>(config->dynamicSmemBytes),
                              config->stream,
                              reinterpret_cast<CUlaunchAttribute*>(config->attrs),
                              config->numAttrs};
  Kernel& kernel = KernelAt(stub);
  return Traced(
      ID(cudaLaunchKernelExC_v11060),
      [&] { return cuLaunchKernelEx(&launch, Load(kernel), arguments, nullptr); },
      kernel.name.c_str());
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return Traced(ID(cudaLaunchHostFunc_v10000),
                [&] { return cuLaunchHostFunc(stream, function, data); });
}

cudaError_t cudaGetLastError() {
  Traced(ID(cudaGetLastError_v3020), [] { return CUDA_SUCCESS; });
  return std::exchange(last_error, cudaSuccess);
}

cudaError_t cudaPeekAtLastError() { return last_error; }

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaSuccess ? "no error" : "an error of the simulated GPU";
}

cudaError_t cudaGetDeviceCount(int* count) {
  return Traced(ID(cudaGetDeviceCount_v3020), [&] { return cuDeviceGetCount(count); });
}

cudaError_t cudaSetDevice(int device) {
  return Traced(ID(cudaSetDevice_v3020), [&] {
    if (device < 0 || device >= sim::GetOptions().devices) return CUDA_ERROR_INVALID_DEVICE;
    sim::CurrentDevice() = static_cast<uint32_t>(device);
    return CUDA_SUCCESS;
  });
}

cudaError_t cudaProfilerStart() {
  return Traced(ID(cudaProfilerStart_v4000), [] { return CUDA_SUCCESS; });
}

cudaError_t cudaProfilerStop() {
  return Traced(ID(cudaProfilerStop_v4000), [] { return CUDA_SUCCESS; });
}

cudaError_t cudaDeviceReset() {
  return Traced(ID(cudaDeviceReset_v3020), [] { return cuDevicePrimaryCtxReset(0); });
}

cudaError_t cudaDeviceSynchronize() {
  return Traced(ID(cudaDeviceSynchronize_v3020), cuCtxSynchronize);
}

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return Traced(ID(cudaMalloc_v3020),
                [&] { return cuMemAlloc(reinterpret_cast<CUdeviceptr*>(pointer), bytes); });
}

cudaError_t cudaMallocManaged(void** pointer, size_t bytes, unsigned flags) {
  return Traced(ID(cudaMallocManaged_v6000), [&] {
    return cuMemAllocManaged(reinterpret_cast<CUdeviceptr*>(pointer), bytes, flags);
  });
}

cudaError_t cudaMemPrefetchAsync(const void* pointer, size_t bytes, cudaMemLocation to,
                                 unsigned flags, cudaStream_t stream) {
  const CUmemLocation place{static_cast<CUmemLocationType>(to.type), to.id};
  return Traced(ID(cudaMemPrefetchAsync_v12020),
                [&] { return cuMemPrefetchAsync(Address(pointer), bytes, place, flags, stream); });
}

cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  return Traced(ID(cudaMallocHost_v3020), [&] { return cuMemAllocHost(pointer, bytes); });
}

cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned /*flags*/) {
  return Traced(ID(cudaHostAlloc_v3020), [&] { return cuMemAllocHost(pointer, bytes); });
}

cudaError_t cudaFree(void* pointer) {
  return Traced(ID(cudaFree_v3020), [&] { return cuMemFree(Address(pointer)); });
}

cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t stream) {
  return Traced(ID(cudaMallocAsync_v11020), [&] {
    return cuMemAllocAsync(reinterpret_cast<CUdeviceptr*>(pointer), bytes, stream);
  });
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return Traced(ID(cudaFreeAsync_v11020), [&] { return cuMemFreeAsync(Address(pointer), stream); });
}

cudaError_t cudaFreeHost(void* pointer) {
  return Traced(ID(cudaFreeHost_v3020), [&] { return cuMemFreeHost(pointer); });
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/) {
  return Traced(ID(cudaMemcpy_v3020), [&] { return cuMemcpy(Address(to), Address(from), bytes); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return Traced(ID(cudaMemcpyAsync_v3020),
                [&] { return cuMemcpyAsync(Address(to), Address(from), bytes, stream); });
}

cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  return Traced(ID(cudaMemset_v3020),
                [&] { return cuMemsetD8(Address(to), static_cast<uint8_t>(value), bytes); });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return Traced(ID(cudaMemsetAsync_v3020), [&] {
    return cuMemsetD8Async(Address(to), static_cast<uint8_t>(value), bytes, stream);
  });
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return Traced(ID(cudaStreamCreate_v3020), [&] { return cuStreamCreate(stream, 0); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return Traced(ID(cudaStreamCreateWithFlags_v5000), [&] { return cuStreamCreate(stream, flags); });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  return Traced(ID(cudaStreamCreateWithPriority_v5050),
                [&] { return cuStreamCreate(stream, flags); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return Traced(ID(cudaStreamDestroy_v5050), [&] { return cuStreamDestroy(stream); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return Traced(ID(cudaStreamSynchronize_v3020), [&] { return cuStreamSynchronize(stream); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return Traced(ID(cudaStreamQuery_v3020), [&] { return cuStreamQuery(stream); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return Traced(ID(cudaStreamWaitEvent_v3020),
                [&] { return cuStreamWaitEvent(stream, event, flags); });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return Traced(ID(cudaEventCreate_v3020), [&] { return cuEventCreate(event, 0); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return Traced(ID(cudaEventCreateWithFlags_v3020), [&] { return cuEventCreate(event, flags); });
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned /*flags*/) {
  return Traced(ID(cudaEventRecordWithFlags_v11010), [&] { return cuEventRecord(event, stream); });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return Traced(ID(cudaEventDestroy_v3020), [&] { return cuEventDestroy(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return Traced(ID(cudaEventRecord_v3020), [&] { return cuEventRecord(event, stream); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return Traced(ID(cudaEventSynchronize_v3020), [&] { return cuEventSynchronize(event); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return Traced(ID(cudaEventQuery_v3020), [&] { return cuEventQuery(event); });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return Traced(ID(cudaEventElapsedTime_v3020), [&] {
    *milliseconds = static_cast<float>(end->done_ns - start->done_ns) / 1e6F;
    return CUDA_SUCCESS;
  });
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

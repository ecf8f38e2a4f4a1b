#include "tests/sim/driver/modules.h"

#include <fstream>
#include <sstream>
#include <thread>

#include "tests/sim/driver/driver_call.h"
#include "tests/sim/driver/options.h"

namespace sim {
namespace {

CUresult LoadFile(CUmodule* module, const char* path, bool is_lazy) {
  std::ostringstream bytes;
  if (!(bytes << std::ifstream(path).rdbuf())) return CUDA_ERROR_FILE_NOT_FOUND;
  *module = LoadModule(bytes.str().c_str(), is_lazy);
  return CUDA_SUCCESS;
}

CUresult DescribeParameter(CUfunction function, bool as_kernel, size_t index, size_t* offset,
                           size_t* size) {
  while (!InCallback::OnThisThread() && InCallback::OnAnyThread()) std::this_thread::yield();
  if (GetOptions().no_parameter_info != 0) return CUDA_ERROR_NOT_SUPPORTED;
  if (function->is_kernel != as_kernel) return CUDA_ERROR_INVALID_HANDLE;
  if (index >= function->parameters.size()) return CUDA_ERROR_INVALID_VALUE;
  *offset = function->parameters[index].offset;
  *size = function->parameters[index].size;
  return CUDA_SUCCESS;
}

void AnnounceModule(CUmodule module) {
  if (GetOptions().silent_modules != 0) return;
  // It is valid only during the callback.
  const std::string cubin = module->code.cubin;
  CUpti_ModuleResourceData data{1, cubin.size(), cubin.empty() ? nullptr : cubin.data()};
  if (Tool* tool = AttachedTool()) tool->OnResource(CUPTI_CBID_RESOURCE_MODULE_LOADED, &data);
}

CUmodule AsModule(CUlibrary library) { return reinterpret_cast<CUmodule>(library); }
CUfunction AsFunction(CUkernel kernel) { return reinterpret_cast<CUfunction>(kernel); }

}  // namespace

CUmodule LoadModule(const void* image, bool is_lazy) {
  auto* module = new CUmod_st;
  if (GetOptions().unread_images == 0) module->code = ReadImage(image);
  module->is_announced = !is_lazy;
  if (!is_lazy) AnnounceModule(module);
  return module;
}

void LoadLazily(CUmodule module) {
  if (module == nullptr || module->is_announced.load(std::memory_order_relaxed) ||
      module->is_announced.exchange(true))
    return;
  const int64_t start_ns = NowNs();
  WaitUntil(start_ns + GetOptions().lazy_loading_ns);
  Trace({.kind = CUPTI_ACTIVITY_KIND_OVERHEAD,
         .start_ns = start_ns,
         .end_ns = NowNs(),
         .detail = CUPTI_ACTIVITY_OVERHEAD_LAZY_FUNCTION_LOADING});
  AnnounceModule(module);
}

// With no module, any name is a kernel without parameters.
CUresult GetFunction(CUfunction* function, CUmodule module, const char* name, bool is_kernel) {
  if (module == nullptr) {
    *function = new CUfunc_st{name};
    return CUDA_SUCCESS;
  }
  const std::lock_guard lock(module->mutex);
  if (!module->code.kernels.contains(name) && GetOptions().unread_images == 0)
    return CUDA_ERROR_NOT_FOUND;
  const CUfunc_st described{name, module->code.kernels[name], is_kernel, module};
  *function = &module->functions.try_emplace({name, is_kernel}, described).first->second;
  return CUDA_SUCCESS;
}

}  // namespace sim

using sim::Traced;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuModuleLoad(CUmodule* module, const char* path) {
  const cuModuleLoad_params parameters{module, path};
  return Traced(
      ID(cuModuleLoad), [&] { return sim::LoadFile(module, path, false); }, nullptr, &parameters);
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const cuModuleLoadData_params parameters{module, image};
  return Traced(
      ID(cuModuleLoadData), [&] { *module = sim::LoadModule(image, false); }, nullptr, &parameters);
}

CUresult cuModuleUnload(CUmodule module) {
  const cuModuleUnload_params parameters{module};
  return Traced(
      ID(cuModuleUnload), [&] { delete module; }, nullptr, &parameters);
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  const cuModuleGetFunction_params parameters{function, module, name};
  return Traced(
      ID(cuModuleGetFunction), [&] { return sim::GetFunction(function, module, name, false); },
      nullptr, &parameters);
}

CUresult cuLibraryLoadData(CUlibrary* library, const void* image, CUjit_option* /*jit_options*/,
                           void** /*jit_values*/, unsigned /*jit_count*/,
                           CUlibraryOption* /*options*/, void** /*values*/, unsigned /*count*/) {
  const cuLibraryLoadData_params parameters{library, image,   nullptr, nullptr,
                                            0,       nullptr, nullptr, 0};
  const auto load = [&] { *library = reinterpret_cast<CUlibrary>(sim::LoadModule(image, true)); };
  return Traced(ID(cuLibraryLoadData), load, nullptr, &parameters);
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  const cuLibraryGetKernel_params parameters{kernel, library, name};
  const auto get = [&] {
    return sim::GetFunction(reinterpret_cast<CUfunction*>(kernel), sim::AsModule(library), name,
                            true);
  };
  return Traced(ID(cuLibraryGetKernel), get, nullptr, &parameters);
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  const cuKernelGetFunction_params parameters{function, kernel};
  const CUfunc_st& from = *sim::AsFunction(kernel);
  return Traced(
      ID(cuKernelGetFunction),
      [&] { return sim::GetFunction(function, from.module, from.name.c_str(), false); }, nullptr,
      &parameters);
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* size) {
  return Traced(ID(cuFuncGetParamInfo),
                [&] { return sim::DescribeParameter(function, false, index, offset, size); });
}

CUresult cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t* offset, size_t* size) {
  return Traced(ID(cuKernelGetParamInfo), [&] {
    return sim::DescribeParameter(sim::AsFunction(kernel), true, index, offset, size);
  });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

#include "inject/capture/code/code_callbacks.h"

#include "inject/capture/session/guest.h"
#include "inject/capture/session/own_cost.h"

namespace brick::capture {
namespace {

using Role = ring::Image::Role;

// The image of such a call is recorded, so the cubin that the driver announces inside it is not.
bool IsLoad(CUpti_CallbackId id) {
  return (id >= CUPTI_DRIVER_TRACE_CBID_cuModuleLoad &&
          id <= CUPTI_DRIVER_TRACE_CBID_cuModuleLoadFatBinary) ||
         id == CUPTI_DRIVER_TRACE_CBID_cuLibraryLoadData ||
         id == CUPTI_DRIVER_TRACE_CBID_cuLibraryLoadFromFile;
}

const void* HandleAt(const void* address) { return *static_cast<const void* const*>(address); }

}  // namespace

void CodeCallbacks::OnEnter(CUpti_CallbackId id) {
  if (IsLoad(id)) ThisThread().loads_code = true;
  if (id == CUPTI_DRIVER_TRACE_CBID_cuModuleUnload || id == CUPTI_DRIVER_TRACE_CBID_cuLibraryUnload)
    functions_.BeforeUnload();
}

ring::Image CodeCallbacks::NewModule(const void* handle_address) {
  ++session_.header().modules_loaded;
  return {.module = functions_.AddModule(HandleAt(handle_address))};
}

// In each of these calls the result comes first, then what it is made from, then a name.
void CodeCallbacks::OnLeave(CUpti_CallbackId id, const CUpti_CallbackData& call, bool succeeded) {
  if (IsLoad(id)) ThisThread().loads_code = false;
  const auto* words = static_cast<const void* const*>(call.functionParams);
  if (!succeeded || words == nullptr || words[0] == nullptr) return;
  std::optional<WorkTimer> timer;
  if (IsLoad(id)) timer.emplace(WorkTimer::kInACall);
  const Undisturbed undisturbed;
  switch (id) {
    case CUPTI_DRIVER_TRACE_CBID_cuModuleLoad:
    case CUPTI_DRIVER_TRACE_CBID_cuLibraryLoadFromFile:
      return images_.RecordFile(NewModule(words[0]), static_cast<const char*>(words[1]));
    case CUPTI_DRIVER_TRACE_CBID_cuModuleGetFunction:
    case CUPTI_DRIVER_TRACE_CBID_cuLibraryGetKernel:
      return functions_.Derive(HandleAt(words[0]), words[1], static_cast<const char*>(words[2]));
    case CUPTI_DRIVER_TRACE_CBID_cuLibraryGetModule:
    case CUPTI_DRIVER_TRACE_CBID_cuKernelGetFunction:
      return functions_.Derive(HandleAt(words[0]), words[1], nullptr);
    case CUPTI_DRIVER_TRACE_CBID_cuModuleUnload:
    case CUPTI_DRIVER_TRACE_CBID_cuLibraryUnload:
      session_.WriteControl(ring::Unload{functions_.RemoveModule(words[0])});
      return;
    case CUPTI_DRIVER_TRACE_CBID_cuLinkAddData:
    case CUPTI_DRIVER_TRACE_CBID_cuLinkAddData_v2: {
      const auto& input = *static_cast<const cuLinkAddData_v2_params*>(call.functionParams);
      if (input.type != CU_JIT_INPUT_PTX) return;
      return images_.RecordCopy({.role = Role::kLinkInput},
                                {static_cast<const char*>(input.data), input.size});
    }
    default:
      if (IsLoad(id)) images_.RecordAt(NewModule(words[0]), words[1]);
  }
}

void CodeCallbacks::OnModuleLoaded(const CUpti_ResourceData& resource) {
  ++session_.header().modules_announced;
  const auto* module = static_cast<const CUpti_ModuleResourceData*>(resource.resourceDescriptor);
  if (ThisThread().loads_code || module == nullptr || module->pCubin == nullptr) return;
  const Undisturbed undisturbed;
  const WorkTimer timer(WorkTimer::kInACall);
  images_.RecordCopy({.role = Role::kAnnounced}, {module->pCubin, module->cubinSize});
}

void CodeCallbacks::OnLaunch(const Launch& launch, bool succeeded, CUcontext context) {
  bool is_new = false;
  ThreadRecorder::With([&](ThreadRecorder& r) { is_new = !OnKnownLaunch(r, launch, succeeded); });
  if (!is_new) return;
  Guarded([&] {
    const std::shared_ptr<const Function> function = functions_.Describe(
        launch.handle, launch.symbol, succeeded && !launch.is_name_only, context);
    if (function == nullptr) return;
    ThreadRecorder::With([&](ThreadRecorder& r) {
      if (succeeded) r.origins().Cache(launch.handle, function);
      r.RecordOrigin(function.get(), succeeded ? &launch : nullptr);
    });
  });
}

}  // namespace brick::capture

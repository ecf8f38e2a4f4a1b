// A stand-in for NVML, with the signatures and values of nvml.h. SIM_NVML=throttled makes its GPUs
// hot and slow, SIM_NVML=old leaves out what drivers before 535 lack, and SIM_NVML=stuck never
// answers.
#include <unistd.h>

#include <cstdlib>
#include <string_view>

namespace {

enum Result {
  kSuccess = 0,
  kUninitialized = 1,
  kInvalidArgument = 2,
  kNotSupported = 3,
  kNotFound = 6,
  kFunctionNotFound = 13
};
enum Clock { kGraphics, kSm, kMemory };

using Reasons = unsigned long long;  // NOLINT(google-runtime-int): NVML's type.

bool is_initialized = false;
char the_device = 0;

bool Is(std::string_view mode) {
  const char* value = std::getenv("SIM_NVML");
  return value != nullptr && std::string_view(value).find(mode) != std::string_view::npos;
}

template <typename Value>
int Answer(const void* device, Value* out, Value usual, Value throttled) {
  while (Is("stuck")) pause();
  if (device != &the_device || out == nullptr) return kInvalidArgument;
  *out = Is("throttled") ? throttled : usual;
  return kSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int nvmlInit_v2() {
  is_initialized = true;
  return kSuccess;
}

int nvmlDeviceGetHandleByUUID(const char* uuid, void** device) {
  if (!is_initialized) return kUninitialized;
  const std::string_view text = uuid;
  if (!text.starts_with("GPU-51515151-5151-5151-5151-5151515151") || text.size() != 40)
    return kNotFound;
  *device = &the_device;
  return kSuccess;
}

// PyTorch looks these up, and stops if one is missing.
int nvmlDeviceGetHandleByPciBusId_v2(const char* /*bus_id*/, void** device) {
  if (!is_initialized) return kUninitialized;
  *device = &the_device;
  return kSuccess;
}

int nvmlDeviceGetComputeRunningProcesses(void* device, unsigned* count, void* /*processes*/) {
  return Answer(device, count, 0U, 0U);
}

int nvmlSystemGetCudaDriverVersion_v2(int* version) {
  *version = 13000;
  return kSuccess;
}

int nvmlDeviceGetNvLinkRemoteDeviceType(void* /*device*/, unsigned /*link*/, int* /*type*/) {
  return kNotSupported;
}

int nvmlDeviceGetNvLinkRemotePciInfo_v2(void* /*device*/, unsigned /*link*/, void* /*pci*/) {
  return kNotSupported;
}

int nvmlDeviceGetClockInfo(void* device, int type, unsigned* mhz) {
  return type == kMemory ? Answer(device, mhz, 2619U, 2619U) : Answer(device, mhz, 1980U, 1200U);
}

int nvmlDeviceGetMaxClockInfo(void* device, int type, unsigned* mhz) {
  return type == kMemory ? Answer(device, mhz, 2619U, 2619U) : Answer(device, mhz, 1980U, 1980U);
}

int nvmlDeviceGetPowerUsage(void* device, unsigned* mw) {
  return Answer(device, mw, 610'000U, 380'000U);
}

int nvmlDeviceGetEnforcedPowerLimit(void* device, unsigned* mw) {
  return Answer(device, mw, 700'000U, 700'000U);
}

int nvmlDeviceGetTemperature(void* device, int sensor, unsigned* celsius) {
  return sensor != 0 ? kInvalidArgument : Answer(device, celsius, 62U, 91U);
}

int nvmlDeviceGetCurrentClocksThrottleReasons(void* device, Reasons* reasons) {
  constexpr Reasons kSwThermalSlowdown = 0x20;
  return Answer(device, reasons, Reasons{0}, kSwThermalSlowdown);
}

int nvmlDeviceGetCurrentClocksEventReasons(void* device, Reasons* reasons) {
  return Is("old") ? kFunctionNotFound : nvmlDeviceGetCurrentClocksThrottleReasons(device, reasons);
}
}
// NOLINTEND(readability-identifier-naming)

#include "inject/capture/nvtx/device_reader.h"

#include <cuda.h>
#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <memory>

#include "inject/capture/cupti/own_calls.h"

namespace brick::capture {
namespace {

struct Driver {
  // False if the host has not loaded it.
  bool Find() {
    void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    const auto find = [&]<typename Function>(const char* name, Function& function) {
      return (function = reinterpret_cast<Function>(dlsym(library, name))) != nullptr;
    };
    return library != nullptr && find("cuStreamIsCapturing", is_capturing) &&
           find("cuThreadExchangeStreamCaptureMode", exchange_mode) &&
           find("cuMemcpyDtoHAsync_v2", copy) && find("cuStreamSynchronize", synchronize);
  }

  decltype(&cuStreamIsCapturing) is_capturing = nullptr;
  decltype(&cuThreadExchangeStreamCaptureMode) exchange_mode = nullptr;
  decltype(&cuMemcpyDtoHAsync) copy = nullptr;
  decltype(&cuStreamSynchronize) synchronize = nullptr;
};

std::string Failed(const char* call, CUresult result) {
  return std::string(call) + " failed with CUDA error " + std::to_string(result);
}

std::string Copy(const Driver& driver, uint64_t address, size_t bytes, CUstream stream,
                 const std::function<void(std::string_view)>& on_piece) {
  // Pageable, since allocating pinned memory would synchronize the whole device.
  const auto buffer = std::make_unique_for_overwrite<char[]>(
      std::min(bytes, kDevicePieceBytes));  // NOLINT(modernize-avoid-c-arrays)
  for (size_t done = 0; done < bytes; done += kDevicePieceBytes) {
    const size_t size = std::min(bytes - done, kDevicePieceBytes);
    if (const CUresult result = driver.copy(buffer.get(), address + done, size, stream))
      return Failed("its copy", result);
    if (const CUresult result = driver.synchronize(stream)) return Failed("its stream", result);
    on_piece({buffer.get(), size});
  }
  return "";
}

}  // namespace

std::string ReadDevice(uint64_t address, size_t bytes, uint64_t stream,
                       const std::function<void(std::string_view)>& on_piece) {
  Driver driver;
  if (!driver.Find()) return "no CUDA driver is loaded";
  const OwnCalls own;
  auto* handle = std::bit_cast<CUstream>(stream);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult asked = driver.is_capturing(handle, &status);
  // The error is for the legacy stream, which would wait for one that is being captured.
  if (asked == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || status != CU_STREAM_CAPTURE_STATUS_NONE)
    return std::string(kInCapture);
  if (asked != CUDA_SUCCESS) return Failed("its stream", asked);
  // In any other mode, waiting here would invalidate the capture of another stream.
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  if (const CUresult result = driver.exchange_mode(&mode)) return Failed("its stream", result);
  const std::unique_ptr<CUstreamCaptureMode, decltype(driver.exchange_mode)> restore(
      &mode, driver.exchange_mode);
  return Copy(driver, address, bytes, handle, on_piece);
}

}  // namespace brick::capture

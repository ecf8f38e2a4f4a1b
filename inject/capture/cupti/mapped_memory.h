// Memory that a program maps itself with cuMemCreate and cuMemMap, as PyTorch's expandable segments
// and llama.cpp's pool do. CUPTI 13.0 has MEMORY2 records for it, from cuMemSetAccess and
// cuMemUnmap, but that is not documented. So it is recorded from the calls, and those records are
// ignored.
#pragma once

#include <cupti.h>

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "inject/capture/session/session.h"

namespace brick::capture {

// Memory counts while it is mapped, and once however many times it is mapped.
class MappedMemory {
 public:
  explicit MappedMemory(Session& session) : session_(session) {}

  // For a driver call that succeeded. `correlation` is that call's.
  void OnLeave(CUpti_CallbackId id, const void* parameters, uint32_t correlation);

 private:
  struct Physical {
    ring::Memory allocation;  // With the address of its first mapping.
    int mappings = 0;
  };

  void Record(const Physical& memory, uint8_t operation, uint32_t correlation);

  Session& session_;
  std::mutex mutex_;
  // A program may release a handle while its memory is still mapped.
  std::map<CUmemGenericAllocationHandle, std::shared_ptr<Physical>> handles_;
  std::map<CUdeviceptr, std::shared_ptr<Physical>> mappings_;
};

}  // namespace brick::capture

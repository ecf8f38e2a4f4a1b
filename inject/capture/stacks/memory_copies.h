// Reads memory that another thread may change or free at any time, without a fault.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace brick::capture {

// Returns how many of the first bytes it could copy.
size_t CopySafely(uintptr_t address, void* out, size_t size);

// A system call for each word would be too slow. A walk reads nearly what the last one read, so all
// of that is copied again in one call.
class MemoryCopies {
 public:
  // Copies anew what has been read since the last call, and forgets the rest.
  void Refresh();
  void Read(uintptr_t address, void* out, size_t size);

 private:
  static constexpr size_t kBlockBytes = 512;

  struct Block {
    uintptr_t address;
    bool is_used;
    std::array<char, kBlockBytes> bytes;
  };

  const Block& BlockAt(uintptr_t address);

  std::vector<Block> blocks_;
  size_t last_ = 0;  // The position of the block that was read last.
};

}  // namespace brick::capture

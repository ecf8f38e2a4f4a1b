#include "inject/capture/stacks/memory_copies.h"

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <span>

namespace brick::capture {
namespace {

// A process may read itself in this way without any right to trace. Its id is that of the calling
// thread, since the main thread may have ended.
size_t CopyAll(std::span<const iovec> from, std::span<const iovec> to) {
  static const pid_t self = gettid();  // Only the sampler's thread copies.
  return static_cast<size_t>(std::max(
      0L, syscall(SYS_process_vm_readv, self, to.data(), to.size(), from.data(), from.size(), 0)));
}

iovec RangeAt(uintptr_t address, size_t size) {
  return {reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

size_t CopySafely(uintptr_t address, void* out, size_t size) {
  const iovec from = RangeAt(address, size);
  const iovec to{out, size};
  return CopyAll({&from, 1}, {&to, 1});
}

void MemoryCopies::Refresh() {
  std::erase_if(blocks_, [](const Block& block) { return !block.is_used; });
  if (blocks_.size() > IOV_MAX) blocks_.resize(IOV_MAX);
  if (blocks_.empty()) return;
  std::vector<iovec> from;
  std::vector<iovec> to;
  for (Block& block : blocks_) {
    block.is_used = false;
    from.push_back(RangeAt(block.address, kBlockBytes));
    to.push_back({block.bytes.data(), kBlockBytes});
  }
  blocks_.resize(CopyAll(from, to) / kBlockBytes);
}

const MemoryCopies::Block& MemoryCopies::BlockAt(uintptr_t address) {
  // Blocks are mostly asked for in the order in which they were added.
  for (size_t i = 0; i < blocks_.size(); ++i, ++last_) {
    if (last_ >= blocks_.size()) last_ = 0;
    if (Block& block = blocks_[last_]; block.address == address) {
      block.is_used = true;
      return block;
    }
  }
  last_ = blocks_.size();
  Block& block = blocks_.emplace_back(Block{address, true, {}});
  CopySafely(address, block.bytes.data(), kBlockBytes);
  return block;
}

void MemoryCopies::Read(uintptr_t address, void* out, size_t size) {
  for (auto* next = static_cast<char*>(out); size > 0;) {
    const size_t offset = address % kBlockBytes;
    const size_t part = std::min(size, kBlockBytes - offset);
    std::memcpy(next, &BlockAt(address - offset).bytes[offset], part);
    address += part;
    next += part;
    size -= part;
  }
}

}  // namespace brick::capture

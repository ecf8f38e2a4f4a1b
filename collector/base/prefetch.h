#pragma once

#include <cstddef>
#include <cstdint>

namespace brick {

// For a loop over an array that is larger than the cache. The array may end sooner.
template <typename Row>
void PrefetchAhead(const Row& row) {
  constexpr size_t kRowsAhead = 12;
  constexpr size_t kLineBytes = 64;
  const uintptr_t ahead = reinterpret_cast<uintptr_t>(&row) + kRowsAhead * sizeof(Row);
  for (size_t line = 0; line < sizeof(Row); line += kLineBytes) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer past the array would be undefined.
    __builtin_prefetch(reinterpret_cast<const void*>(ahead + line));
  }
}

}  // namespace brick

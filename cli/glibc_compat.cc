// Debian's static c-ares and libstdc++ call arc4random, which glibc has only from 2.36. Defining it
// here keeps brickctl running on Ubuntu 22.04.
#include <sys/random.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" void arc4random_buf(void* buffer, size_t size) noexcept {
  for (auto* next = static_cast<char*>(buffer); size > 0;) {
    const ssize_t got = getrandom(next, size, 0);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) std::abort();
    next += got;
    size -= static_cast<size_t>(got);
  }
}

extern "C" uint32_t arc4random() noexcept {
  uint32_t value = 0;
  arc4random_buf(&value, sizeof(value));
  return value;
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

// What Debian's headers and static libraries use of glibc after 2.28. Each file that is linked
// against that version has these as its own, and exports none of them.
#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/random.h>
#include <sys/single_threaded.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <span>

namespace {

// The system's own, where it has them. The first takes no lock, and the second ignores steps of the
// wall clock.
decltype(&_dl_find_object) system_find_object = nullptr;
decltype(&pthread_cond_clockwait) system_clockwait = nullptr;

[[gnu::constructor(101)]] void FindSystemFunctions() {
  system_find_object =
      reinterpret_cast<decltype(system_find_object)>(dlsym(RTLD_DEFAULT, "_dl_find_object"));
  system_clockwait =
      reinterpret_cast<decltype(system_clockwait)>(dlsym(RTLD_DEFAULT, "pthread_cond_clockwait"));
  dlerror();  // The program must not find this failure.
}

struct Search {
  uintptr_t address;
  dl_find_object* result;
};

// libgcc's unwinder reads only the place of the table of frames.
int FindFrameTable(dl_phdr_info* object, size_t /*size*/, void* state) {
  const auto& [address, result] = *static_cast<Search*>(state);
  bool has_address = false;
  uintptr_t table = 0;
  for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
    if (segment.p_type == PT_LOAD && address - start < segment.p_memsz) has_address = true;
    if (segment.p_type == PT_GNU_EH_FRAME) table = start;
  }
  if (!has_address) return 0;
  *result = {};
  result->dlfo_eh_frame = reinterpret_cast<void*>(table);  // NOLINT(performance-no-int-to-ptr)
  return 1;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier)
extern "C" {

// So libstdc++ always counts references atomically.
char __libc_single_threaded = 0;

pid_t gettid() noexcept { return static_cast<pid_t>(syscall(SYS_gettid)); }

int _dl_find_object(void* address, dl_find_object* result) noexcept {
  if (system_find_object != nullptr) return system_find_object(address, result);
  Search search{reinterpret_cast<uintptr_t>(address), result};
  return dl_iterate_phdr(FindFrameTable, &search) != 0 ? 0 : -1;
}

int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                           const timespec* until) {
  if (system_clockwait != nullptr) return system_clockwait(condition, mutex, clock, until);
  constexpr int64_t kSecondNs = 1'000'000'000;
  timespec now = {};
  timespec wall = {};
  clock_gettime(clock, &now);
  clock_gettime(CLOCK_REALTIME, &wall);
  // One second is borrowed, which keeps the nanoseconds positive.
  const int64_t ns = wall.tv_nsec + until->tv_nsec - now.tv_nsec + kSecondNs;
  wall = {wall.tv_sec + (until->tv_sec - now.tv_sec) - 1 + ns / kSecondNs, ns % kSecondNs};
  return pthread_cond_timedwait(condition, mutex, &wall);
}

void closefrom(int first) noexcept {
  if (syscall(SYS_close_range, first, ~0U, 0) == 0) return;
  for (int descriptor = getdtablesize() - 1; descriptor >= first; --descriptor) close(descriptor);
}

// It has only the two sizes that brick reads, and those are right up to 4 GiB.
struct mallinfo2 mallinfo2() noexcept {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  const struct mallinfo narrow = mallinfo();
#pragma GCC diagnostic pop
  struct mallinfo2 wide = {};
  wide.uordblks = static_cast<unsigned>(narrow.uordblks);
  wide.hblkhd = static_cast<unsigned>(narrow.hblkhd);
  return wide;
}

void arc4random_buf(void* buffer, size_t size) noexcept {
  for (auto* next = static_cast<char*>(buffer); size > 0;) {
    const ssize_t got = getrandom(next, size, 0);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) std::abort();
    next += got;
    size -= static_cast<size_t>(got);
  }
}

uint32_t arc4random() noexcept {
  uint32_t value = 0;
  arc4random_buf(&value, sizeof(value));
  return value;
}
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier)

// Clocks and futexes for both sides of the ring. None of these is a thread cancellation point,
// and none changes errno.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdint>
#include <ctime>

namespace brick::ring {

inline constexpr int64_t kMillisecondNs = 1'000'000;
inline constexpr int64_t kSecondNs = 1'000'000'000;

inline int64_t ClockNs(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * kSecondNs + now.tv_nsec;
}

// The clock of all events, because it is CUPTI's.
inline int64_t RealtimeNs() { return ClockNs(CLOCK_REALTIME); }
inline int64_t MonotonicNs() { return ClockNs(CLOCK_MONOTONIC); }

// Sleeps while `word` holds `value`, until a wake, a signal or the timeout.
template <typename T>
void FutexWait(const std::atomic<T>& word, T value, int64_t timeout_ns) {
  static_assert(sizeof(word) == sizeof(uint32_t));
  const int saved_errno = errno;
  const timespec timeout{timeout_ns / kSecondNs, timeout_ns % kSecondNs};
  syscall(SYS_futex, &word, FUTEX_WAIT, static_cast<uint32_t>(value), &timeout, nullptr, 0);
  errno = saved_errno;
}

template <typename T>
void Wake(const std::atomic<T>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

template <typename T>
void StoreAndWake(std::atomic<T>& word, T value) {
  word.store(value);
  Wake(word);
}

}  // namespace brick::ring

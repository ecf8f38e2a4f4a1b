#include "collector/base/turns.h"

#include <absl/cleanup/cleanup.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace brick {
namespace {

struct AnotherThreadFailed : std::exception {};

thread_local size_t core_share = SIZE_MAX;  // The most that this thread may keep busy.

}  // namespace

size_t CoresUpTo(size_t most) {
  // A job's launcher often binds it to a few of the machine's cores.
  cpu_set_t allowed;
  const size_t cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                           ? static_cast<size_t>(CPU_COUNT(&allowed))
                           : std::thread::hardware_concurrency();
  return std::max<size_t>(1, std::min({cores, core_share, most}));
}

void ForEachOnAllCores(size_t count, absl::FunctionRef<void(size_t)> work) {
  std::atomic<size_t> taken = 0;
  Turn::TakeAll(CoresUpTo(count), [&](Turn& /*turn*/) {
    const size_t next = taken++;
    if (next < count) work(next);
    return next + 1 < count;
  });
}

void SideBySide(absl::FunctionRef<void()> one, absl::FunctionRef<void()> other) {
  ForEachOnAllCores(2, [&](size_t i) { i == 0 ? one() : other(); });
}

void OnHalvesOfTheCores(absl::FunctionRef<void()> one, absl::FunctionRef<void()> other) {
  const size_t half = CoresUpTo(SIZE_MAX) / 2;
  const auto on_half = [&](absl::FunctionRef<void()> work) {
    const absl::Cleanup restore = [all = std::exchange(core_share, half)] { core_share = all; };
    work();
  };
  SideBySide([&] { on_half(one); }, [&] { on_half(other); });
}

struct Turn::Shared {
  std::mutex mutex;
  std::condition_variable changed;
  size_t items = 0;
  std::vector<size_t> next_items;  // By stage.
  std::exception_ptr error;
};

Turn::Turn(Shared& shared, size_t thread) : shared_(shared), thread_(thread) {
  const std::lock_guard lock(shared.mutex);
  item_ = shared.items++;
}

void Turn::Stage(absl::FunctionRef<void()> work) {
  std::unique_lock lock(shared_.mutex);
  if (stage_ == shared_.next_items.size()) shared_.next_items.push_back(0);
  shared_.changed.wait(lock, [&] { return shared_.error || shared_.next_items[stage_] == item_; });
  if (shared_.error) throw AnotherThreadFailed();
  lock.unlock();
  work();
  lock.lock();
  ++shared_.next_items[stage_++];
  shared_.changed.notify_all();
}

void Turn::TakeAll(size_t threads, absl::FunctionRef<bool(Turn&)> take_item) {
  Shared shared;
  const auto take_items = [&](size_t thread) {
    try {
      for (bool has_more = true; has_more;) {
        Turn turn(shared, thread);
        has_more = take_item(turn);
      }
    } catch (...) {
      const std::lock_guard lock(shared.mutex);
      if (!shared.error) shared.error = std::current_exception();
      shared.changed.notify_all();
    }
  };
  std::vector<std::jthread> others;
  try {
    for (size_t thread = 1; thread < threads; ++thread) others.emplace_back(take_items, thread);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
  }
  take_items(0);
  others.clear();
  if (shared.error) std::rethrow_exception(shared.error);
}

}  // namespace brick

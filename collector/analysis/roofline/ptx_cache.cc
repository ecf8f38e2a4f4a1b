#include "collector/analysis/roofline/ptx_cache.h"

#include <sys/resource.h>
#include <unistd.h>

namespace brick {
namespace {

constexpr size_t kMaxKernels = 2048;
constexpr size_t kMaxEntries = 1 << 15;
constexpr size_t kMaxQueued = 1024;
constexpr int kNiceness = 10;

}  // namespace

absl::StatusOr<ptx::Kernel> PtxCache::Code(const std::string& hash,
                                           absl::FunctionRef<absl::StatusOr<ptx::Kernel>()> load) {
  std::unique_lock lock(mutex_);
  if (const auto known = code_.find(hash); known != code_.end()) return known->second;
  lock.unlock();
  absl::StatusOr<ptx::Kernel> code = load();
  lock.lock();
  if (code_.size() >= kMaxKernels) code_.clear();
  if (!absl::IsNotFound(code.status())) code_.try_emplace(hash, code);
  return code;
}

std::optional<ptx::Counts> PtxCache::Counts(const std::string& key, const ptx::Kernel& code,
                                            const ptx::KernelLaunch& launch) {
  const std::lock_guard lock(mutex_);
  const auto known = counts_.find(key);
  if (known != counts_.end() && known->second) return known->second;
  ++misses_;
  if (known != counts_.end() || queue_.size() >= kMaxQueued) return std::nullopt;
  if (counts_.size() >= kMaxEntries) counts_.clear();
  counts_[key] = std::nullopt;
  queue_.push_back({key, code, launch});
  if (!worker_.joinable())
    worker_ = std::jthread([this](const std::stop_token& stop) { Work(stop); });
  changed_.notify_all();
  return std::nullopt;
}

std::optional<LaunchRequests> PtxCache::Requests(
    const std::string& key, absl::FunctionRef<std::optional<LaunchRequests>()> count) {
  std::unique_lock lock(mutex_);
  if (const auto known = requests_.find(key); known != requests_.end()) return known->second;
  lock.unlock();
  std::optional<LaunchRequests> requests = count();
  lock.lock();
  if (requests_.size() >= kMaxKernels) requests_.clear();
  if (requests) requests_.try_emplace(key, *requests);
  return requests;
}

void PtxCache::Share(const std::string& family, std::optional<Usual>& usual) {
  const std::lock_guard lock(mutex_);
  const auto known = families_.find(family);
  // A few launches that agree do not undo what more of them showed.
  if (known != families_.end() && (!usual || (known->second.varies && !usual->varies))) {
    usual = known->second;
  } else if (usual) {
    if (families_.size() >= kMaxEntries) families_.clear();
    families_[family] = *usual;
  }
}

bool PtxCache::WaitUntilIdle(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, timeout, [&] { return queue_.empty(); });
}

void PtxCache::Work(const std::stop_token& stop) {
  setpriority(PRIO_PROCESS, static_cast<id_t>(gettid()), kNiceness);
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !queue_.empty(); }) && !stop.stop_requested()) {
    const Job job = queue_.front();
    lock.unlock();
    ptx::Counts counts = job.code.Evaluate(job.launch);
    lock.lock();
    counts_[job.key] = std::move(counts);
    queue_.pop_front();
    changed_.notify_all();
  }
}

}  // namespace brick

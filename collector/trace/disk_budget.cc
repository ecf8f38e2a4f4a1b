#include "collector/trace/disk_budget.h"

#include <absl/strings/str_format.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <optional>

namespace brick {
namespace {

// A disk that starts with less than four times this keeps a quarter of what it had, so that a small
// run still fits.
constexpr uint64_t kReserveBytes = 1 << 30;

// Some file systems state no size.
std::optional<uint64_t> FreeBytes(const File& file) {
  struct statvfs disk {};
  if (fstatvfs(file.fd(), &disk) != 0 || disk.f_blocks == 0) return std::nullopt;
  return disk.f_bavail * disk.f_frsize;
}

std::string Megabytes(uint64_t bytes) {
  return absl::StrFormat("%.2f MB", static_cast<double>(bytes) / 1e6);
}

}  // namespace

DiskBudget::DiskBudget(const File& file, uint64_t run_bytes) {
  if (const std::optional<uint64_t> free_bytes = FreeBytes(file)) {
    max_run_bytes_ = (*free_bytes + run_bytes) / 2;
    reserve_bytes_ = std::min(kReserveBytes, max_run_bytes_ / 2);
  }
}

std::string DiskBudget::WhyFull(const File& file, uint64_t run_bytes, uint64_t more_bytes) const {
  if (run_bytes + more_bytes > max_run_bytes_) {
    return "No space left in its " + Megabytes(max_run_bytes_) +
           ", which is half of what was free at its start";
  }
  if (reserve_bytes_ > 0 && FreeBytes(file).value_or(UINT64_MAX) < reserve_bytes_ + more_bytes)
    return "No space left above the " + Megabytes(reserve_bytes_) +
           " that brick keeps free for the job";
  return "";
}

std::string DiskBudget::WhyNearlyFull(const File& file, uint64_t run_bytes) const {
  if (run_bytes > max_run_bytes_ / 4 * 3) {
    return "it reaches " + Megabytes(max_run_bytes_) +
           ", which is half of the space that was free at its start";
  }
  if (reserve_bytes_ > 0 && FreeBytes(file).value_or(UINT64_MAX) < reserve_bytes_ / 2 * 3)
    return "its disk has only " + Megabytes(reserve_bytes_) +
           " free, which brick leaves to the job";
  return "";
}

}  // namespace brick

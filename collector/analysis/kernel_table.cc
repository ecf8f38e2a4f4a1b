#include "collector/analysis/kernel_table.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <numeric>
#include <tuple>

#include "collector/analysis/kind_rules.h"
#include "collector/analysis/utf8.h"

namespace brick {
namespace {

constexpr size_t kMaxKernels = 50'000;

}  // namespace

uint32_t KernelTable::IdOf(absl::string_view name) {
  if (const auto known = ids_.find(name); known != ids_.end()) return known->second;
  const KernelName parsed = KernelName::Parse(name);
  Kernel kernel{std::string(name), parsed.Short(), KindOf(parsed)};
  if (kernels_.size() >= kMaxKernels) {
    kernel.name = kernel.short_name = absl::StrCat("(more ", NameOf(kernel.kind), " kernels)");
  }
  const auto [entry, added] = ids_.try_emplace(kernel.name, kernels_.size());
  if (added) kernels_.push_back(std::move(kernel));
  return entry->second;
}

void KernelTable::Add(uint32_t id, int64_t duration_ns) {
  kernels_[id].tally += {1, duration_ns};
  kernels_[id].durations.Add(duration_ns);
}

std::vector<uint32_t> KernelTable::Write(v1::Report& report) const {
  std::vector<uint32_t> order(kernels_.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](uint32_t a, uint32_t b) {
    return std::tie(kernels_[b].tally.gpu_ns, kernels_[a].name) <
           std::tie(kernels_[a].tally.gpu_ns, kernels_[b].name);
  });
  std::vector<uint32_t> places(kernels_.size());
  for (const uint32_t id : order) {
    const Kernel& kernel = kernels_[id];
    if (kernel.tally.count == 0) continue;
    places[id] = static_cast<uint32_t>(report.kernels_size());
    v1::Report::Kernel& row = *report.add_kernels();
    row.set_name(ValidUtf8(kernel.name));
    row.set_short_name(ValidUtf8(kernel.short_name));
    row.set_kind(std::string(NameOf(kernel.kind)));
    row.set_count(kernel.tally.count);
    row.set_total_ns(kernel.tally.gpu_ns);
    row.set_min_ns(kernel.durations.min());
    row.set_p50_ns(kernel.durations.Percentile(50));
    row.set_p99_ns(kernel.durations.Percentile(99));
    row.set_max_ns(kernel.durations.max());
  }
  return places;
}

}  // namespace brick

#include "collector/service/relay/tensor_owners.h"

#include <algorithm>
#include <span>
#include <utility>

#include "collector/trace/model/range_name.h"
#include "inject/ring/system.h"

namespace brick::relay {
namespace {

constexpr size_t kMaxOwners = 1 << 16;
constexpr size_t kWrittenOwners = 256;
constexpr size_t kLongestRangeName = 120;
constexpr int64_t kWritePeriodNs = 10 * ring::kSecondNs;

// The innermost module, or else the innermost range.
std::string OwningRange(const OpenRanges& ranges) {
  absl::string_view label;
  for (size_t i = ranges.size(); i-- > 0;) {
    const RangeName name(ranges[i].name);
    const bool is_a_module = name.Has(Attribute::kSource);
    if (label.empty() || is_a_module) label = name.label();
    if (is_a_module) break;
  }
  return std::string(label.substr(0, kLongestRangeName));
}

}  // namespace

void TensorOwners::Add(const ring::TensorChange& change, EntryId stack, const OpenRanges& ranges) {
  pending_.push_back({change, {change.bytes > 0 ? OwningRange(ranges) : "", stack}});
}

void TensorOwners::Device::Change(Owner& owner, int64_t bytes) const {
  if (std::exchange(owner.peak_number, peak_number) != peak_number)
    owner.at_peak_bytes = owner.live_bytes;
  owner.live_bytes = WrappingAdd(owner.live_bytes, bytes);
}

void TensorOwners::Device::WriteOwners(bool at_peak, v1::TensorMemory::Moment& moment) const {
  std::vector<std::pair<int64_t, Name>> held;
  for (const auto& [name, owner] : owners) {
    const int64_t bytes =
        at_peak && owner.peak_number == peak_number ? owner.at_peak_bytes : owner.live_bytes;
    if (bytes > 0) held.emplace_back(bytes, name);
  }
  std::ranges::sort(held, std::greater());
  moment.clear_owners();
  for (const auto& [bytes, name] : std::span(held).first(std::min(held.size(), kWrittenOwners))) {
    v1::TensorMemory::Owner& owner = *moment.add_owners();
    owner.set_range(name.first);
    owner.set_stack(name.second);
    owner.set_bytes(bytes);
  }
}

void TensorOwners::Apply(const Pending& pending) {
  const auto& [change, name] = pending;
  Device& device = devices_[change.device];
  v1::TensorMemory& figures = device.figures;
  const auto note_totals = [&change = change](v1::TensorMemory::Moment& moment) {
    moment.set_allocated_bytes(static_cast<int64_t>(change.allocated_bytes));
    moment.set_reserved_bytes(static_cast<int64_t>(change.reserved_bytes));
  };
  if (change.address == 0) {
    // The first failure may be the end of the job, so it is written at once.
    if (figures.failure_count() == 0) written_ns_ = 0;
    figures.set_failure_count(figures.failure_count() + 1);
    figures.mutable_failed()->set_range(name.first);
    figures.mutable_failed()->set_stack(name.second);
    figures.mutable_failed()->set_bytes(change.bytes);
    note_totals(*figures.mutable_at_failure());
    device.WriteOwners(/*at_peak=*/false, *figures.mutable_at_failure());
    has_changed_ = true;
    return;
  }
  if (const auto block = device.blocks.extract(change.address))
    device.Change(*block.mapped().first, WrappingSub(0, block.mapped().second));
  if (change.bytes <= 0) return;
  const bool has_room = device.owners.size() < kMaxOwners || device.owners.contains(name);
  Owner& owner = device.owners[has_room ? name : Name()];
  device.Change(owner, change.bytes);
  device.blocks[change.address] = {&owner, change.bytes};
  if (std::cmp_greater(change.allocated_bytes, figures.peak().allocated_bytes())) {
    ++device.peak_number;
    note_totals(*figures.mutable_peak());
    has_changed_ = true;
  }
  if (std::cmp_greater(change.reserved_bytes, figures.peak_reserved_bytes())) {
    figures.set_peak_reserved_bytes(static_cast<int64_t>(change.reserved_bytes));
    has_changed_ = true;
  }
}

void TensorOwners::Update(BatchBuilder& builder, int64_t now_ns, bool is_last) {
  const auto order_of = [](const Pending& one) { return one.change.order; };
  std::ranges::sort(pending_, {}, order_of);
  const auto end =
      is_last ? pending_.end() : std::ranges::upper_bound(pending_, complete_order_, {}, order_of);
  if (!pending_.empty()) complete_order_ = order_of(pending_.back());
  for (const Pending& one : std::span(pending_.begin(), end)) Apply(one);
  pending_.erase(pending_.begin(), end);
  if (!has_changed_ || (!is_last && now_ns - written_ns_ < kWritePeriodNs)) return;
  has_changed_ = false;
  written_ns_ = now_ns;
  auto& written = *builder.mutable_process().mutable_tensor_memory();
  written.Clear();
  for (auto& [id, device] : devices_) {
    device.figures.set_device(id);
    device.WriteOwners(/*at_peak=*/true, *device.figures.mutable_peak());
    *written.Add() = device.figures;
  }
}

}  // namespace brick::relay

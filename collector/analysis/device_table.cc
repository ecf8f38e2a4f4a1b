#include "collector/analysis/device_table.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <set>

#include "collector/analysis/utf8.h"

namespace brick {
namespace {

// As nvidia-smi prints it.
std::string FormatUuid(const std::string& bytes) {
  std::string text = absl::BytesToHexString(bytes);
  for (const size_t dash : {20U, 16U, 12U, 8U}) text.insert(std::min(dash, text.size()), "-");
  return "GPU-" + text;
}

}  // namespace

DeviceTable::Device& DeviceTable::Get(const v1::Process& process, uint32_t device_id) {
  Device*& known = by_process_[{&process, device_id}];
  if (known != nullptr) return *known;
  v1::Device description;
  description.set_id(device_id);
  for (const v1::Device& device : process.devices()) {
    if (device.id() == device_id) description = device;
  }
  const std::string key = description.uuid().empty() ? absl::StrCat(device_id) : description.uuid();
  known = &devices_.try_emplace({process.host(), key}, Device{description}).first->second;
  return *known;
}

void DeviceTable::Write(v1::Report& report) const {
  std::set<uint32_t> ids;
  for (const auto& [key, device] : devices_) {
    const Budget& budget = device.budget;
    if (budget.empty() && device.memory.empty()) continue;
    v1::Report::Device& row = *report.add_devices();
    row.set_id(device.description.id());
    ids.insert(row.id());
    if (!device.description.name().empty()) row.set_name(ValidUtf8(device.description.name()));
    if (!device.description.uuid().empty()) row.set_uuid(FormatUuid(device.description.uuid()));
    if (!key.first.empty()) row.set_host(ValidUtf8(key.first));
    if (device.description.sm_count() != 0) row.set_sm_count(device.description.sm_count());
    if (const uint64_t bytes = device.description.memory_bytes())
      row.set_memory_total_bytes(static_cast<int64_t>(bytes));
    if (!device.memory.empty()) device.memory.Write(*row.mutable_memory());
    row.set_span_ns(budget.span_ns());
    row.set_busy_ns(budget.busy_ns());
    row.set_compute_ns(budget.compute_ns());
    row.set_communication_ns(budget.communication_ns());
    row.set_transfer_ns(budget.transfer_ns());
    row.set_idle_ns(budget.idle_ns());
  }
  auto& rows = *report.mutable_devices();
  // Under CUDA_VISIBLE_DEVICES every rank calls its own device 0.
  if (ids.size() < static_cast<size_t>(rows.size())) {
    for (int i = 0; i < rows.size(); ++i) rows[i].set_id(static_cast<uint32_t>(i));
  }
  std::stable_sort(rows.pointer_begin(), rows.pointer_end(),
                   [](const auto* a, const auto* b) { return a->span_ns() > b->span_ns(); });
}

}  // namespace brick

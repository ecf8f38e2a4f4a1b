#include "collector/analysis/summary/device_table.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <set>

#include "collector/base/utf8.h"

namespace brick {
namespace {

v1::Device DescriptionOf(const v1::Process& process, uint32_t device_id) {
  v1::Device description;
  description.set_id(device_id);
  for (const v1::Device& device : process.devices()) {
    if (device.id() == device_id) description = device;
  }
  return description;
}

}  // namespace

std::string DeviceTable::KeyOf(const IndexedStream& stream, uint32_t device_id) {
  const std::string uuid = DescriptionOf(stream.process, device_id).uuid();
  return absl::StrCat(
      ValidUtf8(stream.process.host()), " ",
      uuid.empty() ? absl::StrFormat("%05d.%03d", stream.input, device_id) : FormatUuid(uuid));
}

DeviceTable::Device& DeviceTable::Add(const IndexedStream& stream, uint32_t device_id) {
  const Device added{.host = stream.process.host(),
                     .description = DescriptionOf(stream.process, device_id),
                     .id = device_id};
  return devices_.try_emplace(KeyOf(stream, device_id), added).first->second;
}

void DeviceTable::Include(const DeviceTable& other) {
  for (const auto& [key, device] : other.devices_)
    devices_.try_emplace(
        key, Device{.host = device.host, .description = device.description, .id = device.id});
}

std::vector<uint32_t> DeviceTable::Ids() const {
  std::set<uint32_t> ids;
  for (const auto& [key, device] : devices_) ids.insert(device.id);
  return {ids.begin(), ids.end()};
}

// Under CUDA_VISIBLE_DEVICES every rank calls its own device 0.
void DeviceTable::Number() {
  for (auto& [key, device] : devices_) device.id = device.description.id();
  if (Ids().size() == devices_.size()) return;
  uint32_t next = 0;
  for (auto& [key, device] : devices_) device.id = next++;
}

}  // namespace brick

#include "inject/capture/cupti/kernel_shapes.h"

#include <algorithm>

namespace brick::capture {
namespace {

constexpr size_t kMaxNameBytes = 1 << 20;
// When the known names pass this size, they are forgotten and sent again as they recur.
constexpr size_t kMaxNameTableBytes = 8 << 20;

uint32_t Unsigned(int32_t value) { return static_cast<uint32_t>(value); }

ring::Shape ShapeFrom(const KernelActivity& kernel, uint32_t name) {
  ring::Shape shape{};
  shape.type = ring::Shape::kKernel;
  shape.device = kernel.deviceId;
  shape.context = kernel.contextId;
  shape.stream = kernel.streamId;
  shape.name = name;
  shape.grid = {Unsigned(kernel.gridX), Unsigned(kernel.gridY), Unsigned(kernel.gridZ)};
  shape.block = {Unsigned(kernel.blockX), Unsigned(kernel.blockY), Unsigned(kernel.blockZ)};
  shape.static_shared_bytes = Unsigned(kernel.staticSharedMemory);
  shape.dynamic_shared_bytes = Unsigned(kernel.dynamicSharedMemory);
  shape.registers = kernel.registersPerThread;
  shape.local_bytes = kernel.localMemoryPerThread;
  shape.cluster = {static_cast<uint16_t>(kernel.clusterX), static_cast<uint16_t>(kernel.clusterY),
                   static_cast<uint16_t>(kernel.clusterZ)};
  return shape;
}

}  // namespace

[[gnu::noinline]] uint32_t KernelShapes::Add(const KernelActivity& kernel) {
  const uint32_t name = NameId(kernel.name != nullptr ? kernel.name : "");
  if (name == kNone) return kNone;
  const uint32_t number = NumberOf(kernel);
  Known& known = known_[number];
  if (known.name_id != name || !known.Fits(kernel)) {
    if (!writer_.Write(ring::KernelShape{number, ShapeFrom(kernel, name)})) return kNone;
    known = {.name = kernel.name, .name_id = name, .registers = kernel.registersPerThread};
    std::memcpy(known.launch.data(), At(kernel, kFrom), known.launch.size());
    std::memcpy(known.cluster.data(), At(kernel, kClusterFrom), known.cluster.size());
  }
  known.buffer = buffer_;
  return number;
}

uint32_t KernelShapes::NameId(const char* name) {
  RecentName& recent = recent_names_[reinterpret_cast<uintptr_t>(name) % recent_names_.size()];
  if (recent.pointer == name && (recent.buffer == buffer_ || *recent.text == name)) {
    recent.buffer = buffer_;
    return recent.id;
  }

  const std::string_view text(name, strnlen(name, kMaxNameBytes));
  auto known = name_ids_.find(text);
  if (known == name_ids_.end()) {
    if (name_bytes_ > kMaxNameTableBytes) {
      recent_names_.fill({});
      std::ranges::fill(known_, Known{});
      name_ids_.clear();
      name_bytes_ = 0;
    }
    const auto id = static_cast<uint32_t>(name_ids_.size());
    if (!writer_.WriteWhole(ring::KernelName{id}, text)) return kNone;
    known = name_ids_.emplace(text, id).first;
    name_bytes_ += text.size() + sizeof(*known);
  }
  recent = {name, buffer_, &known->first, known->second};
  return recent.id;
}

}  // namespace brick::capture

#include "inject/capture/session/settings.h"

#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <optional>
#include <string>

#include "inject/capture/session/environment.h"
#include "inject/capture/session/guest.h"

namespace brick::capture {
namespace {

void Complain(const char* name, const std::string& allowed, std::string_view fallback) {
  Say(std::string(name) + " must be " + allowed + ", not '" + std::string(Variable(name)) +
      "'; using " + std::string(fallback));
}

// The position of the variable's value. The first choice is the default.
int Choice(const char* name, std::initializer_list<std::string_view> choices) {
  const std::string_view value = Variable(name);
  const auto* chosen = std::find(choices.begin(), choices.end(), value);
  if (chosen != choices.end()) return static_cast<int>(chosen - choices.begin());
  std::string allowed;
  for (const std::string_view choice : choices)
    allowed.append(allowed.empty() ? "" : " or ").append(choice);
  if (!value.empty()) Complain(name, allowed, *choices.begin());
  return 0;
}

std::optional<uint32_t> Number(std::string_view text) {
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

size_t RingMegabytes(size_t fallback) {
  constexpr const char* kName = "BRICK_BUFFER_MB";
  constexpr size_t kMost = ring::kMaxBlocks * ring::kBlockBytes >> 20;
  const size_t megabytes = Number(Variable(kName)).value_or(0);
  if (megabytes >= 1 && megabytes <= kMost) return megabytes;
  if (!Variable(kName).empty())
    Complain(kName, "from 1 to " + std::to_string(kMost), std::to_string(fallback));
  return fallback;
}

uint64_t TensorValues(uint64_t fallback) {
  constexpr const char* kName = "BRICK_TENSOR_VALUES";
  if (Variable(kName) == "all") return UINT64_MAX;
  if (const std::optional<uint32_t> count = Number(Variable(kName))) return *count;
  if (!Variable(kName).empty()) Complain(kName, "a number or all", std::to_string(fallback));
  return fallback;
}

std::vector<uint32_t> Devices() {
  constexpr const char* kName = "BRICK_DEVICES";
  std::vector<uint32_t> devices;
  for (const std::string& entry : ListVariable(kName, ',')) {
    const std::optional<uint32_t> device = Number(entry);
    if (!device) {
      Complain(kName, "numbers such as 0,2", "all");
      return {};
    }
    devices.push_back(*device);
  }
  return devices;
}

ring::Duty Duty() {
  constexpr const char* kName = "BRICK_DUTY";
  const std::optional<ring::Duty> duty = ring::Duty::Parse(Variable(kName));
  if (!duty && !Variable(kName).empty()) Complain(kName, ring::Duty::kAllowed, "full tracing");
  return duty.value_or(ring::Duty());
}

}  // namespace

Settings ReadSettings() {
  Settings settings;
  settings.on_full = static_cast<ring::OnFull>(Choice("BRICK_ON_FULL", {"drop", "wait"}));
  settings.ring_megabytes = RingMegabytes(settings.ring_megabytes);
  settings.sync = static_cast<SyncMode>(Choice("BRICK_SYNC", {"deferred", "layer", "immediate"}));
  settings.stacks = static_cast<Sampling>(Choice("BRICK_STACKS", {"first", "all", "off"}));
  settings.arguments = static_cast<Sampling>(Choice("BRICK_ARGS", {"first", "all", "off"}));
  settings.samples = Choice("BRICK_SAMPLES", {"on", "off"}) == 0;
  settings.source = Choice("BRICK_SOURCE", {"on", "off"}) == 0;
  settings.shapes = Choice("BRICK_SHAPES", {"off", "on"}) == 1;
  settings.page_faults = Choice("BRICK_PAGE_FAULTS", {"off", "on"}) == 1;
  settings.dataflow = Choice("BRICK_DATAFLOW", {"off", "on"}) == 1;
  if (settings.dataflow) settings.arguments = Sampling::kAll;
  settings.gpu = Choice("BRICK_GPU", {"on", "off"}) == 0;
  settings.start_paused = Choice("BRICK_START", {"running", "paused"}) == 1;
  if (settings.start_paused && !settings.gpu) {
    Say("with BRICK_GPU=off, cudaProfilerStart is not seen: only `brickctl start` ends the pause");
  }
  Choice("BRICK_NVML", {"on", "off"});  // The relay reads it. Only here can a wrong value be told.
  settings.whole_graphs = Choice("BRICK_GRAPHS", {"nodes", "whole"}) == 1;
  settings.hardware_trace = Choice("BRICK_HARDWARE_TRACE", {"off", "on"}) == 1;
  settings.duty = Duty();
  settings.tensor_values = TensorValues(settings.tensor_values);
  settings.devices = Devices();
  return settings;
}

}  // namespace brick::capture

#include "collector/service/relay/gpu_monitor.h"

#include <dlfcn.h>

#include <system_error>
#include <thread>
#include <utility>

#include "collector/trace/model/uuid.h"

namespace brick::relay {
namespace {

constexpr int64_t kReadingPeriodNs = 1'000'000'000;

// The few functions of nvml.h that are needed. Each returns 0 on success.
class Nvml {
 public:
  Nvml()
      : library_(dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL)),
        is_ready_(Call("nvmlInit_v2")) {}

  std::optional<v1::GpuReading> Read(const v1::Device& device) const {
    constexpr int kSmClock = 1;
    constexpr int kMemoryClock = 2;
    constexpr int kDieSensor = 0;
    void* handle = nullptr;
    if (!is_ready_ ||
        !Call("nvmlDeviceGetHandleByUUID", FormatUuid(device.uuid()).c_str(), &handle))
      return std::nullopt;
    const auto number = [&](const char* name, auto... arguments) {
      unsigned value = 0;
      return Call(name, handle, arguments..., &value) ? value : 0;
    };
    v1::GpuReading reading;
    reading.set_device(device.id());
    reading.set_sm_mhz(number("nvmlDeviceGetClockInfo", kSmClock));
    reading.set_max_sm_mhz(number("nvmlDeviceGetMaxClockInfo", kSmClock));
    reading.set_memory_mhz(number("nvmlDeviceGetClockInfo", kMemoryClock));
    reading.set_power_mw(number("nvmlDeviceGetPowerUsage"));
    reading.set_power_limit_mw(number("nvmlDeviceGetEnforcedPowerLimit"));
    reading.set_celsius(number("nvmlDeviceGetTemperature", kDieSensor));
    // Drivers before 535 have only the second name.
    unsigned long long reasons = 0;  // NOLINT(google-runtime-int): NVML's type.
    if (Call("nvmlDeviceGetCurrentClocksEventReasons", handle, &reasons) ||
        Call("nvmlDeviceGetCurrentClocksThrottleReasons", handle, &reasons))
      reading.set_throttle_reasons(reasons);
    return reading;
  }

 private:
  template <typename... Arguments>
  bool Call(const char* name, Arguments... arguments) const {
    void* function = library_ != nullptr ? dlsym(library_, name) : nullptr;
    return function != nullptr &&
           reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
  }

  void* library_;
  bool is_ready_;
};

}  // namespace

void GpuMonitor::Shared::Serve() {
  const Nvml nvml;
  for (std::unique_lock lock(mutex);;) {
    asked.wait(lock, [&] { return !wanted.empty(); });
    for (const v1::Device& device : std::exchange(wanted, {})) {
      lock.unlock();
      std::optional<v1::GpuReading> reading = nvml.Read(device);
      lock.lock();
      if (reading) readings.push_back(*std::move(reading));
    }
  }
}

void GpuMonitor::Update(const std::set<uint32_t>& devices, BatchBuilder& builder) {
  const int64_t now_ns = builder.progress().realtime_ns();
  const int64_t launch_ns = builder.progress().last_launch_ns();
  // A program that ends within its first second never loads NVML.
  if (asked_ns_ == 0) asked_ns_ = launch_ns;
  const bool is_due = launch_ns != 0 && launch_ns - asked_ns_ >= kReadingPeriodNs;
  if (has_failed_ || (shared_ == nullptr && !is_due)) return;
  if (shared_ == nullptr) {
    try {
      std::thread([shared = shared_ = std::make_shared<Shared>()] { shared->Serve(); }).detach();
    } catch (const std::system_error&) {
      has_failed_ = true;
    }
  }
  const std::lock_guard lock(shared_->mutex);
  for (const v1::GpuReading& reading : std::exchange(shared_->readings, {})) {
    builder.events().notes.push_back({.start_ns = asked_ns_,
                                      .end_ns = asked_ns_,
                                      .thread = builder.process().pid(),
                                      .type = Note::kGpuReading,
                                      .content = reading.SerializeAsString()});
  }
  if (!is_due) return;
  asked_ns_ = now_ns;
  shared_->wanted.clear();
  for (const v1::Device& device : builder.process().devices()) {
    if (devices.contains(device.id()) || builder.process().devices_size() == 1)
      shared_->wanted.push_back(device);
  }
  shared_->asked.notify_one();
}

}  // namespace brick::relay

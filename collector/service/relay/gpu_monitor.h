// Reads the clocks, power and throttle reasons of a process's GPUs through NVML, where that is
// present.
//
// It reads once a second, and only while the process launches work: an idle GPU's clocks say
// nothing. NVML may block for as long as a GPU is in trouble, so it is called on a thread of its
// own.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "collector/trace/model/batch_builder.h"

namespace brick::relay {

class GpuMonitor {
 public:
  // After each drain of the ring. It adds the readings that have come, and asks for the next.
  // `devices` are those that have had work.
  void Update(const std::set<uint32_t>& devices, BatchBuilder& builder);

 private:
  // The thread is never joined, and keeps this.
  struct Shared {
    void Serve();

    std::mutex mutex;
    std::condition_variable asked;
    std::vector<v1::Device> wanted;
    std::vector<v1::GpuReading> readings;
  };

  std::shared_ptr<Shared> shared_;
  int64_t asked_ns_ = 0;
  bool has_failed_ = false;
};

}  // namespace brick::relay

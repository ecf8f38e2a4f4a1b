// The order of one process's work on each of its streams, and the repeats in its busiest.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "collector/analysis/repeats.h"
#include "collector/analysis/sticky_map.h"
#include "collector/analysis/walk.h"

namespace brick {

// Only the start of a long run is kept.
class Sequences {
 public:
  // How to find the start of each step: at every so many pieces of one kind of work.
  struct Loop {
    bool Marks(const WorkShape& shape) const {
      return shape.serial == serial && StreamOf(shape) == stream;
    }

    bool HasTheMarksOf(const Loop& other) const {
      return stream == other.stream && serial == other.serial &&
             marks_per_step == other.marks_per_step && first_ns == other.first_ns &&
             last_ns == other.last_ns;
    }

    static constexpr int64_t kNoEndNs = INT64_MAX - 1;

    std::pair<uint32_t, uint32_t> stream;
    uint32_t serial = 0;
    size_t marks_per_step = 1;
    int64_t first_ns = 0;  // Launches.
    int64_t last_ns = 0;
    size_t count = 0;  // Huge if it goes on past what is kept.
  };

  void Add(const Work& work, const WorkShape& shape, const Launch* launch);
  void AddSync(int64_t time_ns);
  size_t sync_count() const { return syncs_ns_.size(); }

  // The ids of the busiest stream's kernels. Empty if it has more than are kept.
  std::vector<uint32_t> Kernels() const;
  // A repeat is a step unless it looks like a layer: it holds a network's kernels, has no repeats
  // of its own, and the host does not wait for it.
  std::optional<Loop> FindLoop(const KernelTable& kernels) const;

 private:
  struct Stream {
    int64_t gpu_ns = 0;
    bool is_cut = false;
    std::vector<uint32_t> serials;
    std::vector<bool> is_kernel;
    std::vector<int64_t> launches_ns;
  };

  static std::pair<uint32_t, uint32_t> StreamOf(const WorkShape& shape) {
    return {shape.shape.device(), shape.shape.stream()};
  }
  auto Busiest() const;
  bool IsALayer(const Stream& stream, const Repeat& repeat, const KernelTable& kernels) const;
  static std::vector<uint32_t> KernelsOf(const Stream& stream, size_t start, size_t end);

  StickyMap<std::pair<uint32_t, uint32_t>, Stream> streams_;
  size_t size_ = 0;
  std::vector<int64_t> syncs_ns_;
};

}  // namespace brick

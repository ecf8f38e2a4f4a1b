// The order of one process's work, and where the host waited for it. Only the start of a long run
// is kept.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "collector/analysis/join/columns.h"
#include "collector/base/sticky_map.h"

namespace brick {

// The work of one stream, or of all streams of a device, in order of its start.
struct Sequence {
  size_t size() const { return serials.size(); }
  // The ids of the kernels among the work from `start` up to `end`.
  std::vector<uint32_t> Kernels(size_t start, size_t end) const;
  // How often the host waited from the launch at `first` until that at `last`, which may be size().
  size_t WaitsBetween(size_t first, size_t last) const;

  uint32_t device = 0;
  std::optional<uint32_t> stream;
  bool is_cut = false;  // More work follows.
  std::vector<uint32_t> serials;
  std::vector<bool> is_kernel;
  std::vector<int64_t> launches_ns;
  std::vector<int64_t> waits_ns;  // The whole process's, in order.
};

class Sequences {
 public:
  static constexpr size_t kMostKept = 1 << 19;

  explicit Sequences(size_t most_kept = kMostKept) : most_kept_(most_kept) {}

  void Add(const WorkRow& work);  // It must be timed.
  void AddWait(int64_t time_ns);

  // The busiest stream is the one that computes longest.
  Sequence OfBusiestStream() const { return Select(/*whole_device=*/false); }
  Sequence OfItsDevice() const { return Select(/*whole_device=*/true); }

 private:
  using StreamId = uint64_t;  // The device in the high half, and the stream in the low.
  struct Stream {
    int64_t compute_ns = 0;
    bool is_cut = false;
    uint32_t number = 0;  // From 1, once it has an entry.
  };
  struct Entry {
    int64_t launch_ns;
    uint32_t serial;
    uint32_t stream : 31;  // Its number.
    uint32_t is_kernel : 1;
  };

  void AddEntry(const WorkRow& work, StreamId id, Stream& stream);
  Sequence Select(bool whole_device) const;

  const size_t most_kept_;
  StickyMap<StreamId, Stream> streams_;
  std::vector<StreamId> numbered_streams_;
  std::vector<Entry> entries_;
  std::vector<int64_t> waits_ns_;
};

}  // namespace brick

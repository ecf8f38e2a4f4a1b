// Turns what a walk sees inside the windows into tracks of events.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "collector/analysis/join/work_identity.h"
#include "collector/export/explorer/collective_waits.h"
#include "collector/export/explorer/windows.h"
#include "collector/export/explorer/work_sums.h"

namespace brick::explorer {

class Timeline final : public Observer {
 public:
  Timeline(Walk& walk, DeviceTable& devices, const Clock& clock, Windows& windows, Catalog& catalog,
           WorkSums& sums, Tracks& tracks)
      : walk_(walk),
        devices_(devices),
        clock_(clock),
        windows_(windows),
        catalog_(catalog),
        sums_(sums),
        tracks_(tracks) {}

  void OnRange(size_t process, const Range& range, std::optional<uint32_t> brick) override;
  void OnReplayed(size_t process, uint32_t brick, const PlacedWork& placed) override;
  void OnMark(size_t process, const Mark& mark, absl::string_view name) override;
  void OnNote(size_t process, const SeenNote& seen) override;
  void OnCall(size_t process, const SeenCall& seen) override;
  void OnPlaced(size_t process, const PlacedWork& placed) override;
  void OnMemory(size_t process, const MemoryEvent& event, uint32_t brick) override;
  void OnEnd() override;

  // After the walk. Work that is not in the page is passed over.
  void AddMarks(const WorkIdentity& work, uint32_t marks);
  // By process and thread.
  const auto& thread_names() const { return thread_names_; }

 private:
  // What one process has allocated on one device.
  struct Memory {
    absl::flat_hash_map<int64_t, int64_t> bytes_by_address;
    int64_t live_bytes = 0;
    int64_t since_ns = 0;
  };

  template <typename Row>
  Tracks::Event TimesOf(size_t process, const Row& row) const {
    const int64_t start_ns = clock_.At(process, row.start_ns);
    return {start_ns, WrappingAdd(start_ns, DurationNs(row))};
  }
  bool Admit(const Tracks::Event& event, int64_t weight = 1) {
    return windows_.Admit(event.start_ns, event.end_ns, weight);
  }
  Tracks::Key OnDevice(size_t process, uint32_t device, uint32_t stream, Tracks::Type type);
  // Adds the call if it was outside the windows.
  uint32_t EventOf(size_t process, const Launch& launch);
  void LinkToLaunch(size_t process, const PlacedWork& placed, std::optional<uint32_t> stack,
                    Tracks::Event& event);
  void EndLevel(size_t process, uint32_t device, Memory& memory, int64_t end_ns);

  Walk& walk_;
  DeviceTable& devices_;
  const Clock& clock_;
  Windows& windows_;
  Catalog& catalog_;
  WorkSums& sums_;
  Tracks& tracks_;
  CollectiveWaits collectives_{walk_, tracks_};
  std::vector<std::pair<WorkIdentity, uint32_t>> work_;  // With its event. Sorted after the walk.
  // All by process first.
  absl::flat_hash_map<std::pair<size_t, int64_t>, uint32_t> launches_;   // By correlation.
  absl::flat_hash_map<std::pair<size_t, uint32_t>, uint32_t> replayed_;  // The latest, by brick.
  absl::flat_hash_map<std::pair<size_t, int64_t>, std::string> thread_names_;
  absl::btree_map<std::pair<size_t, uint32_t>, Memory> memory_;
};

}  // namespace brick::explorer

// The steps' lengths, what the slowest did differently, and the layers in one.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "collector/analysis/steps/sequences.h"
#include "collector/analysis/steps/steps.h"
#include "collector/analysis/summary/idle.h"

namespace brick {

// What a report says of steps. It follows from their list, and so is found after merging.
struct StepFigures {
  static auto Fields(auto& self) {
    return std::tie(self.row, self.processes, self.names, self.extent, self.slowest_sites);
  }

  v1::Report::Steps row;  // Of the process with the most steps. Its layers are by kernels.
  // The count and the mean length, by the id of a process's stream.
  std::map<uint64_t, std::pair<int64_t, int64_t>> processes;
  std::vector<std::string> names;            // Of their ranges.
  std::optional<v1::Report::Steady> extent;  // Where they lie in the run, if they were chosen.
  // The slowest step's idle time less the median's, by stream and stack. See Summary::SampleKey.
  std::map<std::tuple<uint64_t, Summary::StackId, bool, HostState>, int64_t> slowest_sites;
};

class StepMeasurer final : public ColumnReader {
 public:
  enum Depth { kLayers, kLayersAndSlowest };

  // `first_indexes` has the number of each process's first step in the whole run.
  StepMeasurer(const RunIndex& index, const std::vector<Steps>& steps,
               const std::vector<size_t>& first_indexes, Depth depth = kLayersAndSlowest);

  // The spans of time whose events it needs. With no steps it needs all, if they are few.
  std::vector<Selection::Window> Needs() const;
  void OnStart(Walk& walk) override { names_ = walk.names(); }
  IdleFinder::Listener Listener();
  void Read(const Columns& columns) override;
  void On(const WorkRow& work);

  // If it has seen no walk, it has no layers and no differences.
  StepFigures Figures() const;

 private:
  using Times = std::map<std::string, Tally>;
  struct Profile {
    // A stall leaves all of a process's GPUs idle, and counts once: for the busiest.
    uint32_t BusiestDevice() const;
    Times WithIdle() const;
    void AddSites(const IdleFinder::Piece& piece, int64_t from_ns, int64_t to_ns);

    Times work;
    std::map<uint32_t, int64_t> work_ns;  // By device.
    // The same. The listener fills only this, and may run on another thread than On.
    std::map<uint32_t, Times> idle;
    std::map<uint32_t, std::map<std::tuple<Summary::StackId, bool, HostState>, int64_t>> sites;
  };

  Profile* ProfileOf(int64_t launch_ns);
  void WriteLengths(v1::Report::Steps& row) const;
  void WriteClasses(v1::Report::Steps& row) const;
  void WriteSlowest(v1::Report::Steps& steps) const;
  void WriteLayers(v1::Report::Steps& row) const;

  const RunIndex& index_;
  std::shared_ptr<const NameTables> names_;
  const std::vector<Steps>& steps_;
  size_t process_ = 0;
  size_t first_index_ = 0;
  size_t first_steady_ = 0;
  std::optional<size_t> median_;
  std::optional<size_t> slowest_;  // Absent if none stands out.
  Profile median_profile_;
  Profile slowest_profile_;
  Sequences sequences_;  // Of the median step, or else of the whole run.
};

}  // namespace brick

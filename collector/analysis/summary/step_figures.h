// The steps' lengths, what the slow ones did differently, and the layers in one.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "collector/analysis/steps/sequences.h"
#include "collector/analysis/steps/steps.h"
#include "collector/analysis/summary/step_profiles.h"

namespace brick {

// What a report says of steps. It follows from their list, and so is found after merging.
struct StepFigures {
  static auto Fields(auto& self) {
    return std::tie(self.row, self.processes, self.names, self.extent, self.sites);
  }

  v1::Report::Steps row;  // Of the process with the most steps. Its layers are by kernels.
  // The count and the mean length, by the id of a process's stream.
  std::map<uint64_t, std::pair<int64_t, int64_t>> processes;
  std::vector<std::string> names;            // Of their ranges.
  std::optional<v1::Report::Steady> extent;  // Where they lie in the run, if they were chosen.
  // What each had beyond the usual step: `slowest`, then all of `slow`, `waits` and `changes`.
  std::vector<SiteTimes> sites;
};

// In the order of Incident::Kind.
inline auto IncidentLists(v1::Report::Steps& steps) {
  return std::array{steps.mutable_slow(), steps.mutable_waits(), steps.mutable_changes()};
}

// The only place in which several processes lost time, or the only one that differs from all the
// others. Those then waited for that process on the host, as in a barrier.
std::optional<size_t> OddOneOut(const std::vector<std::string>& places);

class StepMeasurer final : public ColumnReader {
 public:
  enum Depth { kLayers, kLayersAndIncidents };

  // `first_indexes` has the number of each process's first step in the whole run.
  StepMeasurer(const RunIndex& index, const std::vector<Steps>& steps,
               const std::vector<size_t>& first_indexes, Depth depth = kLayersAndIncidents);

  // The spans of time whose events it needs. With no steps it needs all, if they are few.
  std::vector<Selection::Window> Needs() const;
  void OnStart(Walk& walk) override { names_ = walk.names(); }
  IdleFinder::Listener Listener() { return profiles_.Listener(); }
  void Read(const Columns& columns) override;
  void On(const WorkRow& work);

  // If it has seen no walk, it has no layers and no differences.
  StepFigures Figures() const;

 private:
  void WriteLengths(v1::Report::Steps& row) const;
  void WriteClasses(v1::Report::Steps& row) const;
  void WriteSlowest(size_t slowest, size_t median, StepFigures& figures) const;
  void WriteIncident(const Incident& incident, StepFigures& figures) const;
  void WriteLayers(v1::Report::Steps& row) const;

  const RunIndex& index_;
  std::shared_ptr<const NameTables> names_;
  const std::vector<Steps>& steps_;
  const std::vector<size_t>& first_indexes_;
  size_t process_ = 0;
  size_t first_steady_ = 0;
  std::optional<size_t> median_;
  std::optional<size_t> slowest_;  // Absent if none stands out.
  std::vector<Incident> incidents_;
  StepProfiles profiles_;
  Sequences sequences_;  // Of the median step, or else of the whole run.
};

}  // namespace brick

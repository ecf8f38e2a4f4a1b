// Counts a stretch of the run again with the report's own summariser, and listens to it. So the
// page learns exactly which work and which waits the verdict and each finding are made of.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "collector/analysis/findings/grounds.h"
#include "collector/analysis/summary/summariser.h"
#include "collector/export/explorer/idle_tracks.h"
#include "collector/export/explorer/timeline.h"

namespace brick::explorer {

class Recount final : public ColumnReader {
 public:
  // What it fills in.
  struct Page {
    const Clock& clock;
    Catalog& catalog;
    Timeline& timeline;
    IdleTracks& idle;
    v1::Explorer& data;
  };

  // `grounds` is by finding, with null for those that are not about this stretch. `names` are those
  // of the timeline's walk.
  Recount(const RunReader& run, std::shared_ptr<NameTables> names, const Chosen& chosen,
          DeviceTable& devices, std::vector<const Grounds*> grounds, bool is_judged, Page page);

  // Returns the stretch's summary.
  Summary Run();

  void Read(const Columns& columns) override;
  void OnEnd() override { summariser_.OnEnd(); }
  void On(const WorkRow& work);

 private:
  // The host's part of the latest gap that a blocking call began.
  struct Drained {
    Grounds::Drain by = Grounds::Drain::kNone;
    size_t process = 0;
    uint32_t device = 0;
    Selection::Window time = {0, 0};
  };

  uint32_t MarksWhere(absl::FunctionRef<bool(const Grounds&)> holds) const;
  uint32_t MarksOfLaunch(const WorkRow& work, const Grounds::Work& asked);
  void MarkWork(const WorkIdentity& work, uint32_t marks);
  void Count(uint32_t marks, const char* type, int64_t start_ns, int64_t ns);
  void OnPiece(const IdleFinder::Piece& piece);
  uint32_t MarksOf(const IdleFinder::Piece& piece);
  void AddWait(const IdleFinder::Piece& piece, const HostSamples::Sample* sample,
               Selection::Window time, uint32_t marks);

  const Chosen& chosen_;
  const std::vector<const Grounds*> grounds_;
  const uint32_t judged_;  // The mark that all its events get.
  Page page_;
  Walk walk_;
  Scan scan_;
  Summariser summariser_;
  std::vector<std::string> step_names_;
  Drained drained_;
  SiteCache<std::optional<uint32_t>> work_marks_;
  bool counts_launches_ = false;
  // By process, brick and kernel: the step of its latest launch, and its launches in that step.
  absl::flat_hash_map<std::tuple<size_t, uint32_t, uint32_t>,
                      std::pair<std::optional<size_t>, int64_t>>
      launch_counts_;
  // By process, brick, call, being a stall, being warm-up, and drain.
  absl::flat_hash_map<std::tuple<size_t, uint32_t, uint32_t, bool, bool, Grounds::Drain>, uint32_t>
      wait_marks_;
  // By process, brick, call, stack, being that of the next launch, and state.
  absl::flat_hash_map<std::tuple<size_t, uint32_t, uint32_t, int64_t, bool, HostState>, uint32_t>
      wait_subjects_;
  SubjectTimes waits_;
  std::map<Category, v1::Report::Share> kinds_;
};

}  // namespace brick::explorer

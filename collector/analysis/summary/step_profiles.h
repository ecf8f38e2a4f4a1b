// What a few chosen steps spent their time on, and so how one differs from another.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "collector/analysis/steps/incidents.h"
#include "collector/analysis/summary/idle.h"

namespace brick {

// Idle time by stream and stack. See Summary::SampleKey.
using SiteTimes = std::map<std::tuple<uint64_t, Summary::StackId, bool, HostState>, int64_t>;

class StepProfiles {
 public:
  enum Span : uint8_t { kStep = 1, kWait = 2, kBoth = kStep | kWait };  // The wait is before it.
  struct Differences {
    std::vector<v1::Report::Steps::Difference> rows;  // The largest few.
    SiteTimes sites;
    int64_t own_ns = 0;  // The sum of all but those of communication, which may be waiting.
  };

  StepProfiles(const RunIndex& index, const std::vector<Steps>& steps)
      : index_(index), steps_(steps), profiles_(steps.size()) {}

  // Before any event.
  void Watch(const Contrast& contrast);
  // The spans of time whose events it needs.
  std::vector<Selection::Window> Needs() const;
  // It may be called on another thread than Add.
  IdleFinder::Listener Listener();
  void Add(const WorkRow& work, const NameTables& names);

  // The rows are those that explain a good part of `excess_ns`.
  Differences Compare(const Contrast& contrast, Span span, int64_t excess_ns) const;

 private:
  using Times = std::map<std::string, Tally>;
  struct Idle {
    void Add(const IdleFinder::Piece& piece, uint64_t stream, Selection::Window window);

    Times causes;
    absl::flat_hash_map<std::pair<uint32_t, uint32_t>, Tally*> causes_by_place;  // Brick and call.
    SiteTimes sites;
  };
  struct Profile {
    // A stall leaves all of a process's GPUs idle, and counts once: for the busiest.
    Idle IdleIn(Span span) const;

    size_t position = 0;
    Times work;
    absl::flat_hash_map<uint32_t, Tally*> work_by_shape;
    int64_t communication_ns = 0;
    std::map<uint32_t, int64_t> work_ns;  // These three are by device.
    std::map<uint32_t, Idle> inside;
    std::map<uint32_t, Idle> before;
  };

  const RunIndex& index_;
  const std::vector<Steps>& steps_;
  std::vector<std::vector<Profile>> profiles_;  // By process, and in order.
};

}  // namespace brick

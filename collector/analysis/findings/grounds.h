// Says which of a run's events a finding is about. A summary has only sums, so whoever wants the
// events walks the run again, and puts these questions to each.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "collector/analysis/summary/pattern_sums.h"
#include "report.pb.h"

namespace brick {

struct Grounds {
  // The ids are those of `names`, which need not be the summary's.
  struct Work {
    size_t process;
    const NameTables& names;
    const v1::Shape& shape;
    Category kind;
    std::optional<uint32_t> kernel;
    uint32_t brick;
  };
  // What began a gap, by waiting for the GPU to finish.
  enum class Drain : uint8_t { kNone, kSync, kFree };
  // A part of a gap, as a row of the report would have it.
  struct Wait {
    size_t process;
    const v1::Report::Idle& row;
    Drain drain;
  };

  // At most one of these is set.
  std::optional<Pattern> pattern = {};
  std::function<bool(const Work&)> has_work = {};
  // `earlier` counts the launches of the same kernel in the same brick before it in its step, and
  // `step_work` all of that step's work. Outside steps, it is zero.
  std::function<bool(const Work&, int64_t earlier, int64_t step_work)> has_launch = {};
  std::function<bool(const Wait&)> has_wait = {};
  std::vector<std::string> brick = {};  // A path: the finding is about that brick's ranges.

  // Otherwise only the events of the judged stretch count.
  bool is_of_the_whole_run = false;
};

using GroundsById = std::map<std::string, Grounds>;

}  // namespace brick

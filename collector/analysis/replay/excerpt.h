// The single events of the chosen steps. Only the batches that hold them are read.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/status/statusor.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "collector/analysis/replay/chosen_steps.h"
#include "collector/analysis/summary/kernel_faults.h"

namespace brick::replay {

// Times are counted from an excerpt's first event and kept within this, which is three days, so
// that no sum along a path overflows.
inline constexpr int64_t kLatestNs = int64_t{1} << 48;

inline int64_t Times(int64_t ns, double factor) {
  constexpr auto kMost = static_cast<double>(kLatestNs);
  return std::llround(std::clamp(static_cast<double>(ns) * factor, -kMost, kMost));
}

// What many pieces of GPU work have in common.
struct WorkKind {
  // For a collective: fills in its group from the range that has its operands.
  void ReadGroup(const OperandTable& table, uint32_t operands);

  v1::Shape shape;
  std::optional<uint32_t> kernel;
  Category kind = Category::kOther;
  v1::Device device = {};
  size_t group_size = 0;   // How many ranks take part in a collective. 0 if unknown.
  std::string group = {};  // Its name, or empty.
  KernelFaults faults = {};
};

// What the ids in excerpts and graphs stand for. Once filled, several threads may read it.
class Catalog {
 public:
  explicit Catalog(std::shared_ptr<NameTables> names) : names_(std::move(names)) {}

  const std::shared_ptr<NameTables>& tables() const { return names_; }
  const NameTables& names() const { return *names_; }
  // It sets the kind's faults.
  const WorkKind& Add(WorkKind kind);
  // After the last brick has been added to the tables.
  void ClassifyBricks();

  bool IsInput(uint32_t brick) const { return meanings_[brick].is_input; }
  // Whether the range is a call in which the hosts of several ranks wait for each other.
  bool IsHostCollective(uint32_t brick) const { return meanings_[brick].is_host_collective; }
  // The outermost norm that the brick is, or is inside. kRoot if there is none.
  uint32_t NormAround(uint32_t brick) const;

 private:
  struct Meaning {
    bool is_input = false;
    bool is_host_collective = false;
  };

  std::shared_ptr<NameTables> names_;
  std::deque<WorkKind> kinds_;
  std::vector<std::optional<KernelFaults>> faults_;  // By kernel.
  std::vector<Meaning> meanings_{1};                 // By brick.
};

// One process's events in one step.
struct Excerpt {
  struct Call {
    int64_t start_ns;
    int64_t end_ns;
    int64_t correlation;
    uint32_t brick;
    uint32_t name;
    CallKind kind;
    int64_t queue_full_ns = 0;  // Where CUPTI says that it waited for room in the launch queue.
    // Queries that follow each other count as one call.
    int polls = 0;
    int64_t last_poll_ns = 0;
    int64_t last_failed_poll_ns = 0;
  };
  struct Range {
    int64_t start_ns;
    int64_t end_ns;
    uint32_t brick;
  };
  struct Thread {
    std::vector<Range> ranges;
    std::vector<Call> calls;
  };
  struct Launch {
    int64_t thread;
    int64_t start_ns;
  };
  struct Work {
    int64_t start_ns;
    int64_t end_ns;
    int64_t correlation;
    int64_t bytes;
    const WorkKind* kind;
    uint32_t brick;
    std::optional<Launch> launch;
  };

  size_t process = 0;
  int64_t origin_ns = 0;  // Its time zero, on the clock that the processes' time bases lead to.
  Window window;
  absl::btree_map<int64_t, Thread> threads;
  std::vector<Work> work;   // In order of their starts, with that of the step before.
  std::vector<Sync> syncs;  // In order of their correlation ids.
};

// For each step, those of the processes that have a part in it. It fails for too much work.
absl::StatusOr<std::vector<std::vector<Excerpt>>> ReadExcerpts(const RunReader& run,
                                                               const std::vector<ChosenStep>& steps,
                                                               Catalog& catalog);

}  // namespace brick::replay

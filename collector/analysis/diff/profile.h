// Where the time of a run's steady steps goes, in parts that add up to a step.
#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "collector/analysis/diff/samples.h"
#include "collector/analysis/diff/steady_steps.h"
#include "collector/analysis/report/analyze.h"

namespace brick {

// Every figure is for one step of one rank, with the time from its end to the next one's start.
struct Profile {
  enum Budget { kCompute, kCommunication, kTransfer, kBudgets };

  // A kernel, or a kind of transfer, in the bricks of one name.
  struct Cell {
    static auto Fields(auto& self) {
      return std::tie(self.name, self.short_name, self.brick, self.kind, self.category, self.budget,
                      self.is_kernel, self.time, self.calls, self.gpu_ns, self.first_ns, self.shape,
                      self.ptx_hash, self.cubin_hash);
    }

    std::string name;
    std::string short_name;
    std::string brick;
    Category kind = Category::kOther;
    Category category = Category::kOther;
    Budget budget = kCompute;
    bool is_kernel = false;
    // Its share of the step. Work that overlaps shares the time, in the budget's order.
    Samples time;
    double calls = 0;
    double gpu_ns = 0;
    int64_t first_ns = INT64_MAX;
    // Those with the most time.
    v1::Shape shape;
    std::string ptx_hash;
    std::string cubin_hash;
    std::optional<double> intensity;
  };

  // Where there are no steps, each process's GPU work counts as one.
  enum class Counting {
    kSteps,
    kStepsIfNamed,  // It is no error if no range has the name that was given for them.
    kWhole,         // Even if there are steps.
  };

  // From what the run has stored, or else from its events. It keeps to the steps or the time that
  // the request chooses, and fails if the run lacks that.
  static absl::StatusOr<Profile> Of(const RunReader& run, ReportRequest request, Counting counting);
  // Without `report`, and what follows from that. It is a pass over the run.
  static Profile Measure(const RunReader& run, const SteadySteps& steps,
                         const ReportRequest& request);
  std::string Encode() const;

  static auto Fields(auto& self) {
    return std::tie(self.steps, self.first_step, self.warm_up, self.ranks, self.is_whole,
                    self.holds_most_work, self.length, self.between, self.cv, self.budget,
                    self.categories, self.cells, self.counter_rates);
  }
  bool IsValid() const;

  std::optional<double> StepsPerSecond() const;
  // The run's issues, and its lack of GPU work. Each is a sentence.
  std::vector<std::string> Warnings() const;
  bool HasGpuWork() const { return !cells.empty(); }
  // Why the step times of the two say nothing of each other, though each is valid. Or empty.
  std::string WhyNotComparable(const Profile& other) const;
  Samples Idle() const;
  std::vector<std::string> DeviceNames() const;

  v1::Report report;  // Of the whole run.
  // The report's summary, if it took a pass over a long run. If the request judges the steps, it
  // has theirs too, and `check` needs no other pass.
  std::shared_ptr<const RunSummary> summary;
  size_t steps = 0;
  size_t first_step = 0;  // Its number in the run.
  size_t warm_up = 0;
  size_t ranks = 0;
  bool is_whole = false;
  bool holds_most_work = true;
  Samples length;
  Samples between;           // A part of the length.
  std::optional<double> cv;  // Of the steps alone, as in the report.
  std::array<Samples, kBudgets> budget;
  std::map<Category, Samples> categories;
  std::vector<Cell> cells;
  std::map<std::string, double> counter_rates;  // A second, over all processes.
};

inline double Real(int64_t value) { return static_cast<double>(value); }

}  // namespace brick

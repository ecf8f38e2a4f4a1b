// Where the time of a run's steady steps goes, in parts that add up to a step.
#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "collector/diff/samples.h"
#include "collector/diff/steady_steps.h"
#include "collector/report/analyze.h"

namespace brick {

// Every figure is for one step of one rank, with the time from its end to the next one's start.
struct Profile {
  enum Budget { kCompute, kCommunication, kTransfer, kBudgets };

  // A kernel, or a kind of transfer, in the bricks of one name.
  struct Cell {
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

  static absl::StatusOr<Profile> Of(const RunReader& run, const SteadySteps& steps,
                                    ReportRequest request);

  std::optional<double> StepsPerSecond() const;
  // What is missing from the run, or nothing.
  std::string Losses() const;
  // What else makes its figures doubtful, each to follow the run's name and a colon.
  std::vector<std::string> Cautions() const;
  // Why its length is not all running time, or nothing.
  std::string Pause() const;
  bool HasGpuWork() const { return !cells.empty(); }
  Samples Idle() const;
  std::vector<std::string> DeviceNames() const;

  v1::Report report;  // Of the whole run.
  size_t steps = 0;
  size_t warm_up = 0;
  size_t ranks = 0;
  bool is_whole = false;
  bool holds_most_work = true;
  Samples length;
  Samples between;           // A part of the length.
  std::optional<double> cv;  // Of the steps alone, as in the report.
  int64_t paused_ns = 0;     // The longest time between steps that looks like a pause.
  // Of all steady steps of all ranks: their GPU operations, and their launches that have none.
  int64_t operations = 0;
  int64_t unanswered = 0;
  int64_t lost_graph_launches = 0;  // Of the whole run.
  std::array<Samples, kBudgets> budget;
  std::map<Category, Samples> categories;
  std::vector<Cell> cells;
  std::map<std::string, double> counter_rates;  // A second, over all processes.
};

inline double Real(int64_t value) { return static_cast<double>(value); }

}  // namespace brick

// Sorts a job's ranks into groups that do the same work, such as the stages of a pipeline.
#pragma once

#include <absl/functional/function_ref.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "collector/analysis/summary/rows/summarised_run.h"
#include "report.pb.h"

namespace brick {

// How a rank spends a step, or all that is judged if the job has no steps.
struct RankLoad {
  // Those with GPU work. In a job with steps, only those with steps.
  static std::vector<RankLoad> OfAll(const SummarisedRun& run, const v1::Report& report);

  double period_ns() const { return compute_ns + communication_ns + transfer_ns + idle_ns; }

  size_t process = 0;
  int32_t rank = 0;
  bool is_per_step = false;
  double steps = 1;
  // Means over its GPUs.
  double compute_ns = 0;
  double communication_ns = 0;
  double transfer_ns = 0;
  double idle_ns = 0;
  double gpus = 1;
};

struct Peers {
  double Median(absl::FunctionRef<double(const RankLoad&)> figure) const;
  v1::Report::PeerGroup Row() const;

  std::vector<const RankLoad*> members;  // By rank.
};

// By their lowest ranks. They point into `loads`.
std::vector<Peers> FindPeers(const SummarisedRun& run, const std::vector<RankLoad>& loads);

// What a value must exceed to be no chance among these.
double ChanceLimit(const std::vector<double>& values);

}  // namespace brick

// Turns a request into the part of a run that it chooses.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>
#include <vector>

#include "collector/analysis/report/request.h"
#include "collector/analysis/steps/steps.h"
#include "collector/analysis/summary/device_table.h"
#include "collector/analysis/summary/summary.h"

namespace brick {

struct Chosen {
  Selection selection;
  std::vector<Steps> steps;           // Those inside it,
  std::vector<size_t> first_indexes;  // and how many came before, by process.
  // The tables that walks over the selection fill. Choose starts them with all of the run's
  // kernels, so that `--kernel` matches the short names of a report on the whole run.
  std::shared_ptr<NameTables> names = std::make_shared<NameTables>();
};

// The error for a `--step-name` that gives no steps.
absl::Status NoRangeNamed(const std::string& name);

// It reads the run, and fills and numbers `devices`.
absl::StatusOr<Chosen> Choose(const RunReader& run, const ReportRequest& request,
                              DeviceTable& devices);

// The same for a run whose steps and summary are known, without reading it. MarkEdges must follow.
absl::StatusOr<Chosen> ChooseAmong(const RunIndex& index, std::vector<Steps> steps,
                                   const ReportRequest& request);
// Fills and numbers `devices`. `part` has the events around what is chosen.
void MarkEdges(const RunReader& part, const Summary& whole, const Chosen& chosen,
               DeviceTable& devices);

// Narrows a whole run to the steps at some positions. `summary` is the whole run's, and `devices`
// has no selection yet.
Chosen Narrow(const RunReader& run, const Summary& summary, Chosen whole,
              ReportRequest::StepRange range, DeviceTable& devices);

}  // namespace brick

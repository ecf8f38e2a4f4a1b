// What to change, ranked by what each change is predicted to save.
//
// A report is judged in four steps, after its tables have been filled:
//
//   1. trust.h lists the reasons for doubt, each with the figures that it invalidates.
//   2. verdict.h says what bounds the job.
//   3. Each finding is a function of the tables and the summary's patterns (finding.h). The files
//      here group them by what they are about.
//   4. ranking.h replays a few steps with each finding's fix, and orders the findings by that.
//
// The last three read the issues of the first, so advice never rests on a figure that is invalid.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "collector/analysis/findings/grounds.h"
#include "collector/analysis/findings/trust.h"
#include "collector/analysis/findings/verdict.h"
#include "collector/analysis/replay/chosen_steps.h"
#include "collector/analysis/replay/remedies.h"
#include "collector/analysis/roofline/ptx_work.h"
#include "collector/analysis/steps/steps.h"
#include "collector/analysis/summary/rows/summarised_run.h"

namespace brick {

struct Evidence {
  const SummarisedRun& source;
  const PatternSums& patterns;
  const std::vector<ProcessFacts>& processes;
  // By process. With them, a run that has its addresses is read once more, for its dataflow.
  const std::vector<Steps>* dataflow_steps = nullptr;
  // With them, the events of those steps are read, and the findings get predictions.
  const replay::ChosenSteps* replayed = nullptr;
  UserRules rules = {};
  PtxSource ptx = {};
  GroundsById* grounds = nullptr;  // Gets those of the findings that are reported.
};

// What each finding's fix changes in this run, by its id. It has those too small to be reported.
using Fixes = std::map<std::string, replay::Change>;

// The report has all its tables, and its quality.
Fixes AddFindings(const Evidence& evidence, v1::Report& report);
// Only those that a report on the run's steady steps cannot have. They save no time in a step.
void AddFindingsOfTheWholeRun(const Evidence& evidence, v1::Report& report);

}  // namespace brick

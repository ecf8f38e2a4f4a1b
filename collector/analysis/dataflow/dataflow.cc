#include "collector/analysis/dataflow/dataflow.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "collector/analysis/dataflow/flows.h"
#include "collector/analysis/dataflow/fusion.h"
#include "collector/analysis/dataflow/graph.h"
#include "collector/analysis/dataflow/recorded_work.h"
#include "collector/base/figures.h"
#include "collector/base/utf8.h"
#include "collector/trace/model/versions.h"

namespace brick {
namespace {

using dataflow::Operation;
using dataflow::Window;

// The one with the most work in its steps, or else the first that used CUDA.
absl::StatusOr<size_t> ChooseProcess(const RunReader& run, const std::vector<Steps>& steps,
                                     std::optional<int64_t> pid) {
  std::optional<size_t> chosen;
  std::pair<int64_t, bool> most;
  bool has_pid = false;
  for (size_t i = 0; i < steps.size(); ++i) {
    const v1::Process& process = run.index().streams[i].process;
    if (pid && process.pid() != *pid) continue;
    has_pid = true;
    std::pair<int64_t, bool> rank = {0, process.devices_size() > 0};
    for (const Step& step : steps[i].list) rank.first += step.work_count;
    if (!process.dataflow() || (chosen && rank <= most)) continue;
    chosen = i;
    most = rank;
  }
  if (chosen) return *chosen;
  return absl::InvalidArgumentError(pid && !has_pid
                                        ? absl::StrCat("the run has no process ", *pid)
                                        : "dataflow needs the pointers of every launch, which this "
                                          "run lacks: record it with `brickctl run "
                                          "--dataflow` or BRICK_DATAFLOW=on");
}

// The middle one of those with the most common amount of work.
size_t UsualStep(const std::vector<Step>& steps) {
  std::map<int64_t, std::vector<size_t>> alike;
  for (size_t i = 0; i < steps.size(); ++i) alike[steps[i].work_count].push_back(i);
  const std::vector<size_t>& usual =
      std::ranges::max_element(alike, {}, [](const auto& entry) {
        return std::tuple(entry.first > 0, entry.second.size(), entry.first);
      })->second;
  return usual[(usual.size() - 1) / 2];
}

Window WindowOf(const std::vector<Step>& steps, size_t step) {
  return {steps[step].start_ns, steps[step].end_ns,
          step + 1 < steps.size() ? steps[step + 1].end_ns : INT64_MAX};
}

// As in the tree: that name if any has it, and else a part of a name in any case.
absl::Status Focus(Walk& walk, const std::string& focus, std::vector<Operation>& operations) {
  const std::string part = absl::AsciiStrToLower(focus);
  const auto has_name = [&](const Operation& operation, bool exactly) {
    const auto matches = [&](const std::string& name) {
      return exactly ? name == focus : absl::StrContains(absl::AsciiStrToLower(name), part);
    };
    uint32_t brick = operation.brick;
    while (brick != BrickTree::kRoot && !matches(walk.bricks().name(brick)))
      brick = walk.bricks().parent(brick);
    return operation.is_chosen && (brick != BrickTree::kRoot || matches(NameOf(operation, walk)));
  };
  for (const bool exactly : {true, false}) {
    if (std::ranges::none_of(operations, [&](const auto& one) { return has_name(one, exactly); }))
      continue;
    for (Operation& operation : operations) operation.is_chosen = has_name(operation, exactly);
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("no brick or kernel here has '" + focus +
                                    "' in its name (--whole-run looks outside the step)");
}

absl::Status Build(const RunReader& run, size_t process, const Window& window,
                   const std::string& focus, v1::Dataflow& graph) {
  Walk walk(run);
  dataflow::RecordedWork recorded = dataflow::ReadWork(walk, process, window);
  std::vector<Operation>& operations = recorded.operations;
  if (std::ranges::none_of(operations, &Operation::is_chosen)) {
    return absl::InvalidArgumentError(graph.has_step()
                                          ? absl::StrCat("step ", graph.step(), " has no GPU work")
                                          : "the process has no GPU work");
  }
  if (recorded.is_cut) {
    graph.add_warnings(absl::StrCat("only the first ", FormatCount(std::ssize(operations)),
                                    " kernels and copies are followed: put a range named 'step' "
                                    "around each iteration"));
  }
  if (!focus.empty()) {
    if (absl::Status status = Focus(walk, focus, operations); !status.ok()) return status;
  }
  dataflow::KernelCache kernels(walk);
  const dataflow::Flows flows = dataflow::FindFlows(recorded, kernels);
  dataflow::WriteGraph(operations, flows, walk, process, graph);
  dataflow::AddFusions(operations, flows, kernels, graph);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Dataflow> BuildDataflow(const RunReader& run, const DataflowRequest& request) {
  const std::vector<Steps> all_steps = FindSteps(run, request.step_name);
  const absl::StatusOr<size_t> process = ChooseProcess(run, all_steps, request.pid);
  if (!process.ok()) return process.status();
  const std::vector<Step>& steps = all_steps[*process].list;
  v1::Dataflow graph;
  graph.set_schema_version(kSchemaVersion);
  graph.set_pid(run.index().streams[*process].process.pid());
  graph.set_step_count(std::ssize(steps));
  if (!request.focus.empty()) graph.set_focus(ValidUtf8(request.focus));
  if (steps.empty() && (request.step || !request.step_name.empty()))
    return absl::InvalidArgumentError("no steps were found: name their ranges with --step-name");
  Window window;
  if (!steps.empty() && !request.whole_run) {
    const size_t first = all_steps[*process].first_number;
    const absl::StatusOr<size_t> step =
        request.step ? all_steps[*process].Numbered(static_cast<size_t>(*request.step))
                     : UsualStep(steps);
    if (!step.ok()) return step.status();
    graph.set_step(static_cast<int64_t>(first + *step));
    window = WindowOf(steps, *step);
  }
  if (absl::Status status = Build(run, *process, window, request.focus, graph); !status.ok())
    return status;
  return graph;
}

Fusions FindFusions(const RunReader& run, const std::vector<Steps>& steps) {
  const absl::StatusOr<size_t> process = ChooseProcess(run, steps, std::nullopt);
  if (!process.ok()) return {};
  Window window;
  int64_t times = 1;
  int64_t step_work = 0;
  if (const std::vector<Step>& own = steps[*process].list; !own.empty()) {
    const size_t step = UsualStep(own);
    window = WindowOf(own, step);
    step_work = own[step].work_count;
    times = 0;
    for (const Steps& each : steps)
      times += std::ranges::count(each.list, own[step].work_count, &Step::work_count);
  }
  v1::Dataflow graph;
  if (!Build(run, *process, window, "", graph).ok()) return {};
  for (v1::Dataflow::Finding& finding : *graph.mutable_findings()) {
    finding.set_saves_bytes(
        dataflow::ToCount(static_cast<double>(finding.saves_bytes()) * static_cast<double>(times)));
    finding.set_saves_ns(
        dataflow::ToCount(static_cast<double>(finding.saves_ns()) * static_cast<double>(times)));
  }
  return {std::move(graph), step_work};
}

}  // namespace brick

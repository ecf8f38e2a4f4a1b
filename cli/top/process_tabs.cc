// The tab of processes, and the lists from which a process or a device is picked.
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "cli/text/format.h"
#include "cli/top/pane.h"
#include "cli/top/tabs.h"
#include "collector/analysis/names/category.h"
#include "collector/analysis/names/vocabulary.h"

namespace brick::cli::top {
namespace {

using Process = v1::View::Process;

Cell StateOf(const Process& process, bool is_recording) {
  const std::string& state = process.summary().state();
  if (process.connected())
    return process.paused() ? Cell("paused", Tone::kWarning) : Cell("running", Tone::kCompute);
  if (state == ProcessState::kVanished) return {state, Tone::kError};
  if (state == ProcessState::kRunning)
    return {is_recording ? "unfinished" : "link down", Tone::kWarning};
  return {state, Tone::kFaint};
}

// Without its folder.
std::string CommandOf(const Process& process) {
  const std::string& command = process.summary().command();
  return ProgramOf(process) + command.substr(std::min(command.find(' '), command.size()));
}

int64_t GpuNs(const v1::Report::Process& summary) {
  Tally all{0, summary.compute_ns()};
  all += {0, summary.communication_ns()};
  return (all += {0, summary.transfer_ns()}).gpu_ns;
}

void Describe(const Process& process, const std::string& state, Pane& pane) {
  const v1::Report::Process& summary = process.summary();
  pane.Field("Command", summary.command());
  pane.Field("Process", {If(summary.has_pid(), absl::StrCat("pid ", summary.pid())),
                         If(summary.has_rank(), absl::StrCat("rank ", summary.rank())),
                         If(summary.has_host(), "on " + summary.host()), state});
  pane.Field("Run", process.run().empty() ? summary.file() : process.run());
  pane.Field("GPU time", {FormatDuration(summary.compute_ns()) + " compute",
                          FormatDuration(summary.communication_ns()) + " communication",
                          FormatDuration(summary.transfer_ns()) + " transfer"});
  if (summary.has_step_count()) {
    pane.Field("Steps", {FormatCount(summary.step_count()),
                         "mean " + FormatDuration(summary.step_mean_ns())});
  }
  for (const v1::DeviceMemory& memory : process.memory()) {
    pane.Field("Memory",
               {absl::StrCat(FormatBytes(memory.live_bytes()), " on its device ", memory.device()),
                FormatBytes(memory.peak_bytes()) + " at most"});
  }
  pane.Field("Dropped", Counted(process.dropped(), "event", "events"));
  pane.Field("CUPTI",
             If(summary.has_cupti_version(), absl::StrCat("version ", summary.cupti_version())));
}

// With its run's name, if there are several.
std::string LabelOf(const Process& process, const v1::View& view) {
  const bool is_one_run = std::ranges::all_of(view.processes(), [&](const Process& other) {
    return other.run_name() == process.run_name();
  });
  return is_one_run ? CommandOf(process) : process.run_name() + ": " + CommandOf(process);
}

}  // namespace

std::string ProgramOf(const Process& process) {
  const v1::Report::Process& summary = process.summary();
  const std::string path = summary.command().empty()
                               ? summary.file()
                               : summary.command().substr(0, summary.command().find(' '));
  return path.empty() ? "process" : path.substr(path.rfind('/') + 1);
}

const v1::Report::Device* BudgetOf(const v1::View& view, const v1::View::Device& device) {
  const auto& budgets = view.report().devices();
  const auto budget = std::ranges::find(budgets, device.id(), &v1::Report::Device::id);
  return budget == budgets.end() ? nullptr : &*budget;
}

Sheet ProcessesSheet(const v1::View& view) {
  const bool has_several_hosts = std::ranges::any_of(view.processes(), [&](const Process& process) {
    return process.summary().host() != view.processes(0).summary().host();
  });
  Sheet sheet{.columns = {{"COMMAND"},
                          {"HOST", Unit::kText, has_several_hosts ? 0 : 4},
                          {"PID", Unit::kId},
                          {"RANK", Unit::kId},
                          {"STATE"},
                          {"STEPS", Unit::kCount, 3},
                          {"MEAN STEP", Unit::kNs, 1},
                          {"MEMORY", Unit::kBytes, 1},
                          {"DROPPED", Unit::kCount, 1},
                          {"GPU TIME", Unit::kNs}},
              .sort_column = 9};
  for (const Process& process : view.processes()) {
    const v1::Report::Process& summary = process.summary();
    const Cell state = StateOf(process, view.has_recording_ns());
    Cell dropped = process.dropped();
    if (process.dropped() > 0) dropped.tone = Tone::kError;
    double live_bytes = 0;
    for (const v1::DeviceMemory& memory : process.memory())
      live_bytes += static_cast<double>(memory.live_bytes());
    sheet.Add({absl::StrCat(process.stream()),
               {LabelOf(process, view), summary.host(), Known(summary.has_pid(), summary.pid()),
                Known(summary.has_rank(), int64_t{summary.rank()}), state,
                Known(summary.has_step_count(), summary.step_count()),
                Known(summary.has_step_mean_ns(), summary.step_mean_ns()),
                Known(!process.memory().empty(), live_bytes), dropped, GpuNs(summary)},
               [&process, text = state.text](Pane& pane) { Describe(process, text, pane); }});
  }
  return sheet;
}

Sheet ProcessChoices(const v1::View& view) {
  Sheet sheet{.columns = {{"PICK A PROCESS"},
                          {"HOST", Unit::kText, 1},
                          {"PID", Unit::kId},
                          {"RANK", Unit::kId},
                          {"STATE"}}};
  sheet.Add({.key = "", .cells = {"All processes"}, .is_group = true});
  for (const Process& process : view.processes()) {
    const v1::Report::Process& summary = process.summary();
    sheet.Add({absl::StrCat(process.stream()),
               {LabelOf(process, view), summary.host(), Known(summary.has_pid(), summary.pid()),
                Known(summary.has_rank(), int64_t{summary.rank()}),
                StateOf(process, view.has_recording_ns())}});
  }
  return sheet;
}

Sheet DeviceChoices(const v1::View& view) {
  Sheet sheet{.columns = {{"PICK A GPU"}, {"HOST", Unit::kText, 1}, {"BUSY", Unit::kPercent}},
              .bar_column = 2};
  sheet.Add({.key = "", .cells = {"All GPUs"}, .is_group = true});
  for (const v1::View::Device& device : view.devices()) {
    const v1::Report::Device* budget = BudgetOf(view, device);
    sheet.Add({device.key(),
               {absl::StrCat("GPU ", device.id(), "  ", device.name()), device.host(),
                budget == nullptr ? Cell()
                                  : Percent(budget->busy_ns(),
                                            std::max(device.elapsed_ns(), budget->span_ns()))}});
  }
  return sheet;
}

}  // namespace brick::cli::top

#include "cli/top/header.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <set>
#include <vector>

#include "cli/text/format.h"
#include "cli/top/gauges.h"
#include "collector/analysis/names/category.h"
#include "collector/analysis/names/vocabulary.h"

namespace brick::cli::top {
namespace {

constexpr int64_t kSilenceThatIsStaleS = 5;

bool HasFailed(const Model& model) { return model.link && !model.link->ok(); }

bool IsStale(const Model& model) {
  return model.view != nullptr && !model.IsRecording() &&
         (HasFailed(model) || model.age_s >= kSilenceThatIsStaleS);
}

Line Labelled(const char* label, const std::string& value, Tone tone = Tone::kStrong) {
  return Line(label).Add(" ").Add(value, tone);
}

Line Badge(const Model& model) {
  if (HasFailed(model) && !absl::IsUnavailable(*model.link))
    return Line(" ERROR ", Tone::kErrorBadge);
  if (model.IsRecording()) {
    if (!model.IsLoading() && model.shown.detail() == model.chosen.detail())
      return Line(" FILE ", Tone::kSelected);
    return Line(absl::StrCat(" READING ", static_cast<int>(100 * model.progress), "% "),
                Tone::kWarningBadge);
  }
  if (IsStale(model)) return Line(" STALE ", Tone::kErrorBadge);
  if (model.view == nullptr || model.view->processes().empty())
    return Line(" WAITING ", Tone::kWarningBadge);
  if (model.IsLoading()) return Line(" LOADING ", Tone::kWarningBadge);
  if (model.is_frozen) return Line(" FROZEN ", Tone::kWarningBadge);
  if (std::ranges::any_of(model.view->processes(), &v1::View::Process::connected))
    return Line(" LIVE ", Tone::kGoodBadge);
  const auto may_run = [](const v1::View::Process& process) {
    return process.summary().state() == ProcessState::kRunning;
  };
  return std::ranges::any_of(model.view->processes(), may_run)
             ? Line(" NO LINK ", Tone::kErrorBadge)
             : Line(" ENDED ", Tone::kWarningBadge);
}

Line Subject(const Model& model) {
  std::vector<const v1::View::Process*> processes = model.ChosenProcesses();
  const auto has_ended = [](const v1::View::Process* process) { return !process->connected(); };
  if (!std::ranges::all_of(processes, has_ended)) std::erase_if(processes, has_ended);
  const bool is_chosen = model.chosen.stream() != 0 || model.chosen.pid() != 0;
  Line line(model.file.substr(model.file.substr(0, model.file.size() - 1).rfind('/') + 1));
  const auto add = [&](const std::string& text, Tone tone) {
    line.Add(line.width() > 0 ? "  " : "").Add(text, tone);
  };
  if (is_chosen) {
    const int64_t pid = processes.empty() ? model.chosen.pid() : processes[0]->summary().pid();
    add(pid == 0 ? "only one process" : absl::StrCat("only pid ", pid), Tone::kWarning);
  }
  if (!model.chosen.device().empty()) {
    const v1::View::Device* device = model.ChosenDevice();
    add("only GPU " + (device == nullptr ? model.chosen.device() : absl::StrCat(device->id())),
        Tone::kWarning);
  }
  std::set<std::string> programs;
  std::set<std::string> runs;
  for (const v1::View::Process* process : processes) {
    programs.insert(ProgramOf(*process));
    runs.insert(process->run_name());
  }
  if (!model.chosen.run_name().empty()) {
    add("only run " + model.chosen.run_name(), Tone::kWarning);
  } else if (runs.size() > 1 || (!model.collector.empty() && runs.size() == 1)) {
    add((runs.size() > 1 ? "runs " : "run ") + absl::StrJoin(runs, ", "), Tone::kPlain);
  }
  if (processes.size() > 1) add(absl::StrCat(processes.size(), " processes"), Tone::kPlain);
  if (model.IsRecording()) return line;
  if (programs.size() == 1) add(*programs.begin(), Tone::kPlain);
  if (processes.size() == 1 && !is_chosen)
    add(absl::StrCat("pid ", processes[0]->summary().pid()), Tone::kFaint);
  if (!model.collector.empty()) add("at " + model.collector, Tone::kFaint);
  return line;
}

Line Window(const Model& model) {
  const int64_t window_ns = model.chosen.window_ns();
  Line line = Labelled("window", WindowName(window_ns));
  if (model.view == nullptr) return line;
  if (model.IsRecording() && window_ns > 0) {
    const int64_t start_ns = model.view->recording_ns() - model.chosen.back_ns() - window_ns;
    // Its digits are those that a move changes.
    const int digits = window_ns >= 1'000'000'000 ? 1 : 3;
    return line.Add(absl::StrFormat(" from %.*f s", digits,
                                    static_cast<double>(std::max<int64_t>(start_ns, 0)) / 1e9));
  }
  const int64_t covered_ns = model.view->covered_ns();
  if (!model.IsLoading() && covered_ns > 0 &&
      (window_ns == 0 || Percent(covered_ns, window_ns) < 90 ||
       Percent(covered_ns, window_ns) > 150))
    line.Add(" (" + FormatDuration(covered_ns) + ")");
  return line;
}

Line Title(const Model& model, int width) {
  const Line badge = Badge(model);
  Line right;
  right.AddIfRoom(Window(model), width - badge.width() - 2);
  if (model.view != nullptr && model.view->has_lag_ns() && !model.IsRecording() &&
      !IsStale(model)) {
    const int64_t lag_ns = std::max<int64_t>(model.view->lag_ns(), 0);
    right.AddIfRoom(Labelled("lag", absl::StrFormat("%7s", FormatDuration(lag_ns)),
                             model.IsBehind() ? Tone::kWarning : Tone::kStrong),
                    width - badge.width() - 12);
  }
  right.AddIfRoom(badge, width);
  Line line = Subject(model);
  if (line.width() + right.width() + 8 <= width)
    line = Line("brick", Tone::kAccent).Add("  ").Add(line);
  return line.Fit(width, right);
}

Line Losses(const Model& model, int width) {
  const v1::Report& report = model.view->report();
  int64_t dropped = 0;
  for (const v1::View::Process* process : model.ChosenProcesses()) dropped += process->dropped();
  dropped = std::max(dropped, report.quality().dropped());
  Line line = Labelled("dropped", FormatCount(dropped), dropped > 0 ? Tone::kError : Tone::kStrong);
  for (const auto& [label, count] :
       {std::pair{"failed calls",
                  report.totals().failed_call_count() - report.totals().expected_failure_count()},
        {"untimed", report.quality().untimed()},
        {"no record", report.quality().no_record()},
        {"no launch", report.quality().no_launch()}}) {
    if (count > 0) line.AddIfRoom(Labelled(label, FormatCount(count), Tone::kWarning), width);
  }
  return line;
}

Line Pace(const Model& model, int width) {
  const v1::View& view = *model.view;
  const v1::Report& report = view.report();
  const Line losses = Losses(model, width / 2);
  const int room = width - losses.width() - 2;
  Line line;
  if (view.has_steps_per_s()) {
    line.AddIfRoom(Labelled("steps/s", FormatFigure(view.steps_per_s())), room);
  } else if (report.steps().has_count()) {
    line.AddIfRoom(Labelled("steps", FormatCount(report.steps().count())), room);
  } else {
    line.AddIfRoom(Line("no steps", Tone::kFaint), room);
  }
  if (report.steps().has_p50_ns()) {
    line.AddIfRoom(Labelled("p50", FormatDuration(report.steps().p50_ns())), room);
    line.AddIfRoom(Labelled("p99", FormatDuration(report.steps().p99_ns())), room);
  }
  if (report.verdict().has_bound()) {
    line.AddIfRoom(
        Line((report.verdict().bound() == RunBound::kCompute ? "GPU" : report.verdict().bound()) +
                 (report.verdict().trusted() ? "-bound" : "-bound?"),
             Tone::kAccent),
        room);
  }
  if (view.covered_ns() > 0) {
    const double rate = 1e9 * static_cast<double>(report.totals().kernel_count()) /
                        static_cast<double>(view.covered_ns());
    line.AddIfRoom(Labelled("kernels/s", FormatFigure(rate)), room);
  }
  return line.Fit(width, losses);
}

// Why the view may not be what it seems, most important first.
Lines Notices(const Model& model, int width) {
  Lines lines;
  const auto add = [&](const std::string& text, Tone tone = Tone::kWarning) {
    Append(Wrapped(Line(), text, width, tone), lines);
  };
  if (HasFailed(model) && !absl::IsUnavailable(*model.link)) {
    add(std::string(model.link->message()), Tone::kError);
  } else if (IsStale(model)) {
    add(absl::StrCat(HasFailed(model) ? "The collector has gone" : "The collector is silent",
                     ". This view is ", FormatCount(model.age_s), " s old. ",
                     HasFailed(model) ? "Waiting to reconnect." : ""));
  }
  const std::vector<const v1::View::Process*> processes = model.ChosenProcesses();
  int64_t connected = 0;
  int64_t paused = 0;
  for (const v1::View::Process* process : processes) {
    connected += process->connected() ? 1 : 0;
    paused += process->connected() && process->paused() ? 1 : 0;
  }
  if (paused > 0 && !IsStale(model)) {
    add(absl::StrCat(
        "Capture is paused",
        paused < connected ? absl::StrCat(" in ", paused, " of ", connected, " processes") : "",
        model.chosen.once() ? ". `brickctl start` resumes it." : ". Press S to start it."));
  }
  if (const v1::Report::Duty& duty = model.view->report().duty(); duty.untraced_ns() > 0) {
    const double percent =
        Percent(duty.traced_ns(), WrappingAdd(duty.traced_ns(), duty.untraced_ns()));
    // That share is of the whole run. A shorter window may hold any share of traced time, or none.
    add(absl::StrCat("Traced for ", FormatPercent(percent), " of the time. ",
                     model.shown.window_ns() == 0 && !model.view->truncated()
                         ? "The totals of a process with --duty are about " +
                               FormatFigure(100 / std::max(percent, 1e-3)) + " times what is shown."
                         : "Totals count only the traced part of this window."));
  }
  if (model.view->catching_up())
    add("Catching up: earlier work is still being analysed, and is not counted yet.");
  if (model.view->truncated())
    add("The window's earlier work has left the collector's memory. It is in the run.");
  return lines;
}

}  // namespace

Lines Header(const Model& model, int width, int height) {
  Lines lines = {Title(model, width)};
  if (model.view == nullptr) return lines;
  const Lines notices = Notices(model, width);
  const int room = height - 1 - static_cast<int>(notices.size());
  if (!model.view->processes().empty()) {
    if (room > 0) Append(Gauges(model, width, std::max(room - 1, 1)), lines);
    if (room > 1) lines.push_back(Pace(model, width));
  }
  Append(notices, lines);
  lines.resize(std::min(lines.size(), static_cast<size_t>(std::max(height, 1))));
  return lines;
}

std::string WindowPhrase(const Model& model) {
  if (model.IsRecording())
    return model.shown.window_ns() == 0 ? "in the recording" : "in this window";
  return model.shown.window_ns() == 0 ? "so far"
                                      : "in the last " + WindowName(model.shown.window_ns());
}

}  // namespace brick::cli::top

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/time/time.h>
#include <unistd.h>

#include <cstdlib>
#include <set>
#include <utility>

#include "cli/commands/capture_flags.h"
#include "cli/commands/command.h"
#include "cli/commands/commands.h"
#include "cli/commands/progress_line.h"
#include "cli/text/report_text.h"
#include "cli/top/screen.h"
#include "cli/top/session.h"
#include "collector/base/utf8.h"
#include "collector/trace/import/open_trace.h"

namespace brick::cli {
namespace {

struct TopOptions {
  std::string file;  // With none, the collector is watched.
  std::string collector;
  std::string window;
  std::string run;
  int64_t pid = 0;
  std::string device;
  std::string tab;
  bool once = false;
  bool json = false;
  bool ascii = false;
};

constexpr absl::Duration kLiveWindow = absl::Seconds(10);
constexpr absl::Duration kShortestWindow = absl::Milliseconds(1);
constexpr absl::Duration kLongestWindow = absl::Minutes(1);

// A bare number is seconds, and all is zero.
absl::StatusOr<int64_t> ParseWindow(const std::string& text) {
  if (text.empty() || text == "all") return 0;
  absl::Duration time;
  if ((absl::ParseDuration(text, &time) || absl::ParseDuration(text + "s", &time)) &&
      time >= kShortestWindow && time <= kLongestWindow)
    return absl::ToInt64Nanoseconds(time);
  return absl::InvalidArgumentError("--window needs all, or a time of up to 60s, not '" + text +
                                    "'");
}

// Its name, the start of only that name, or its number.
absl::StatusOr<std::optional<size_t>> ParseTab(const std::string& text) {
  if (text.empty()) return std::nullopt;
  std::vector<std::string> names;
  std::vector<size_t> matches;
  for (const top::Tab& tab : top::kTabs) {
    if (absl::StartsWithIgnoreCase(tab.title, text) || text == absl::StrCat(names.size() + 1))
      matches.push_back(names.size());
    names.push_back(absl::AsciiStrToLower(tab.title));
  }
  if (matches.size() == 1) return matches[0];
  return absl::InvalidArgumentError(
      absl::StrCat("--tab needs one of ", absl::StrJoin(names, ", "), ", not '", text, "'"));
}

absl::StatusOr<std::unique_ptr<top::Source>> OpenSource(const top::Model& model) {
  if (!model.IsRecording()) return top::Source::OfCollector(model.collector);
  ProgressLine progress;
  absl::StatusOr<RunReader> run = OpenJob({model.file}, progress.For("Reading"));
  if (!run.ok()) return run.status();
  return top::Source::OfRecording(*std::move(run));
}

// What was picked and is not there would otherwise look like a process that does nothing.
absl::Status CheckPicks(const top::Model& model) {
  if (!model.chosen.run_name().empty() && model.ChosenProcesses().empty()) {
    std::set<std::string> names;
    for (const v1::View::Process& process : model.view->processes())
      names.insert(process.run_name());
    return absl::NotFoundError(absl::StrCat("no process is in the run '", model.chosen.run_name(),
                                            "': the collector has ",
                                            names.empty() ? "none" : absl::StrJoin(names, ", ")));
  }
  if (model.chosen.pid() != 0 && model.ChosenProcesses().empty())
    return absl::NotFoundError(absl::StrCat("no process has pid ", model.chosen.pid(),
                                            ": leave out --pid to see them all"));
  if (!model.chosen.device().empty() && model.ChosenDevice() == nullptr)
    return absl::NotFoundError("there is no GPU " + model.chosen.device() +
                               ": name one of those that top shows without --device");
  return absl::OkStatus();
}

int PrintSnapshot(top::Source& source, top::Model& model, std::optional<size_t> tab, bool json) {
  model.chosen.set_once(true);
  const absl::Status status =
      source.Watch(model.chosen,
                   [&](v1::View view) {
                     model.Receive(std::make_shared<const v1::View>(std::move(view)), model.chosen);
                   },
                   {});
  if (absl::IsUnavailable(status) && model.collector.empty()) {
    return Fail(absl::UnavailableError(
        "no program is being profiled: start one with `brickctl run -- ./app`, or name a "
        "recording, as in `brickctl top run.pb`"));
  }
  if (!status.ok()) return Fail(status);
  if (model.view == nullptr) return Fail(absl::UnavailableError("the collector sent no view"));
  if (const absl::Status picks = CheckPicks(model); !picks.ok()) return Fail(picks);
  model.link = status;
  return Print(json ? ReportJson(model.view->report(), {})
                    : top::Snapshot(model, tab, static_cast<int>(OutputWidth(STDOUT_FILENO))),
               STDOUT_FILENO);
}

int Top(const TopOptions& options) {
  const absl::StatusOr<int64_t> window_ns = ParseWindow(options.window);
  if (!window_ns.ok()) return Fail(window_ns.status());
  const absl::StatusOr<std::optional<size_t>> tab = ParseTab(options.tab);
  if (!tab.ok()) return Fail(tab.status());

  top::Model model;
  model.file = options.file;
  const char* variable = std::getenv("BRICK_COLLECTOR");
  if (!model.IsRecording())
    model.collector =
        options.collector.empty() && variable != nullptr ? variable : options.collector;
  model.tab = tab->value_or(0);
  model.chosen.set_window_ns(*window_ns);
  model.chosen.set_run_name(ValidUtf8(options.run));
  model.chosen.set_pid(options.pid);
  model.chosen.set_device(options.device);
  const absl::StatusOr<std::unique_ptr<top::Source>> source = OpenSource(model);
  if (!source.ok()) return Fail(source.status());

  top::ChooseCharacterSet(options.ascii);
  if (!options.once && !options.json && isatty(STDOUT_FILENO) == 1) {
    absl::StatusOr<std::unique_ptr<top::Terminal>> terminal = top::Terminal::Open();
    if (terminal.ok()) {
      if (options.window.empty() && !model.IsRecording())
        model.chosen.set_window_ns(absl::ToInt64Nanoseconds(kLiveWindow));
      top::RunSession(**source, model, *std::move(terminal));
    }
    Warn(absl::StrCat(terminal.status().message(), ", so this is one snapshot"));
  }
  return PrintSnapshot(**source, model, *tab, options.json);
}

}  // namespace

void AddTop(const Command::Group& group) {
  Command command(group, "top", "Watch GPU time live, or browse a run", "--window 60s");
  auto options = std::make_shared<TopOptions>();
  CLI::Option* file = command.Argument("file", options->file, "A run or a trace to browse instead");
  AddCollector(command, options->collector)->excludes(file);
  AddCredentials(command);
  command.Option("--window", "TIME", options->window, "How far back to look: up to 60s, or all");
  command.Option("--run", "NAME", options->run, "Only the run of this name")->excludes(file);
  command.Pid(options->pid)->check(Command::AtLeast(1));
  command.Option("--device", "N", options->device, "Only this GPU");
  command.Option("--tab", "NAME", options->tab, "The tab to start with, or the only one to print");
  command.Flag("--once", options->once, "Print one snapshot, as it does into a pipe");
  command.Flag("--json", options->json, "Print one snapshot as the report's JSON");
  command.Ascii(options->ascii);
  command.Does([options] { return Top(*options); });
}

}  // namespace brick::cli

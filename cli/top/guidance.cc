#include "cli/top/guidance.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "cli/top/header.h"
#include "cli/top/pane.h"
#include "collector/base/figures.h"

namespace brick::cli::top {
namespace {

using Mode = Model::Mode;

struct HelpRow {
  enum For : uint8_t { kBoth, kLive, kRecording };

  const char* keys;
  const char* text;
  For use = kBoth;
};

constexpr auto kHelpRows = std::to_array<HelpRow>({
    {"Tab, Left Right, 1-8", "Change the tab"},
    {"Up Down, j k", "Select a row. PgUp, PgDn, Home and End go further"},
    {"Enter", "Open or close its details, which PgUp and PgDn scroll"},
    {"+ - *", "Unfold a row, fold it, or do so with all"},
    {"s or >, <, r", "Sort by the next column, the one before, or in reverse"},
    {"/", "Filter the rows"},
    {"w W", "A longer or shorter window: 1 s, 10 s, 60 s or all", HelpRow::kLive},
    {"w W", "A longer or shorter window, from 1 ms to all", HelpRow::kRecording},
    {"[ ], { }", "Move the window back or on, or to the start or the end", HelpRow::kRecording},
    {"p d", "Pick a process, or a GPU"},
    {"Esc", "Close the details, else clear the filter, else the picks"},
    {"Space", "Freeze the screen, while capture goes on", HelpRow::kLive},
    {"S X", "Start or stop capture in the picked process, or in all", HelpRow::kLive},
    {"R", "Reset the live figures of the same processes. Their runs keep everything",
     HelpRow::kLive},
    {"q", "Quit"},
});
constexpr int kKeysWidth = 23;

Line Hint(const char* key, const std::string& text) {
  return Line(key, Tone::kStrong).Add(" ").Add(text, Tone::kAccent);
}

// As many as fit, and the last in any case.
Line Hints(const std::vector<Line>& hints, const Line& last, int width) {
  Line line;
  for (const Line& hint : hints) line.AddIfRoom(hint, width - last.width() - 2);
  return line.Fit(width, last);
}

Line Question(const Model& model) {
  const std::string whom =
      model.pending.pid == 0 ? "all processes" : absl::StrCat("pid ", model.pending.pid);
  return Line(model.pending.action == Control::kStop ? "Stop capture in " + whom + "?"
                                                     : "Reset the live statistics of " + whom + "?",
              Tone::kWarning);
}

Line BrowsingHints(const Model& model, int width) {
  const Browser& browser = model.browser();
  const Line last = Hint("?", "help  ").Add(Hint("q", "quit"));
  std::vector<Line> hints;
  if (model.view == nullptr || model.view->processes().empty()) return Hints(hints, last, width);
  if (!browser.filter().empty())
    hints.push_back(Line("/", Tone::kStrong).Add(browser.filter(), Tone::kWarning));
  if (model.is_frozen) hints.push_back(Hint("Space", "thaw"));
  if (model.ShowsDetails() && model.can_scroll) hints.push_back(Hint("PgDn", "scroll"));
  if (model.has_details) {
    hints.push_back(Hint("Esc", "close"));
  } else if (!browser.filter().empty()) {
    hints.push_back(Hint("Esc", "clear"));
  } else if (model.chosen.stream() != 0 || model.chosen.pid() != 0 ||
             !model.chosen.device().empty()) {
    hints.push_back(Hint("Esc", "show all"));
  }
  if (!model.ShowsDetails()) hints.push_back(Hint("Enter", "details"));
  if (browser.is_tree()) hints.push_back(Hint("+-", "fold"));
  hints.push_back(Hint("s", "sort"));
  if (browser.filter().empty()) hints.push_back(Hint("/", "filter"));
  hints.push_back(Hint("w", "window"));
  if (model.IsRecording()) hints.push_back(Hint("[]", "move"));
  if (!model.IsRecording() && !model.is_frozen) hints.push_back(Hint("Space", "freeze"));
  hints.insert(hints.end(), {Hint("p", "process"), Hint("d", "GPU")});
  if (!model.IsRecording())
    hints.push_back(Hint("S", "start  ").Add(Hint("X", "stop  ")).Add(Hint("R", "reset")));
  return Hints(hints, last, width);
}

}  // namespace

Lines Help(const Model& model, int width) {
  Lines lines = {Line("KEYS").Fit(width).SetTone(Tone::kHeading)};
  const auto add = [&](const Line& label, const char* text) {
    const bool is_narrow = width < 2 * kKeysWidth;
    if (is_narrow) lines.push_back(label);
    Append(Wrapped((is_narrow ? Line() : label), text, width), lines);
  };
  for (const HelpRow& row : kHelpRows) {
    if (row.use == (model.IsRecording() ? HelpRow::kLive : HelpRow::kRecording)) continue;
    add(Line(row.keys, Tone::kAccent).Fit(kKeysWidth), row.text);
  }
  lines.insert(lines.end(), {Line(), Line("WORDS").Fit(width).SetTone(Tone::kHeading)});
  for (const auto& [word, text] :
       {std::pair{
            "GPU bar",
            "Each instant of the window is compute, else communication, else transfer, else idle"},
        {"GPU time, share", "The summed durations of kernels, copies and memsets"},
        {"brick", "An NVTX range, and the GPU work launched inside it"},
        {"lag", "How far this view is behind the GPU"},
        {"dropped", "Events that were lost. The figures lack them"}})
    add(Line(word, Tone::kAccent).Fit(kKeysWidth), text);
  return lines;
}

Line Footer(const Model& model, int width) {
  switch (model.mode) {
    case Mode::kConfirm:
      return Question(model).Fit(width, Hint("y", "yes  ").Add(Hint("n", "no")));
    case Mode::kFilter:
      return Line("Filter: ", Tone::kStrong)
          .Add(model.browser().filter())
          .Add("_", Tone::kSelected)
          .Fit(width, width < 50 ? Line() : Hint("Enter", "keep  ").Add(Hint("Esc", "clear")));
    case Mode::kHelp:
      return Hints({model.can_scroll ? Hint("Up Down", "scroll") : Line()}, Hint("Esc", "back"),
                   width);
    case Mode::kPickProcess:
    case Mode::kPickDevice:
      return Hints({Hint("Up Down", "select"), Hint("Enter", "pick")}, Hint("Esc", "back"), width);
    case Mode::kBrowse:
      break;
  }
  return model.message.width() > 0 ? model.message : BrowsingHints(model, width);
}

Lines Welcome(const Model& model, int width) {
  Lines lines = {Line()};
  const auto add = [&](const std::string& text, Tone tone = Tone::kPlain, int indent = 2) {
    Append(Wrapped(Line().Fit(indent), text, width, tone), lines);
  };
  if (model.link && !model.link->ok() && !absl::IsUnavailable(*model.link)) {
    if (model.view == nullptr) add(std::string(model.link->message()), Tone::kError);
    return lines;
  }
  if (model.IsRecording()) {
    add(model.view == nullptr ? "Analysing " + model.file + "..." : "No process was recorded.");
    return lines;
  }
  if (!model.link) {
    add("Connecting...");
    return lines;
  }
  const bool is_named = !model.collector.empty();
  if (is_named && !model.link->ok()) {
    add(std::string(model.link->message()), Tone::kWarning);
    lines.emplace_back();
    add("Start the collector on its machine. top connects as soon as it answers:");
    add("brickctl serve --listen " + model.collector, Tone::kAccent, 6);
    return lines;
  }
  add("No program is being profiled.", Tone::kStrong);
  lines.emplace_back();
  add(model.chosen.once() ? "Start one with"
                          : "Start one in another terminal, and it shows up here:");
  add(absl::StrCat("brickctl run ", If(is_named, "--collector " + model.collector), " -- ./app"),
      Tone::kAccent, 6);
  add("or");
  add(absl::StrCat(If(is_named, "BRICK_COLLECTOR=" + model.collector),
                   " CUDA_INJECTION64_PATH=/path/to/libbrick.so ./app"),
      Tone::kAccent, 6);
  lines.emplace_back();
  add("To browse a recording:");
  add("brickctl top run.pb", Tone::kAccent, 6);
  return lines;
}

Lines Emptiness(const Model& model, int width) {
  const bool is_interactive = !model.chosen.once();
  const bool is_untraced = model.view->report().has_duty() && model.view->covered_ns() == 0;
  const bool is_paused = std::ranges::any_of(model.ChosenProcesses(), [](const auto* process) {
    return process->connected() && process->paused();
  });
  std::string text = absl::StrCat(
      is_untraced ? "With --duty, no GPU work was traced"
      : is_paused ? "Capture is paused, so nothing was recorded for this tab"
                  : kTabs[model.tab].nothing,
      " ", WindowPhrase(model), ".",
      If(is_interactive && model.shown.window_ns() > 0, " Press w for a longer window."));
  if (model.IsBehind())
    text = "Work has been launched, and shows up once it has finished and CUPTI hands it over.";
  if (!model.browser().sheet().rows.empty()) text = "No row matches the filter.";
  if (model.ChosenProcesses().empty()) {
    text =
        (model.chosen.pid() == 0 ? "The picked process is no longer here."
                                 : absl::StrCat("No process has pid ", model.chosen.pid(), ".")) +
        If(is_interactive, " Press Esc to show all.");
  }
  if (!model.chosen.device().empty() && model.ChosenDevice() == nullptr)
    text = "There is no GPU " + model.chosen.device() + ". Press Esc to show all.";
  return Wrapped(Line("  "), text, width);
}

}  // namespace brick::cli::top

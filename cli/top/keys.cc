#include "cli/top/keys.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <rapidjson/encodings.h>
#include <rapidjson/stringbuffer.h>

#include <algorithm>
#include <climits>
#include <vector>

#include "cli/text/format.h"

namespace brick::cli::top {
namespace {

using Mode = Model::Mode;

constexpr int64_t kMillisecond = 1'000'000;
constexpr int64_t kSecond = 1000 * kMillisecond;
constexpr size_t kLongestFilter = 200;

// The lines that a key moves by, or 0.
int Movement(Key key, int page) {
  switch (key) {
    case kUp:
    case 'k':
      return -1;
    case kDown:
    case 'j':
      return 1;
    case kPageUp:
      return -page;
    case kPageDown:
      return page;
    case kHome:
    case 'g':
      return -INT_MAX / 2;
    case kEnd:
    case 'G':
      return INT_MAX / 2;
    default:
      return 0;
  }
}

// Shortest first. A recording is often shorter than a second, so it has shorter windows too.
std::vector<int64_t> Windows(const Model& model) {
  if (!model.IsRecording()) return {kSecond, 10 * kSecond, 60 * kSecond};
  std::vector<int64_t> windows = {kMillisecond, 10 * kMillisecond, 100 * kMillisecond,
                                  kSecond,      10 * kSecond,      60 * kSecond};
  std::erase_if(windows, [&](int64_t ns) {
    return model.view == nullptr || ns >= model.view->recording_ns();
  });
  return windows;
}

void MoveWindow(int64_t back_ns, Model& model) {
  const int64_t window_ns = model.chosen.window_ns();
  const int64_t room_ns =
      model.view == nullptr || window_ns == 0 ? 0 : model.view->recording_ns() - window_ns;
  model.chosen.set_back_ns(std::clamp<int64_t>(back_ns, 0, std::max<int64_t>(room_ns, 0)));
}

// All comes after the longest window, and before the shortest.
void ChangeWindow(bool is_longer, Model& model) {
  const int64_t now_ns = model.chosen.window_ns();
  int64_t next_ns = 0;
  for (const int64_t ns : Windows(model)) {
    if (is_longer ? next_ns == 0 && ns > now_ns : now_ns == 0 || ns < now_ns) next_ns = ns;
  }
  model.chosen.set_window_ns(next_ns);
  MoveWindow(model.chosen.back_ns(), model);
}

void Seek(Key key, Model& model) {
  if (!model.IsRecording()) {
    model.message = Line("Only a recording's window moves: brickctl top run.pb");
    return;
  }
  const int64_t step_ns = model.chosen.window_ns();
  if (step_ns == 0) ChangeWindow(false, model);
  const int64_t back_ns = model.chosen.back_ns();
  MoveWindow(key == '{'   ? INT64_MAX
             : key == '}' ? 0
             : key == '[' ? back_ns + step_ns
                          : back_ns - step_ns,
             model);
}

void OpenTab(size_t tab, Model& model) {
  model.tab = tab % kTabs.size();
  model.has_details = false;
  model.scroll = 0;
  model.Refresh();
}

void OpenPicker(Mode mode, Model& model) {
  const Row* row = model.browser().selected();
  const bool is_on_process = kTabs[model.tab].sheet == ProcessesSheet && row != nullptr;
  const std::string process = is_on_process ? row->key : absl::StrCat(model.chosen.stream());
  const v1::View::Device* device = model.ChosenDevice();
  const std::string key = mode == Mode::kPickProcess ? process
                          : device != nullptr        ? device->key()
                                                     : "";
  model.mode = mode;
  model.picker = {};
  model.Refresh();
  model.picker.Select(key);
  model.picker.Move(0);
}

void Pick(Key key, Model& model) {
  if (const int rows = Movement(key, model.page)) return model.picker.Move(rows);
  if (const Row* row = model.picker.selected(); key == kEnter && row != nullptr) {
    if (model.mode == Mode::kPickDevice) {
      model.chosen.set_device(row->key);
    } else {
      uint64_t stream = 0;
      model.chosen.set_stream(absl::SimpleAtoi(row->key, &stream) ? stream : 0);
      model.chosen.clear_pid();
    }
  }
  if (key == kEnter || key == kEscape || key == 'q' || key == 'p' || key == 'd')
    model.mode = Mode::kBrowse;
}

void Type(Key key, Model& model) {
  std::string filter = model.browser().filter();
  if (key == kEnter || key == kEscape) model.mode = Mode::kBrowse;
  if (key == kEscape || key == kEraseLine) {
    filter.clear();
  } else if (key == kBackspace) {
    const size_t characters = Columns(filter);
    while (!filter.empty() && Columns(filter) == characters) filter.pop_back();
  } else if (key >= kUp) {
    if (const int rows = Movement(key, model.page)) model.browser().Move(rows);
    return;
  } else if (key >= ' ' && filter.size() < kLongestFilter) {
    rapidjson::StringBuffer character;
    rapidjson::UTF8<>::Encode(character, key);
    filter += character.GetString();
  }
  model.browser().SetFilter(std::move(filter));
}

// Stopping and resetting lose data, and reach other people's processes, so they ask first.
Effect Control(Control action, Model& model) {
  const std::vector<const v1::View::Process*> chosen = model.ChosenProcesses();
  const int64_t pid = model.chosen.stream() != 0 && !chosen.empty() ? chosen[0]->summary().pid()
                                                                    : model.chosen.pid();
  if (model.IsRecording() || chosen.empty() || (model.chosen.stream() != 0 && pid == 0)) {
    model.message = Line(model.IsRecording() ? "A recording cannot be started, stopped or reset."
                                             : "There is no process to control.");
    return {};
  }
  if (pid == 0 && std::cmp_less(chosen.size(), model.view->processes_size())) {
    model.message = Line("That would reach the other runs too: pick a process with p.");
    return {};
  }
  model.pending = {action, pid};
  if (action == Control::kStart) return {.command = model.pending};
  model.mode = Mode::kConfirm;
  return {};
}

// Undoes one thing at a time, the smallest first.
void Back(Model& model) {
  if (model.has_details) {
    model.has_details = false;
  } else if (!model.browser().filter().empty()) {
    model.browser().SetFilter("");
  } else {
    model.chosen.clear_stream();
    model.chosen.clear_pid();
    model.chosen.clear_device();
    model.chosen.clear_run_name();
  }
}

Effect Browse(Key key, Model& model) {
  Browser& browser = model.browser();
  if (const int rows = Movement(key, model.page)) {
    const bool scrolls = model.ShowsDetails() && (key == kPageUp || key == kPageDown);
    model.scroll = scrolls ? model.scroll + rows : 0;
    if (!scrolls) browser.Move(rows);
    return {};
  }
  if (key >= '1' && key < '1' + kTabs.size()) OpenTab(key - '1', model);
  switch (key) {
    // clang-format off
    case 'q': case 'Q': return {.quits = true};
    case kTab: case kRight: OpenTab(model.tab + 1, model); break;
    case kBackTab: case kLeft: OpenTab(model.tab + kTabs.size() - 1, model); break;
    case kEnter:
      model.has_details = !model.has_details && browser.size() > 0;
      model.scroll = 0;
      if (model.has_details) browser.Move(0);
      break;
    case kEscape: Back(model); break;
    case '?': case 'h': case kHelp: model.mode = Mode::kHelp; model.scroll = 0; break;
    case '/': model.mode = Mode::kFilter; break;
    case 's': case '>': browser.Sort(1); break;
    case '<': browser.Sort(-1); break;
    case 'r': browser.Reverse(); break;
    case '+': case '=': browser.Unfold(); break;
    case '-': browser.Fold(); break;
    case '*': browser.ToggleAll(); break;
    case ' ': model.is_frozen = !model.is_frozen && !model.IsRecording() && model.view != nullptr; break;
    case 'w': case 'W': ChangeWindow(key == 'w', model); break;
    case '[': case ']': case '{': case '}': Seek(key, model); break;
    case 'p': OpenPicker(Mode::kPickProcess, model); break;
    case 'd': OpenPicker(Mode::kPickDevice, model); break;
    case 'S': return Control(Control::kStart, model);
    case 'X': return Control(Control::kStop, model);
    case 'R': return Control(Control::kReset, model);
    default: break;
      // clang-format on
  }
  return {};
}

}  // namespace

Effect Press(Key key, Model& model) {
  model.message = {};
  switch (model.mode) {
    case Mode::kBrowse:
      return Browse(key, model);
    case Mode::kFilter:
      Type(key, model);
      break;
    case Mode::kPickProcess:
    case Mode::kPickDevice:
      Pick(key, model);
      break;
    case Mode::kHelp:
      if (const int rows = Movement(key, model.page)) {
        model.scroll = std::clamp(model.scroll + rows, 0, INT_MAX / 2);
      } else {
        model.mode = Mode::kBrowse;
        model.scroll = 0;
      }
      break;
    case Mode::kConfirm:
      model.mode = Mode::kBrowse;
      if (key == 'y' || key == 'Y') return {.command = model.pending};
  }
  return {};
}

}  // namespace brick::cli::top

#include "cli/top/model.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <utility>

#include "collector/base/figures.h"

namespace brick::cli::top {
namespace {

bool HaveOneScope(const v1::ViewRequest& a, const v1::ViewRequest& b) {
  return a.window_ns() == b.window_ns() && a.back_ns() == b.back_ns() && a.stream() == b.stream() &&
         a.pid() == b.pid() && a.device() == b.device() && a.run_name() == b.run_name();
}

}  // namespace

void Model::Receive(std::shared_ptr<const v1::View> next, const v1::ViewRequest& answered) {
  const bool keeps_view = is_frozen && view != nullptr && HaveOneScope(shown, answered);
  if (!answered.detail().empty() && (!keeps_view || detail.name() != answered.detail())) {
    detail = next->detail();
    detail.set_name(answered.detail());
  }
  if (keeps_view) return;
  view = std::move(next);
  shown = answered;
  Refresh();
}

void Model::Refresh() {
  const v1::View& current = view != nullptr ? *view : v1::View::default_instance();
  browser().Show(kTabs[tab].sheet(current));
  if (IsPicking())
    picker.Show(mode == Mode::kPickProcess ? ProcessChoices(current) : DeviceChoices(current));
}

// A recording is analysed again for each new request, so one keeps its last detail.
void Model::AskForDetail() {
  const Row* row = has_details ? browser().selected() : nullptr;
  if (row != nullptr && !row->kernel.empty()) {
    chosen.set_detail(row->kernel);
  } else if (!IsRecording()) {
    chosen.clear_detail();
  }
}

bool Model::IsLoading() const { return view == nullptr || !HaveOneScope(shown, chosen); }

std::vector<const v1::View::Process*> Model::ChosenProcesses() const {
  std::vector<const v1::View::Process*> processes;
  if (view == nullptr) return processes;
  for (const v1::View::Process& process : view->processes()) {
    if ((chosen.stream() == 0 || chosen.stream() == process.stream()) &&
        (chosen.pid() == 0 || chosen.pid() == process.summary().pid()) &&
        (chosen.run_name().empty() || chosen.run_name() == process.run_name()))
      processes.push_back(&process);
  }
  return processes;
}

const v1::View::Device* Model::ChosenDevice() const {
  if (view == nullptr || chosen.device().empty()) return nullptr;
  for (const v1::View::Device& device : view->devices()) {
    if (device.key() == chosen.device() || absl::StrCat(device.id()) == chosen.device())
      return &device;
  }
  return nullptr;
}

std::string WindowName(int64_t window_ns) {
  if (window_ns == 0) return "all";
  return absl::StrReplaceAll(FormatDuration(window_ns), {{".00 ", " "}, {".0 ", " "}});
}

}  // namespace brick::cli::top

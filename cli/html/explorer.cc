#include "cli/html/explorer.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "cli/html/page.h"
#include "cli/text/format.h"
#include "cli/text/json.h"
#include "collector/analysis/dataflow/dataflow.h"
#include "collector/analysis/report/selection.h"
#include "collector/analysis/summary/idle.h"
#include "collector/base/utf8.h"
#include "collector/export/explorer/catalog.h"
#include "collector/export/explorer/timeline.h"
#include "collector/export/explorer/windows.h"

namespace brick::cli {
namespace {

std::string ScopeOf(const v1::Explorer& data) {
  if (data.is_whole()) return "the whole run";
  return absl::StrJoin(data.windows(), " and ", [](std::string* text, const auto& window) {
    absl::StrAppend(text, window.label(), " (", FormatDuration(window.start_ns()), " to ",
                    FormatDuration(window.end_ns()),
                    window.is_cut() ? ", cut short by --max-events)" : ")");
  });
}

std::string FileName(absl::string_view path) {
  while (path.size() > 1 && path.back() == '/') path.remove_suffix(1);
  return std::string(path.substr(path.rfind('/') + 1));
}

// A page is for passing on, so it does not say where its inputs were. A title is "FILE, FILE", and
// then " | " before each choice.
std::string WithoutFolders(absl::string_view title) {
  const size_t choices = std::min(title.find(" | "), title.size());
  std::vector<std::string> files = absl::StrSplit(title.substr(0, choices), ", ");
  for (std::string& file : files) file = FileName(file);
  return absl::StrCat(absl::StrJoin(files, ", "), title.substr(choices));
}

void AddDataflow(const RunReader& run, const std::string& step_name, v1::Explorer& data) {
  // Looking for one would cost every other run a pass.
  if (std::ranges::none_of(run.index().streams,
                           [](const IndexedStream& stream) { return stream.process.dataflow(); }))
    return;
  DataflowRequest request;
  request.step_name = step_name;
  absl::StatusOr<v1::Dataflow> graph = BuildDataflow(run, request);
  if (graph.ok()) *data.mutable_dataflow() = *std::move(graph);
}

}  // namespace

absl::StatusOr<ExplorerPage> BuildExplorer(const RunReader& run, const ReportRequest& request,
                                           const std::string& title, int64_t max_events) {
  ReportRequest whole = request;
  whole.from = whole.to = std::nullopt;
  absl::StatusOr<v1::Report> report = Analyze(run, whole);
  if (!report.ok()) return report.status();
  DeviceTable devices;
  const absl::StatusOr<Chosen> chosen = Choose(run, whole, devices);
  if (!chosen.ok()) return chosen.status();

  v1::Explorer data;
  data.set_title(ValidUtf8(WithoutFolders(title)));
  *data.mutable_report() = *std::move(report);
  for (v1::Report::Process& process : *data.mutable_report()->mutable_processes()) {
    if (process.has_file()) process.set_file(FileName(process.file()));
  }
  const Clock clock(run.index());
  const absl::StatusOr<Selection::Window> time = TimeBetween(run.index(), request.from, request.to);
  if (!time.ok()) return time.status();
  Windows windows(request, *time, data.report(), *chosen, clock, max_events);
  Walk walk(run, request.rules, chosen->selection);
  Catalog catalog(walk, data);
  Timeline timeline(walk, devices, clock, windows, catalog);
  Scan scan(walk, devices, StepBounds::Of(chosen->steps));
  IdleFinder idle(scan, timeline.IdleListener());
  StackTimes stack_times(walk, request.subset, catalog);
  walk.Visit({&timeline, &stack_times}, {&idle});

  Tracks tracks = timeline.Finish();
  if (windows.are_empty() && request.ChoosesATime())
    return absl::InvalidArgumentError("nothing happens in the time that --from and --to choose");
  const std::string events = tracks.Encode(data);
  windows.Write(data);
  catalog.Finish();
  stack_times.Write(data);
  AddDataflow(run, request.step_name, data);
  absl::StatusOr<std::string> html = Page({{"summary", ToJson(data)}, {"events", events}});
  if (!html.ok()) return html.status();
  return ExplorerPage{*std::move(html), ScopeOf(data)};
}

}  // namespace brick::cli

#include "cli/html/explorer.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "cli/html/page.h"
#include "cli/text/format.h"
#include "cli/text/json.h"
#include "collector/base/utf8.h"
#include "collector/export/explorer/explorer_data.h"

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

}  // namespace

absl::StatusOr<ExplorerPage> BuildExplorer(const RunReader& run, const ReportRequest& request,
                                           const std::string& title, int64_t max_events) {
  absl::StatusOr<explorer::PageData> page = explorer::Gather(run, request, max_events);
  if (!page.ok()) return page.status();
  v1::Explorer& data = page->summary;
  data.set_title(ValidUtf8(WithoutFolders(title)));
  for (v1::Report::Process& process : *data.mutable_report()->mutable_processes()) {
    if (process.has_file()) process.set_file(FileName(process.file()));
  }
  absl::StatusOr<std::string> html = Page({{"summary", ToJson(data)}, {"events", page->events}});
  if (!html.ok()) return html.status();
  return ExplorerPage{*std::move(html), ScopeOf(data)};
}

}  // namespace brick::cli

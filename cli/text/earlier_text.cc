// What a flight recorder's summaries say of the time whose events it has deleted.
#include <absl/strings/str_cat.h>

#include "cli/text/format.h"
#include "cli/text/sections.h"
#include "cli/text/table.h"
#include "collector/analysis/names/category.h"
#include "collector/analysis/report/moment.h"
#include "collector/trace/model/events.h"

namespace brick::cli {

std::string EarlierText(const v1::Report& report, const Style& style) {
  if (!report.has_earlier()) return "";
  const v1::Report::Earlier& earlier = report.earlier();
  const int64_t all_ns = WrappingAdd(WrappingAdd(earlier.compute_ns(), earlier.communication_ns()),
                                     WrappingAdd(earlier.transfer_ns(), earlier.idle_ns()));
  std::string line =
      absl::StrCat("From ", FormatTimeOfDay(earlier.start_unix_ns()), " to ",
                   FormatTimeOfDay(earlier.end_unix_ns()), ", by the recorder's summaries");
  if (earlier.has_step_mean_ns()) {
    absl::StrAppend(&line, " | ", Counted(earlier.step_count(), "step", "steps"), ", mean ",
                    FormatDuration(earlier.step_mean_ns()));
  }
  for (const auto& [name, ns] : {std::pair{"compute", earlier.compute_ns()},
                                 {"communication", earlier.communication_ns()},
                                 {"transfer", earlier.transfer_ns()},
                                 {"idle", earlier.idle_ns()}}) {
    if (ns > 0) absl::StrAppend(&line, " | ", name, " ", FormatPercent(Percent(ns, all_ns)));
  }
  std::string text = style.Paragraph("EARLIER  ", line);
  if (!style.in_full && !report.processes().empty()) return text;
  Table kernels("EARLIER KERNELS", {{"calls"}, {"time"}, {"share"}});
  for (int i = 0; i < earlier.kernels_size() && std::cmp_less(i, style.top); ++i) {
    const v1::Report::Share& row = earlier.kernels(i);
    kernels.AddRow({row.name(), FormatCount(row.count()), FormatDuration(row.gpu_ns()),
                    FormatPercent(row.percent())});
  }
  Table idle("EARLIER IDLE TIME", {{"time"}, {"of idle"}});
  for (int i = 0; i < earlier.idle_size() && std::cmp_less(i, style.top); ++i) {
    const v1::Report::Idle& row = earlier.idle(i);
    idle.AddRow({row.name().empty() ? "others (" + row.cause() + ")" : row.name(),
                 FormatDuration(row.ns()), FormatPercent(Percent(row.ns(), earlier.idle_ns()))});
  }
  return absl::StrCat(text, earlier.kernels().empty() ? "" : kernels.Render(style),
                      earlier.idle().empty() ? "" : idle.Render(style));
}

}  // namespace brick::cli

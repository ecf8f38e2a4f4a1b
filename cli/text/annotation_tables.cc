#include <absl/strings/str_cat.h>

#include "cli/text/format.h"
#include "cli/text/sections.h"
#include "cli/text/table.h"

namespace brick::cli {
namespace {

std::string MoreRows(int rows, size_t shown, const Style& style) {
  const auto more = static_cast<int64_t>(rows) - static_cast<int64_t>(shown);
  return more == 0 ? "" : style.Aside("  ", Counted(more, "more", "more") + "; see --top");
}

}  // namespace

std::string CountersText(const v1::Report& report, const Style& style) {
  if (report.counters().empty()) return "";
  Table table("COUNTERS (the program's own)", {{"updates"}, {"total"}, {"a second"}});
  const size_t shown = style.RowsShown(static_cast<size_t>(report.counters_size()));
  for (int i = 0; i < static_cast<int>(shown); ++i) {
    const v1::Report::Counter& row = report.counters(i);
    table.AddRow({row.name(), FormatCount(row.count()), FormatCount(row.total()),
                  row.has_per_s() ? FormatFigure(row.per_s()) : "-"});
  }
  return table.Render(style) + MoreRows(report.counters_size(), shown, style);
}

std::string MarkersText(const v1::Report& report, const Style& style) {
  std::string text;
  if (!report.markers().empty()) {
    Table table("MARKERS", {{"count"}, {"position"}, {"last text", Table::kLeft}});
    const size_t shown = style.RowsShown(static_cast<size_t>(report.markers_size()));
    for (int i = 0; i < static_cast<int>(shown); ++i) {
      const v1::Report::Marker& row = report.markers(i);
      table.AddRow({row.name() + (row.is_span() ? " (a span's texts)" : ""),
                    FormatCount(row.count()),
                    row.has_last_position() ? absl::StrCat(row.last_position()) : "",
                    TruncateEnd(Printable(row.last_text()), style.width * 2 / 5)});
    }
    text = table.Render(style) + MoreRows(report.markers_size(), shown, style);
  }
  if (const int64_t tensors = report.totals().tensor_count(); tensors > 0)
    text += style.Paragraph("TENSORS  ",
                            FormatCount(tensors) + " logged. `brickctl compare` lists them.");
  return text;
}

}  // namespace brick::cli

// The sections on streams, copies, calls and fused kernels.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <functional>

#include "cli/text/format.h"
#include "cli/text/sections.h"
#include "cli/text/stack_text.h"
#include "cli/text/table.h"
#include "collector/analysis/names/category.h"
#include "collector/analysis/names/vocabulary.h"

namespace brick::cli {
namespace {

using Report = v1::Report;
using Cells = std::vector<std::string>;

constexpr size_t kRows = 5;

// Each row has its own cells, then its count, its time and its share of the table's.
template <typename Row>
std::string TimeTable(const char* title, std::vector<Table::Column> columns, const char* time_title,
                      const google::protobuf::RepeatedPtrField<Row>& rows,
                      int64_t (Row::*time)() const,
                      const std::function<Cells(const Row&)>& cells_of, Style style) {
  if (rows.empty()) return "";
  if (!style.top_is_exact) style.top = kRows;
  const size_t own_cells = columns.size() + 1;
  columns.insert(columns.end(), {{"calls"}, {time_title}, {"share"}});
  Table table(title, std::move(columns));
  Tally all;
  for (const Row& row : rows) all += {row.count(), (row.*time)()};
  const auto add = [&](Cells cells, const Tally& tally) {
    cells.resize(own_cells);
    cells.insert(cells.end(), {FormatCount(tally.count), FormatDuration(tally.gpu_ns),
                               FormatPercent(Percent(tally.gpu_ns, all.gpu_ns))});
    table.AddRow(std::move(cells));
  };
  const auto shown = static_cast<int>(style.RowsShown(static_cast<size_t>(rows.size())));
  Tally others;
  for (int i = 0; i < rows.size(); ++i) {
    const Tally tally{rows[i].count(), (rows[i].*time)()};
    i < shown ? add(cells_of(rows[i]), tally) : void(others += tally);
  }
  if (shown < rows.size()) add({Counted(rows.size() - shown, "other", "others")}, others);
  return table.Render(style);
}

}  // namespace

std::string FusionsText(const Report& report, const Style& style) {
  return TimeTable<Report::Fusion>(
      "FUSED KERNELS", {{"fusion", Table::kLeft}, {"ops"}}, "GPU time", report.fusions(),
      &Report::Fusion::exclusive_ns,
      [](const Report::Fusion& row) -> Cells {
        return {row.has_op_count() ? absl::StrJoin(row.ops(), " + ") : row.short_name(),
                row.compiler() + (row.has_fusion() ? " " + row.fusion() : ""),
                row.has_op_count() ? FormatCount(row.op_count()) : ""};
      },
      style);
}

std::string StreamsText(const Report& report, const Style& style) {
  return TimeTable<Report::Stream>(
      "STREAMS", {{"main kind", Table::kLeft}}, "GPU time", report.streams(),
      &Report::Stream::exclusive_ns,
      [&](const Report::Stream& row) -> Cells {
        return {absl::StrCat("stream ", row.id(), " on GPU ", row.device(),
                             report.processes_size() > 1 ? absl::StrCat(", pid ", row.pid()) : ""),
                row.main_kind()};
      },
      style);
}

std::string CopiesText(const Report& report, const Style& style) {
  return TimeTable<Report::Copy>(
      "COPIES", {{"bytes"}, {"GB/s"}}, "GPU time", report.copies(), &Report::Copy::gpu_ns,
      [](const Report::Copy& row) -> Cells {
        const bool says_nothing =
            row.source() == row.destination() &&
            (row.source() == CopyEnd::kDevice || row.source() == CopyEnd::kUnknown);
        const std::string memories = row.has_migration()
                                         ? "managed, " + row.migration()
                                         : absl::StrCat(row.source(), " > ", row.destination());
        return {
            row.direction() + (says_nothing && !row.has_migration() ? "" : " (" + memories + ")"),
            FormatBytes(row.bytes()),
            row.has_gb_per_s() ? absl::StrFormat("%.1f", row.gb_per_s()) : ""};
      },
      style);
}

std::string SyncsText(const Report& report, const Style& style) {
  return TimeTable<Report::Sync>(
      "SYNCS", {{"type", Table::kLeft}}, "host time", report.syncs(), &Report::Sync::host_ns,
      [&](const Report::Sync& row) -> Cells {
        const size_t room =
            std::max<size_t>(style.width - std::min(style.width, row.name().size() + 44), 12);
        return {row.name() + (row.path().empty() ? "" : " in " + PathText(row.path(), room)),
                row.kind()};
      },
      style);
}

std::string CallsText(const Report& report, const Style& style) {
  const auto cells = [](const Report::Call& row) -> Cells {
    return {row.name(), FormatDuration(row.max_ns())};
  };
  std::string calls = TimeTable<Report::Call>("CUDA CALLS", {{"longest"}}, "host time",
                                              report.calls(), &Report::Call::host_ns, cells, style);
  if (report.overheads().empty()) return calls;
  return calls + "\n" +
         TimeTable<Report::Call>("DRIVER OVERHEADS AND HOST FUNCTIONS", {{"longest"}}, "host time",
                                 report.overheads(), &Report::Call::host_ns, cells, style);
}

}  // namespace brick::cli

#include "cli/text/memory_text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <map>
#include <span>
#include <vector>

#include "cli/text/format.h"
#include "cli/text/stack_text.h"
#include "cli/text/table.h"
#include "collector/analysis/names/brick_rules.h"

namespace brick::cli {
namespace {

using Report = v1::Report;

constexpr size_t kTopBricks = 5;
constexpr size_t kOtherColumns = 54;  // Of a row, besides its brick.
constexpr size_t kLeastPathColumns = 20;

void AddRow(const std::string& name, const Report::MemoryUse& use, bool knows_peak, Table& table) {
  table.AddRow({name, FormatCount(use.count()), FormatBytes(use.allocated_bytes()),
                knows_peak ? FormatBytes(use.peak_bytes()) : "",
                FormatBytes(use.live_at_exit_bytes())});
}

// The room goes to the modules around an operator.
google::protobuf::RepeatedPtrField<std::string> WithoutPrefixes(
    const std::vector<std::string>& path) {
  google::protobuf::RepeatedPtrField<std::string> names;
  for (const std::string& name : path)
    *names.Add() = std::string(absl::StripPrefix(name, "nn.Module: "));
  return names;
}

// The end of a path. If another path ends alike, this shows the innermost name in which they
// differ.
std::string Label(const std::vector<std::string>& path,
                  const std::vector<std::vector<std::string>>& all, size_t columns) {
  std::string label = PathText(WithoutPrefixes(path), columns);
  for (const std::vector<std::string>& other : all) {
    if (other == path || PathText(WithoutPrefixes(other), columns) != label) continue;
    const auto own = std::mismatch(path.rbegin(), path.rend(), other.rbegin(), other.rend()).first;
    if (own != path.rend())
      return Truncate(Printable(WithoutPrefixes({*own})[0] + " > ... > " + path.back()), columns);
  }
  return label;
}

// Bricks that differ only in their indexes, as layers do, share a row.
void AddBricks(const Report& report, const Style& style, Table& table) {
  const size_t top = style.top_is_exact ? style.top : kTopBricks;
  const size_t path_columns =
      std::max(style.width, kOtherColumns + kLeastPathColumns) - kOtherColumns;
  std::map<std::vector<std::string>, Report::MemoryUse> folded;
  const bool knows_peak =
      std::ranges::any_of(report.bricks(), &Report::Brick::has_held_at_peak_bytes);
  for (const Report::Brick& brick : report.bricks()) {
    if (!brick.has_memory()) continue;
    std::vector<std::string> path;
    for (const std::string& name : brick.path()) path.push_back(WithoutIndexes(name));
    Report::MemoryUse& sum = folded[path];
    const Report::MemoryUse& own = brick.memory();
    sum.set_count(WrappingAdd(sum.count(), own.count()));
    sum.set_allocated_bytes(WrappingAdd(sum.allocated_bytes(), own.allocated_bytes()));
    sum.set_peak_bytes(WrappingAdd(sum.peak_bytes(), brick.held_at_peak_bytes()));
    sum.set_live_at_exit_bytes(WrappingAdd(sum.live_at_exit_bytes(), own.live_at_exit_bytes()));
  }
  std::vector<std::pair<std::vector<std::string>, Report::MemoryUse>> rows(folded.begin(),
                                                                           folded.end());
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) {
    return std::pair(row.second.peak_bytes(), row.second.allocated_bytes());
  });
  const auto shown = std::span(rows).first(std::min(top, rows.size()));
  std::vector<std::vector<std::string>> paths;
  for (const auto& [path, use] : shown) paths.push_back(path);
  for (const auto& [path, use] : shown)
    AddRow("in " + Label(path, paths, path_columns), use, knows_peak, table);
  if (rows.size() > top) table.AddRow({absl::StrCat("in ", rows.size() - top, " more bricks")});
  if (!knows_peak) return;
  int64_t rest_bytes = report.pinned_memory().peak_bytes();
  for (const Report::Device& device : report.devices())
    rest_bytes = WrappingAdd(rest_bytes, device.memory().peak_bytes());
  for (const auto& [path, use] : rows) rest_bytes = WrappingSub(rest_bytes, use.peak_bytes());
  if (rest_bytes > 0)
    table.AddRow({"in no brick, or from before the recording", "", "", FormatBytes(rest_bytes)});
}

}  // namespace

std::string MemoryText(const Report& report, const Style& style) {
  Table table("MEMORY", {{"allocations"}, {"in all"}, {"at the peak"}, {"live at exit"}});
  bool any = report.has_pinned_memory();
  for (const Report::Device& device : report.devices()) {
    if (!device.has_memory()) continue;
    AddRow(absl::StrCat("GPU ", device.id()), device.memory(), true, table);
    any = true;
  }
  if (!any) return "";
  if (report.has_pinned_memory()) AddRow("pinned host memory", report.pinned_memory(), true, table);
  AddBricks(report, style, table);
  std::string text = table.Render(style);
  if (const Report::Totals& totals = report.totals(); totals.has_gpu_page_fault_count()) {
    text += style.Paragraph(
        "  ",
        absl::StrCat("page faults in managed memory: ", FormatCount(totals.gpu_page_fault_count()),
                     " on the GPU, ", FormatCount(totals.cpu_page_fault_count()), " on the CPU"));
  }
  for (const Report::Pool& pool : report.pools()) {
    text += style.Paragraph(
        "  ", absl::StrCat("pool on device ", pool.device(), " of pid ", pool.pid(), ": at most ",
                           FormatBytes(pool.peak_used_bytes()), " used, of ",
                           FormatBytes(pool.peak_reserved_bytes()), " reserved"));
  }
  return text;
}

}  // namespace brick::cli

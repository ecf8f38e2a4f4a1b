#include "cli/text/memory_text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <vector>

#include "cli/text/format.h"
#include "cli/text/table.h"

namespace brick::cli {
namespace {

using Report = v1::Report;

constexpr size_t kTopBricks = 5;

void AddRow(const std::string& name, const Report::MemoryUse& use, Table& table) {
  table.AddRow({name, FormatCount(use.count()), FormatBytes(use.allocated_bytes()),
                FormatBytes(use.peak_bytes()), FormatBytes(use.live_at_exit_bytes())});
}

void AddBricks(const Report& report, Table& table) {
  std::vector<const Report::Brick*> bricks;
  for (const Report::Brick& brick : report.bricks()) {
    if (brick.has_memory()) bricks.push_back(&brick);
  }
  std::stable_sort(bricks.begin(), bricks.end(), [](const auto* a, const auto* b) {
    return a->memory().allocated_bytes() > b->memory().allocated_bytes();
  });
  for (size_t i = 0; i < std::min(kTopBricks, bricks.size()); ++i) {
    AddRow("in " + absl::StrJoin(bricks[i]->path(), " > "), bricks[i]->memory(), table);
  }
  if (bricks.size() > kTopBricks)
    table.AddRow({absl::StrCat("in ", bricks.size() - kTopBricks, " more bricks")});
}

}  // namespace

std::string MemoryText(const Report& report, const Style& style) {
  Table table("MEMORY", {{"allocations"}, {"in all"}, {"peak"}, {"live at exit"}});
  bool any = report.has_pinned_memory();
  for (const Report::Device& device : report.devices()) {
    if (!device.has_memory()) continue;
    AddRow(absl::StrCat("GPU ", device.id()), device.memory(), table);
    any = true;
  }
  if (!any) return "";
  if (report.has_pinned_memory()) AddRow("pinned host memory", report.pinned_memory(), table);
  AddBricks(report, table);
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

#include "cli/text/report_text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <vector>

#include "cli/text/failure_text.h"
#include "cli/text/format.h"
#include "cli/text/memory_text.h"
#include "cli/text/table.h"
#include "collector/analysis/brick_tree.h"
#include "collector/analysis/category.h"
#include "collector/analysis/hotspots.h"

namespace brick::cli {
namespace {

using Report = v1::Report;

constexpr size_t kTopRows = 10;
constexpr size_t kBarColumns = 40;
constexpr size_t kHotspotNameColumns = 56;

std::string Header(const Report& report, const std::string& title, size_t width) {
  std::string who;
  if (report.processes_size() == 1) {
    const Report::Process& process = report.processes(0);
    who = process.has_command() ? process.command() : "one process";
    if (process.has_rank()) absl::StrAppend(&who, ", rank ", process.rank());
    if (process.has_pid()) absl::StrAppend(&who, ", pid ", process.pid());
  } else {
    who = Counted(report.processes_size(), "process", "processes");
  }
  const Report::Totals& totals = report.totals();
  if (totals.has_module_count())
    who += " | " + Counted(totals.module_count(), "module", "modules") + " loaded";
  const std::string counts = absl::StrCat(
      Counted(totals.kernel_count(), "kernel", "kernels"), " | ",
      Counted(totals.memcpy_count(), "copy", "copies"), " (", FormatBytes(totals.memcpy_bytes()),
      ") | ", Counted(totals.memset_count(), "memset", "memsets"), " | ",
      Counted(totals.sync_count(), "sync", "syncs"), " | ",
      Counted(totals.range_count(), "range", "ranges"), " | ", FormatDuration(SummedGpuNs(report)),
      " of GPU time");
  return Wrap("", Printable(title + " | " + who), width) + Wrap("", counts, width);
}

std::string Warnings(const Report& report, size_t width) {
  std::string text;
  for (const std::string& warning : report.quality().warnings()) {
    text += Wrap("WARNING  ", Printable(warning), width);
  }
  return text;
}

std::string Bar(double percent) {
  const auto filled = std::lround(std::clamp(percent, 0.0, 100.0) / 100 * kBarColumns);
  return filled == 0 && percent > 0 ? "." : std::string(static_cast<size_t>(filled), '#');
}

std::string Describe(const Report::Device& device) {
  std::string text = absl::StrCat("GPU ", device.id());
  if (device.has_name()) absl::StrAppend(&text, " | ", device.name());
  if (device.has_sm_count()) absl::StrAppend(&text, " | ", device.sm_count(), " SMs");
  if (!device.has_memory_total_bytes()) return text;
  return absl::StrCat(text, " | ",
                      device.has_memory() ? FormatBytes(device.memory().peak_bytes()) + " of " : "",
                      FormatBytes(device.memory_total_bytes()));
}

std::string OneDevice(const Report::Device& device) {
  std::string text =
      absl::StrCat(Printable(Describe(device)), " | span ", FormatDuration(device.span_ns()), "\n");
  for (const auto& [name, ns] : {std::pair{"compute", device.compute_ns()},
                                 {"communication", device.communication_ns()},
                                 {"transfer", device.transfer_ns()},
                                 {"idle", device.idle_ns()}}) {
    const double percent = Percent(ns, device.span_ns());
    if (ns == 0) continue;
    absl::StrAppendFormat(&text, "  %-14s %-*s %6s %9s\n", name, kBarColumns, Bar(percent),
                          FormatPercent(percent), FormatDuration(ns));
  }
  return text;
}

std::string Devices(const Report& report, size_t width) {
  if (report.devices().empty()) return "";
  if (report.devices_size() == 1) return OneDevice(report.devices(0));
  std::vector<Report::Device> devices(report.devices().begin(), report.devices().end());
  std::sort(devices.begin(), devices.end(), [](auto& a, auto& b) { return a.id() < b.id(); });
  Table table("GPUS", {{"span"}, {"compute"}, {"comm"}, {"transfer"}, {"idle"}});
  for (const Report::Device& device : devices) {
    const auto share = [&](int64_t ns) { return FormatPercent(Percent(ns, device.span_ns())); };
    table.AddRow({Describe(device), FormatDuration(device.span_ns()), share(device.compute_ns()),
                  share(device.communication_ns()), share(device.transfer_ns()),
                  share(device.idle_ns())});
  }
  return table.Render(width);
}

std::string Describe(const Report::Hotspot& hotspot, const Report& report) {
  std::string name = hotspot.name();
  for (const Report::Kernel& kernel : report.kernels()) {
    if (hotspot.scope() == "kernel" && kernel.name() == hotspot.name()) name = kernel.short_name();
  }
  return absl::StrCat(Truncate(Printable(name), kHotspotNameColumns), " ",
                      FormatPercent(hotspot.percent()));
}

// The tables below have the figures, so this names the hotspots and explains the unexpected ones.
std::string Hotspots(const Report& report, size_t width) {
  if (report.hotspots().empty()) return "";
  std::string text = "HOTSPOTS (over 5% of GPU time)\n";
  for (const char* scope : {"category", "brick", "kernel"}) {
    std::vector<std::string> names;
    for (const Report::Hotspot& hotspot : report.hotspots()) {
      if (hotspot.scope() == scope) names.push_back(Describe(hotspot, report));
    }
    if (!names.empty()) text += WrapList(absl::StrFormat("  %-12s", scope), names, " | ", width);
  }
  std::set<std::string> explained;
  for (const Report::Hotspot& hotspot : report.hotspots()) {
    if (hotspot.expected() || !explained.insert(hotspot.explanation()).second) continue;
    text += Wrap("  unexpected  ", Describe(hotspot, report) + ". " + hotspot.explanation(), width);
  }
  return text;
}

std::string Categories(const Report& report, size_t width) {
  if (report.categories().empty()) return "";
  Table table("CATEGORIES", {{"calls"}, {"GPU time"}, {"share"}});
  for (const Report::Share& share : report.categories()) {
    table.AddRow({absl::StrFormat("%-14s %s", share.name(), Bar(share.percent())),
                  FormatCount(share.count()), FormatDuration(share.gpu_ns()),
                  FormatPercent(share.percent())});
  }
  return table.Render(width);
}

std::string Share(const Report& report, int64_t gpu_ns) {
  return FormatPercent(Percent(gpu_ns, SummedGpuNs(report)));
}

// A last row of one is shown as itself.
size_t RowsShown(size_t rows) { return rows <= kTopRows + 1 ? rows : kTopRows; }

// Triton's variants of a kernel share their name.
std::string DistinctName(const Report& report, const Report::Kernel& kernel) {
  const std::string& hash = kernel.has_ptx_hash() ? kernel.ptx_hash() : kernel.cubin_hash();
  const bool is_shared =
      std::ranges::count(report.kernels(), kernel.name(), &Report::Kernel::name) > 1;
  return is_shared && !hash.empty() ? kernel.short_name() + " " + ShortHash(hash)
                                    : kernel.short_name();
}

std::string Kernels(const Report& report, size_t width) {
  if (report.kernels().empty()) return "";
  Table table("KERNELS",
              {{"kind", Table::kLeft}, {"calls"}, {"p50"}, {"p99"}, {"GPU time"}, {"share"}});
  const auto add_rest = [&](const std::string& name, const Tally& rest) {
    if (rest.count == 0) return;
    table.AddRow({name, "", FormatCount(rest.count), "", "", FormatDuration(rest.gpu_ns),
                  Share(report, rest.gpu_ns)});
  };
  const auto shown = static_cast<int>(RowsShown(static_cast<size_t>(report.kernels_size())));
  Tally others;
  for (int i = 0; i < report.kernels_size(); ++i) {
    const Report::Kernel& kernel = report.kernels(i);
    if (i >= shown) {
      others += {kernel.count(), kernel.total_ns()};
      continue;
    }
    table.AddRow({DistinctName(report, kernel), kernel.kind(), FormatCount(kernel.count()),
                  FormatDuration(kernel.p50_ns()), FormatDuration(kernel.p99_ns()),
                  FormatDuration(kernel.total_ns()), Share(report, kernel.total_ns())});
  }
  add_rest(FormatCount(report.kernels_size() - shown) + " others", others);
  const Report::Totals& totals = report.totals();
  add_rest("(copies and memsets)", Tally{totals.memcpy_count(), totals.memcpy_ns()} +=
                                   {totals.memset_count(), totals.memset_ns()});
  return table.Render(width);
}

// Each piece of work is under its innermost brick only, so that the shares add up.
std::string GpuBricks(const Report& report, size_t width) {
  std::vector<FoldedBrick> bricks = FoldByName(report);
  std::erase_if(bricks, [](const FoldedBrick& brick) { return brick.self_gpu_ns == 0; });
  Table table("BRICKS (own work, by name)",
              {{"category", Table::kLeft}, {"calls"}, {"host time"}, {"GPU time"}, {"share"}});
  const size_t shown = RowsShown(bricks.size());
  Tally placed;
  Tally others;
  for (size_t i = 0; i < bricks.size(); ++i) {
    const FoldedBrick& brick = bricks[i];
    placed += {brick.count, brick.self_gpu_ns};
    if (i >= shown) {
      others += {brick.count, brick.self_gpu_ns};
      continue;
    }
    table.AddRow({brick.name, brick.mixed ? "(several)" : brick.category, FormatCount(brick.count),
                  FormatDuration(brick.host_ns), FormatDuration(brick.self_gpu_ns),
                  Share(report, brick.self_gpu_ns)});
  }
  if (shown < bricks.size()) {
    table.AddRow({absl::StrCat(bricks.size() - shown, " others"), "", FormatCount(others.count), "",
                  FormatDuration(others.gpu_ns), Share(report, others.gpu_ns)});
  }
  if (const int64_t outside_ns = SummedGpuNs(report) - placed.gpu_ns; outside_ns > 0) {
    table.AddRow(
        {"(in no brick)", "", "", "", FormatDuration(outside_ns), Share(report, outside_ns)});
  }
  return table.Render(width);
}

std::string HostBricks(const Report& report, size_t width) {
  const std::vector<FoldedBrick> bricks = FoldByName(report);
  Table table("BRICKS (children included, by name)", {{"calls"}, {"mean"}, {"host time"}});
  const size_t shown = RowsShown(bricks.size());
  for (size_t i = 0; i < shown; ++i) {
    const FoldedBrick& brick = bricks[i];
    table.AddRow({brick.name, FormatCount(brick.count),
                  brick.count > 0 ? FormatDuration(brick.host_ns / brick.count) : "",
                  FormatDuration(brick.host_ns)});
  }
  if (shown < bricks.size()) table.AddRow({absl::StrCat(bricks.size() - shown, " others")});
  return table.Render(width);
}

std::string Bricks(const Report& report, size_t width) {
  const bool has_work = SummedGpuNs(report) > 0;
  if (!report.bricks().empty())
    return has_work ? GpuBricks(report, width) : HostBricks(report, width);
  return has_work ? Wrap("BRICKS  ",
                         "None. Wrap the parts of the program in NVTX ranges to see "
                         "what each costs.",
                         width)
                  : "";
}

}  // namespace

std::string ReportText(const Report& report, const std::string& title, size_t width) {
  std::vector<std::string> sections = {Header(report, title, width), Warnings(report, width),
                                       FailureText(report, width),   UnfinishedText(report, width),
                                       Devices(report, width),       Hotspots(report, width),
                                       Categories(report, width),    Bricks(report, width),
                                       Kernels(report, width),       MemoryText(report, width)};
  std::erase(sections, "");
  return absl::StrJoin(sections, "\n");
}

size_t OutputWidth(int fd) {
  winsize terminal{};
  if (ioctl(fd, TIOCGWINSZ, &terminal) != 0 || terminal.ws_col == 0) return 100;
  return std::clamp<size_t>(terminal.ws_col, 80, 140);
}

}  // namespace brick::cli

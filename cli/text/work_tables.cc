// The sections that split GPU time by what was computed.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <set>

#include "cli/text/format.h"
#include "cli/text/sections.h"
#include "cli/text/table.h"
#include "collector/analysis/findings/issue.h"
#include "collector/analysis/findings/verdict.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/analysis/summary/rows/folded_rows.h"
#include "collector/analysis/summary/rows/hotspots.h"
#include "collector/trace/model/events.h"

namespace brick::cli {
namespace {

using Report = v1::Report;

constexpr size_t kHotspotNameColumns = 56;
constexpr double kWorthExplainingPercent = 5;  // Of the time that is judged.

struct ShownHotspot {
  const Report::Hotspot& row;
  std::string label;  // Its name and its size.
};

// Those of the stretch that is judged.
std::vector<ShownHotspot> JudgedHotspots(const Report& report) {
  const auto& rows = report.has_steady() ? report.steady().hotspots() : report.hotspots();
  std::vector<std::string> names;
  for (const Report::Hotspot& row : rows) {
    const auto kernel = std::ranges::find(report.kernels(), row.name(), &Report::Kernel::name);
    const bool is_kernel = row.scope() == HotspotScope::kKernel && kernel != report.kernels().end();
    names.push_back(Printable(is_kernel ? kernel->short_name() : row.name()));
  }
  names = TruncateApart(names, kHotspotNameColumns);
  std::vector<ShownHotspot> shown;
  for (const Report::Hotspot& row : rows) {
    // Launch overhead is idle time, and so no share of the GPU time.
    shown.push_back(
        {row, absl::StrCat(names[shown.size()], " ",
                           row.scope() == HotspotScope::kLaunch ? FormatDuration(row.gpu_ns())
                                                                : FormatPercent(row.percent()))});
  }
  return shown;
}

std::string HotspotsHeading(const Report& report, const Style& style) {
  return style.Heading(absl::StrCat("HOTSPOTS (over 5% of GPU time",
                                    report.has_steady() ? " in " + JudgedStretch(report) : "",
                                    ")"));
}

std::string EveryHotspot(const Report& report, const Style& style) {
  std::string text = HotspotsHeading(report, style);
  for (const auto& [row, label] : JudgedHotspots(report)) {
    text +=
        style.Paragraph(row.expected() ? "  expected    " : "  unexpected  ",
                        absl::StrCat(row.scope() == HotspotScope::kLaunch ? "" : row.scope() + " ",
                                     label, ". ", row.explanation()));
  }
  return text;
}

// A large share of the GPU time means little where the GPU is mostly idle, or has hardly run.
bool IsWorthExplaining(const Report::Hotspot& hotspot, const Report& report) {
  const Report::Steady& steady = report.steady();
  const int64_t span_ns =
      report.has_steady() ? WrappingAdd(WrappingAdd(steady.compute_ns(), steady.communication_ns()),
                                        WrappingAdd(steady.transfer_ns(), steady.idle_ns()))
                          : SummedBudget(report).span_ns();
  return !hotspot.expected() && Percent(hotspot.gpu_ns(), span_ns) >= kWorthExplainingPercent &&
         FindIssue(report, Issue::kTooLittle) == nullptr;
}

std::string Share(const Report& report, int64_t gpu_ns) {
  return FormatPercent(Percent(gpu_ns, SummedGpuNs(report)));
}

// Triton's variants of a kernel share their name.
std::string DistinctName(const Report& report, const Report::Kernel& kernel) {
  const std::string& hash = kernel.has_ptx_hash() ? kernel.ptx_hash() : kernel.cubin_hash();
  const bool is_shared =
      std::ranges::count(report.kernels(), kernel.name(), &Report::Kernel::name) > 1;
  return is_shared && !hash.empty() ? kernel.short_name() + " " + ShortHash(hash)
                                    : kernel.short_name();
}

std::string Shares(const char* title,
                   const google::protobuf::RepeatedPtrField<Report::Share>& shares,
                   const Style& style) {
  if (shares.empty()) return "";
  Table table(title, {{"calls"}, {"GPU time"}, {"share"}});
  const auto shown = static_cast<int>(style.RowsShown(static_cast<size_t>(shares.size())));
  Report::Share others;
  for (int i = 0; i < shares.size(); ++i) {
    const Report::Share& share = shares[i];
    if (i < shown) {
      const std::string bar =
          style.markdown ? "" : Bar(share.percent() * (style.width < 90 ? 0.5 : 1));
      table.AddRow({absl::StrFormat("%-14s %s", share.name(), bar), FormatCount(share.count()),
                    FormatDuration(share.exclusive_ns()), FormatPercent(share.percent())});
      continue;
    }
    others.set_count(others.count() + share.count());
    others.set_gpu_ns(WrappingAdd(others.gpu_ns(), share.exclusive_ns()));
    others.set_percent(others.percent() + share.percent());
  }
  if (shown < shares.size()) {
    table.AddRow({Counted(shares.size() - shown, "other", "others"), FormatCount(others.count()),
                  FormatDuration(others.gpu_ns()), FormatPercent(others.percent())});
  }
  return table.Render(style);
}

// Each piece of work is under its innermost brick only, so that the shares add up.
std::string GpuBricks(const Report& report, const Style& style) {
  std::vector<FoldedBrick> bricks = FoldByName(report);
  std::erase_if(bricks, [](const FoldedBrick& brick) { return brick.self_gpu_ns == 0; });
  Table table("BRICKS (named ranges, without nested ones)",
              {{"category", Table::kLeft}, {"calls"}, {"host time"}, {"GPU time"}, {"share"}});
  const size_t shown = style.RowsShown(bricks.size());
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
  return table.Render(style);
}

std::string HostBricks(const Report& report, const Style& style) {
  const std::vector<FoldedBrick> bricks = FoldByName(report);
  Table table("BRICKS (named ranges, with nested ones)", {{"calls"}, {"mean"}, {"host time"}});
  const size_t shown = style.RowsShown(bricks.size());
  for (size_t i = 0; i < shown; ++i) {
    const FoldedBrick& brick = bricks[i];
    table.AddRow({brick.name, FormatCount(brick.count),
                  brick.count > 0 ? FormatDuration(brick.host_ns / brick.count) : "",
                  FormatDuration(brick.host_ns)});
  }
  if (shown < bricks.size()) table.AddRow({absl::StrCat(bricks.size() - shown, " others")});
  return table.Render(style);
}

}  // namespace

// The tables have the figures, so this names the hotspots and explains the unexpected ones.
std::string HotspotsText(const Report& report, const Style& style) {
  const std::vector<ShownHotspot> hotspots = JudgedHotspots(report);
  if (hotspots.empty()) return "";
  if (style.in_full) return EveryHotspot(report, style);
  std::string text;
  for (const char* scope : {WordFor(HotspotScope::kCategory), WordFor(HotspotScope::kBrick),
                            WordFor(HotspotScope::kKernel)}) {
    std::vector<std::string> names;
    for (const auto& [row, label] : hotspots) {
      if (row.scope() == scope) names.push_back(label);
    }
    if (!names.empty())
      text += WrapList(absl::StrFormat("  %-12s", scope), names, " | ", style.width);
  }
  text += "  (a category is a part of the model, and a brick is a named range)\n";
  std::set<std::string> explained;
  for (const auto& [row, label] : hotspots) {
    if (IsWorthExplaining(row, report) && explained.insert(row.explanation()).second)
      text += Wrap("  unexpected  ", label + ". " + row.explanation(), style.width);
  }
  return HotspotsHeading(report, style) + style.Verbatim(text);
}

std::string CategoriesText(const Report& report, const Style& style) {
  return Shares("CATEGORIES (part of the model, by range or kernel names)", report.categories(),
                style);
}

std::string KindsText(const Report& report, const Style& style) {
  return Shares("KINDS (what is computed, by kernel name)", report.kinds(), style);
}

std::string KernelsText(const Report& report, const Style& style) {
  if (report.kernels().empty()) return "";
  Table table("KERNELS",
              {{"kind", Table::kLeft}, {"calls"}, {"p50"}, {"p99"}, {"GPU time"}, {"share"}});
  const auto add_rest = [&](const std::string& name, const Tally& rest) {
    if (rest.count == 0) return;
    table.AddRow({name, "", FormatCount(rest.count), "", "", FormatDuration(rest.gpu_ns),
                  Share(report, rest.gpu_ns)});
  };
  const auto shown = static_cast<int>(style.RowsShown(static_cast<size_t>(report.kernels_size())));
  std::vector<const Report::Kernel*> kernels(report.kernels().pointer_begin(),
                                             report.kernels().pointer_end());
  std::ranges::stable_sort(kernels, std::greater(), &Report::Kernel::exclusive_ns);
  Tally others;
  for (int i = 0; i < report.kernels_size(); ++i) {
    const Report::Kernel& kernel = *kernels[static_cast<size_t>(i)];
    if (i >= shown) {
      others += {kernel.count(), kernel.exclusive_ns()};
      continue;
    }
    table.AddRow({DistinctName(report, kernel), kernel.kind(), FormatCount(kernel.count()),
                  FormatDuration(kernel.p50_ns()), FormatDuration(kernel.p99_ns()),
                  FormatDuration(kernel.exclusive_ns()), Share(report, kernel.exclusive_ns())});
  }
  add_rest(FormatCount(report.kernels_size() - shown) + " others", others);
  const Report::Totals& totals = report.totals();
  add_rest("(copies and memsets)", Tally{totals.memcpy_count(), totals.memcpy_ns()} +=
                                   {totals.memset_count(), totals.memset_ns()});
  add_rest("(whole graphs)", {totals.graph_count(), totals.graph_ns()});
  return table.Render(style);
}

std::string BricksText(const Report& report, const Style& style) {
  const bool has_work = SummedGpuNs(report) > 0;
  if (!report.bricks().empty())
    return has_work ? GpuBricks(report, style) : HostBricks(report, style);
  return has_work
             ? style.Paragraph(
                   "BRICKS  ",
                   "None. Wrap the parts of the program in NVTX ranges to see what each costs.")
             : "";
}

// The bricks directly inside a layer, with all that is inside them.
std::string LayersText(const Report& report, const Style& style) {
  const Report::LayerBrick* layer = LongestLayer(report);
  if (layer == nullptr) return "";
  std::vector<std::pair<std::string, Tally>> rows;
  for (const Report::LayerBrick& row : report.layer_bricks()) {
    if (row.exclusive_ns() > 0 && row.path_size() == layer->path_size() + 1 &&
        std::equal(layer->path().begin(), layer->path().end(), row.path().begin())) {
      rows.emplace_back(*row.path().rbegin(), Tally{row.count(), row.exclusive_ns()});
    }
  }
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second.gpu_ns; });
  if (const size_t shown = style.RowsShown(rows.size()); shown < rows.size()) {
    Tally rest;
    for (size_t i = shown; i < rows.size(); ++i) rest += rows[i].second;
    rows[shown] = {Counted(static_cast<int64_t>(rows.size() - shown), "other", "others"), rest};
    rows.resize(shown + 1);
  }
  if (layer->self_exclusive_ns() > 0)
    rows.emplace_back("(its own work)", Tally{layer->count(), layer->self_exclusive_ns()});
  Table table(Printable(absl::StrCat("IN A LAYER (", layer->instances(), " x ",
                                     *layer->path().rbegin(), ")")),
              {{"calls"}, {"per layer"}, {"GPU time"}, {"share"}});
  for (const auto& [name, tally] : rows) {
    table.AddRow({name, FormatCount(tally.count), FormatDuration(tally.gpu_ns / layer->count()),
                  FormatDuration(tally.gpu_ns),
                  FormatPercent(Percent(tally.gpu_ns, layer->exclusive_ns()))});
  }
  return table.Render(style);
}

}  // namespace brick::cli

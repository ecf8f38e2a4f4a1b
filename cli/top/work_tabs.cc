// The tabs that split GPU time by what was computed.
#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <utility>

#include "cli/text/format.h"
#include "cli/text/stack_text.h"
#include "cli/top/pane.h"
#include "cli/top/tabs.h"
#include "collector/analysis/names/category.h"
#include "collector/analysis/names/kernel_names.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/analysis/summary/rows/hotspots.h"

namespace brick::cli::top {
namespace {

using Report = v1::Report;

constexpr size_t kPathColumns = 52;

double ShareOf(const Report& report, int64_t gpu_ns) {
  return Percent(gpu_ns, SummedGpuNs(report));
}

Cell Mean(int64_t ns, int64_t count) { return count > 0 ? Cell(ns / count) : Cell(); }

std::string TimeText(const Report& report, int64_t gpu_ns) {
  return absl::StrCat(FormatDuration(gpu_ns), " (", FormatPercent(ShareOf(report, gpu_ns)), ")");
}

// Triton's variants of a kernel share their name.
std::string KeyOf(const Report::Kernel& kernel) {
  return absl::StrCat(kernel.name(), "\n", kernel.ptx_hash(), "\n", kernel.cubin_hash());
}

void AddHotspot(const Report& report, const char* scope, const std::string& name, Pane& pane) {
  for (const Report::Hotspot& hotspot : report.hotspots()) {
    if (hotspot.scope() != scope || hotspot.name() != name) continue;
    return pane.Field("Hotspot", If(!hotspot.expected(), "Unexpected. ") + hotspot.explanation());
  }
}

void Describe(const Report& report, const Report::Kernel& kernel, Pane& pane) {
  pane.Field("GPU time", {TimeText(report, kernel.exclusive_ns()),
                          Counted(kernel.count(), "call", "calls"), kernel.kind()});
  pane.Field("A call",
             {"min " + FormatDuration(kernel.min_ns()), "p50 " + FormatDuration(kernel.p50_ns()),
              "p99 " + FormatDuration(kernel.p99_ns()), "max " + FormatDuration(kernel.max_ns())});
  pane.Field("PTX hash", kernel.has_ptx_hash() ? kernel.ptx_hash()
                         : kernel.has_no_ptx() ? "None: " + kernel.no_ptx()
                                               : "None");
  pane.Launches(kernel.name());
  std::vector<Pane::Part> bricks;
  for (const Report::Brick& brick : report.bricks()) {
    for (const Report::BrickKernel& own : brick.kernels()) {
      const auto index = static_cast<int>(own.index());
      if (index >= 0 && index < report.kernels_size() && &report.kernels(index) == &kernel)
        bricks.push_back({PathText(brick.path(), kPathColumns), own.exclusive_ns(), own.count()});
    }
  }
  pane.Parts("In bricks", bricks, kernel.exclusive_ns());
  AddHotspot(report, WordFor(HotspotScope::kKernel), kernel.name(), pane);
  pane.Field("Cubin hash", kernel.cubin_hash());
  pane.Field("Full name", Demangle(kernel.name()));
}

void Describe(const Report& report, const Report::Brick& brick, Pane& pane) {
  const auto each = [&](int64_t ns) {
    return brick.count() > 0 ? FormatDuration(ns / brick.count()) + " a call" : "";
  };
  pane.Field("Path", WholePath(brick.path()));
  pane.Field("GPU time",
             {TimeText(report, brick.exclusive_ns()), each(brick.exclusive_ns()),
              FormatDuration(brick.self_exclusive_ns()) + " its own", brick.category()});
  pane.Field("Host time", {FormatDuration(brick.host_ns()), each(brick.host_ns()),
                           Counted(brick.count(), "call", "calls")});
  if (brick.has_memory()) {
    pane.Field("Memory", {Counted(brick.memory().count(), "allocation", "allocations"),
                          FormatBytes(brick.memory().allocated_bytes()) + " in all"});
  }
  const auto is_inside = [&](const auto& path) {
    return path.size() >= brick.path_size() &&
           std::equal(brick.path().begin(), brick.path().end(), path.begin());
  };
  Tally idle;
  for (const Report::Idle& row : report.idle()) idle += {1, is_inside(row.path()) ? row.ns() : 0};
  pane.Field("GPU idle",
             If(idle.gpu_ns > 0, FormatDuration(idle.gpu_ns) + " while the host was in it"));
  std::vector<Pane::Part> kernels;
  for (const Report::Brick& inner : report.bricks()) {
    if (!is_inside(inner.path())) continue;
    for (const Report::BrickKernel& kernel : inner.kernels())
      kernels.push_back({kernel.short_name(), kernel.exclusive_ns(), kernel.count()});
  }
  pane.Parts("Kernels", kernels, brick.exclusive_ns());
  AddHotspot(report, WordFor(HotspotScope::kBrick), *brick.path().rbegin(), pane);
}

void Describe(const Report& report, const Report::Share& share, bool is_kind, Pane& pane) {
  pane.Field("GPU time",
             {TimeText(report, share.exclusive_ns()), Counted(share.count(), "call", "calls")});
  std::vector<Pane::Part> parts;
  if (share.name() == NameOf(Category::kTransfer)) {
    for (const Report::Copy& copy : report.copies())
      parts.push_back({copy.direction(), copy.gpu_ns(), copy.count()});
    if (const Report::Totals& totals = report.totals(); totals.memset_count() > 0)
      parts.push_back({"memset", totals.memset_ns(), totals.memset_count()});
    pane.Parts("Transfers", std::exchange(parts, {}), share.exclusive_ns());
  } else if (!is_kind) {
    for (const Report::Brick& brick : report.bricks()) {
      if (brick.category() == share.name() && brick.self_exclusive_ns() > 0 &&
          !brick.path().empty())
        parts.push_back({*brick.path().rbegin(), brick.self_exclusive_ns(), brick.count()});
    }
    pane.Parts("Bricks that are mostly this", parts, share.exclusive_ns());
  }
  if (parts.empty()) {
    for (const Report::Kernel& kernel : report.kernels()) {
      if (kernel.kind() == share.name())
        parts.push_back({kernel.short_name(), kernel.exclusive_ns(), kernel.count()});
    }
    pane.Parts("Kernels", parts, share.exclusive_ns());
  }
  if (!is_kind) AddHotspot(report, WordFor(HotspotScope::kCategory), share.name(), pane);
}

}  // namespace

Sheet KernelsSheet(const v1::View& view) {
  const Report& report = view.report();
  Sheet sheet{.columns = {{"KERNEL"},
                          {"KIND", Unit::kText, 2},
                          {"CALLS", Unit::kCount},
                          {"MIN", Unit::kNs, 5},
                          {"P50", Unit::kNs, 1},
                          {"P99", Unit::kNs, 1},
                          {"MAX", Unit::kNs, 4},
                          {"GPU TIME", Unit::kNs},
                          {"SHARE", Unit::kPercent}},
              .sort_column = 7,
              .bar_column = 8};
  absl::flat_hash_map<absl::string_view, int> variants;
  for (const Report::Kernel& kernel : report.kernels()) ++variants[kernel.name()];
  for (const Report::Kernel& kernel : report.kernels()) {
    const std::string& hash = kernel.has_ptx_hash() ? kernel.ptx_hash() : kernel.cubin_hash();
    sheet.Add(
        {.key = KeyOf(kernel),
         .cells = {kernel.short_name() + If(variants[kernel.name()] > 1, " " + ShortHash(hash)),
                   {kernel.kind(), Tone::kAccent},
                   kernel.count(),
                   kernel.min_ns(),
                   kernel.p50_ns(),
                   kernel.p99_ns(),
                   kernel.max_ns(),
                   kernel.exclusive_ns(),
                   ShareOf(report, kernel.exclusive_ns())},
         .describe = [&](Pane& pane) { Describe(report, kernel, pane); },
         .kernel = kernel.name()});
  }
  // With these, the shares add up.
  const auto add_rest = [&](const char* name, const Tally& rest, const char* text) {
    if (rest.count == 0) return;
    sheet.Add({name,
               {{name, Tone::kFaint},
                {},
                rest.count,
                {},
                {},
                {},
                {},
                rest.gpu_ns,
                ShareOf(report, rest.gpu_ns)},
               [text](Pane& pane) { pane.Text(text); }});
  };
  const Report::Totals& totals = report.totals();
  add_rest("(copies and memsets)",
           Tally{totals.memcpy_count(), totals.memcpy_ns()} +=
           {totals.memset_count(), totals.memset_ns()},
           "The Memory tab has these by direction.");
  add_rest("(whole graphs)", {totals.graph_count(), totals.graph_ns()},
           "These graphs were traced whole, so their kernels are not known.");
  return sheet;
}

Sheet BricksSheet(const v1::View& view) {
  const Report& report = view.report();
  Sheet sheet{.columns = {{"BRICK"},
                          {"CATEGORY", Unit::kText, 2},
                          {"CALLS", Unit::kCount},
                          {"HOST", Unit::kNs, 1},
                          {"SELF GPU", Unit::kNs, 4},
                          {"PER CALL", Unit::kNs, 1},
                          {"GPU TIME", Unit::kNs},
                          {"SHARE", Unit::kPercent}},
              .sort_column = 6,
              .bar_column = 7};
  std::vector<const Report::Brick*> bricks(report.bricks().pointer_begin(),
                                           report.bricks().pointer_end());
  std::ranges::stable_sort(bricks, {}, &Report::Brick::path_size);
  absl::flat_hash_map<std::string, size_t> places;
  Tally placed;
  for (const Report::Brick* brick : bricks) {
    if (brick->path().empty()) continue;
    const std::string& name = *brick->path().rbegin();
    const std::string outer = absl::StrJoin(brick->path().begin(), brick->path().end() - 1, "\n");
    const std::string key = brick->path_size() > 1 ? absl::StrCat(outer, "\n", name) : name;
    const auto parent = brick->path_size() > 1 ? places.find(outer) : places.end();
    const size_t place =
        sheet.Add({key,
                   {PlaceCell(name),
                    {brick->category(), Tone::kAccent},
                    brick->count(),
                    brick->host_ns(),
                    brick->self_exclusive_ns(),
                    Mean(brick->exclusive_ns(), brick->count()),
                    brick->exclusive_ns(),
                    ShareOf(report, brick->exclusive_ns())},
                   [&report, brick](Pane& pane) { Describe(report, *brick, pane); },
                   parent == places.end() ? std::nullopt : std::optional(parent->second)});
    places[key] = place;
    placed += {1, brick->self_exclusive_ns()};
    for (const Report::BrickKernel& own : brick->kernels()) {
      if (own.index() >= static_cast<uint32_t>(report.kernels_size())) continue;
      const Report::Kernel& kernel = report.kernels(static_cast<int>(own.index()));
      sheet.Add({.key = absl::StrCat(key, "\n\n", KeyOf(kernel)),
                 .cells = {{own.short_name(), Tone::kCompute},
                           {},
                           own.count(),
                           {},
                           own.exclusive_ns(),
                           Mean(own.exclusive_ns(), own.count()),
                           own.exclusive_ns(),
                           ShareOf(report, own.exclusive_ns())},
                 .describe = [&](Pane& pane) { Describe(report, kernel, pane); },
                 .parent = place,
                 .kernel = kernel.name()});
    }
  }
  if (const int64_t outside_ns = SummedGpuNs(report) - placed.gpu_ns; outside_ns > 0) {
    sheet.Add({"\n",
               {{"(in no brick)", Tone::kFaint},
                {},
                {},
                {},
                {},
                {},
                outside_ns,
                ShareOf(report, outside_ns)},
               [](Pane& pane) { pane.Text("This work was launched outside every NVTX range."); }});
    if (bricks.empty())
      sheet.note = "Wrap the parts of the program in NVTX ranges to see what each costs.";
  }
  return sheet;
}

Sheet CategoriesSheet(const v1::View& view) {
  const Report& report = view.report();
  Sheet sheet{.columns = {{"CATEGORY"},
                          {"CALLS", Unit::kCount},
                          {"MEAN", Unit::kNs, 1},
                          {"GPU TIME", Unit::kNs},
                          {"SHARE", Unit::kPercent}},
              .sort_column = 3,
              .bar_column = 4};
  for (const bool is_kind : {false, true}) {
    const auto& shares = is_kind ? report.kinds() : report.categories();
    if (shares.empty()) continue;
    const char* title = is_kind ? "Kind of kernel" : "Part of the model";
    const char* text = is_kind
                           ? "What each kernel computes, by its name."
                           : "The innermost brick that names a part decides, else the kind does.";
    const size_t group = sheet.Add({.key = title,
                                    .cells = {title},
                                    .describe = [text](Pane& pane) { pane.Text(text); },
                                    .is_group = true});
    for (const Report::Share& share : shares) {
      sheet.Add({title + share.name(),
                 {share.name(), share.count(), Mean(share.exclusive_ns(), share.count()),
                  share.exclusive_ns(), share.percent()},
                 [&report, &share, is_kind](Pane& pane) { Describe(report, share, is_kind, pane); },
                 group});
    }
  }
  return sheet;
}

}  // namespace brick::cli::top

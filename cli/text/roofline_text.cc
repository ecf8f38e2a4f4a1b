#include "cli/text/roofline_text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "cli/text/format.h"
#include "cli/text/roofline_plot.h"
#include "cli/text/table.h"
#include "collector/analysis/names/category.h"
#include "collector/analysis/names/vocabulary.h"

namespace brick::cli {
namespace {

using Report = v1::Report;
using Row = Report::Intensity;
using Rows = std::vector<const Row*>;

constexpr size_t kRowsInTheReport = 5;
constexpr const char* kUnknown = "?";

std::string IfKnown(bool is_known, const std::string& text) { return is_known ? text : kUnknown; }
std::string Whole(bool is_known, double percent) {
  return is_known ? absl::StrFormat("%.0f%%", percent) : "-";
}

std::string Basis(const Row& row) {
  return row.basis() + (row.data_dependent() ? "*" : "") + (row.sampled() ? "~" : "");
}

// A mean for one call, which may be a bound.
std::string Figure(const Row& row, const char* key, bool is_known, const std::string& text) {
  return IfKnown(is_known, (std::ranges::count(row.at_least(), key) > 0  ? ">"
                            : std::ranges::count(row.at_most(), key) > 0 ? "<"
                                                                         : "") +
                               text);
}

// The first `top`, with a row for the rest of their time.
std::string RatesTable(const char* title, const Rows& rows, size_t top, bool with_letters,
                       const Style& style) {
  if (rows.empty()) return "";
  Table table(title, {{"basis", Table::kLeft},
                      {"GPU time"},
                      {"FLOP/s"},
                      {"GB/s"},
                      {"FLOP/B"},
                      {"bound", Table::kLeft},
                      {"of roof"},
                      {"saves"}});
  Tally rest;
  for (size_t i = 0; i < rows.size(); ++i) {
    const Row& row = *rows[i];
    if (i >= top) {
      rest += {1, row.gpu_ns()};
      continue;
    }
    table.AddRow({(with_letters ? PlotLetter(i) + " " : "") + row.short_name(), Basis(row),
                  FormatDuration(row.gpu_ns()),
                  IfKnown(row.has_flops_per_s(), FormatScaled(row.flops_per_s())),
                  IfKnown(row.has_bytes_per_s(), FormatFigure(row.bytes_per_s() / 1e9)),
                  IfKnown(row.has_macro_intensity(), FormatFigure(row.macro_intensity())),
                  row.has_bound() ? row.bound() : "-",
                  Whole(row.has_roof_percent(), row.roof_percent()),
                  row.has_saves_at_most_ns() ? FormatDuration(row.saves_at_most_ns()) : "-"});
  }
  if (rest.count > 0)
    table.AddRow({Counted(rest.count, "other", "others"), "",
                  with_letters ? FormatDuration(rest.gpu_ns) : ""});
  return table.Render(style);
}

std::string LevelsTable(const char* title, const Rows& rows, size_t top, bool with_letters,
                        const Style& style) {
  if (rows.empty()) return "";
  Table table(title, {{"calls"},
                      {"FLOPs"},
                      {"bytes"},
                      {"macro"},
                      {"midi"},
                      {"micro"},
                      {"occup."},
                      {"tile"},
                      {"wave"}});
  for (size_t i = 0; i < std::min(top, rows.size()); ++i) {
    const Row& row = *rows[i];
    table.AddRow(
        {(with_letters ? PlotLetter(i) + " " : "") + row.short_name(), FormatCount(row.count()),
         Figure(row, "flops", row.has_flops(), FormatScaled(row.flops())),
         Figure(row, "macro_bytes", row.has_macro_bytes(), FormatScaled(row.macro_bytes())),
         IfKnown(row.has_macro_intensity(), FormatFigure(row.macro_intensity())),
         IfKnown(row.has_midi_intensity(), FormatFigure(row.midi_intensity())),
         IfKnown(row.has_micro_intensity(), FormatFigure(row.micro_intensity())),
         Whole(row.has_occupancy_percent(), row.occupancy_percent()),
         Whole(row.has_tile_efficiency_percent(), row.tile_efficiency_percent()),
         Whole(row.has_wave_efficiency_percent(), row.wave_efficiency_percent())});
  }
  return table.Render(style);
}

// Why figures are unknown or bounds, with the kernels that share each reason.
std::string Notes(const Rows& rows, size_t top, const Style& style) {
  std::map<std::string, std::vector<std::string>> letters;
  bool has_cached = false;
  for (size_t i = 0; i < std::min(top, rows.size()); ++i) {
    if (rows[i]->has_reason()) letters[rows[i]->reason()].push_back(PlotLetter(i));
    has_cached = has_cached || rows[i]->bound() == Limit::kCache;
  }
  std::string text;
  for (const auto& [reason, names] : letters)
    text += style.Aside("  ", absl::StrCat(names.size() == 1 ? "Kernel " : "Kernels ",
                                           absl::StrJoin(names, " "), ": ", reason, "."));
  if (has_cached)
    text += style.Aside("  ", "cache: above the memory roof, so its data was served from cache.");
  return text;
}

// The columns of a RatesTable, and the marks that its rows have.
std::string RatesLegend(const Rows& rows, const Style& style) {
  std::string text = style.Aside(
      "  ",
      "basis: where the FLOPs and bytes come from (the kernel's ptx, its operator's shapes, or "
      "declared by the program). saves: the time gained at its roof, if no launch takes under 2 "
      "us.");
  if (std::ranges::any_of(rows, &Row::data_dependent))
    text += style.Aside("  ", "*: its FLOPs or bytes depend on the data.");
  if (std::ranges::any_of(rows, &Row::sampled))
    text += style.Aside("  ",
                        "~: an estimate, from PTX for another GPU or from a sample of its launches "
                        "or blocks. BRICK_ARGS=all records every launch's arguments.");
  return text;
}

std::string LevelsLegend(const Style& style) {
  return style.Aside(
      "  ",
      "macro counts each global byte once a launch, midi once a block, and micro at every load and "
      "store, shared memory too. occup.: theoretical occupancy. tile, wave: how full a GEMM's "
      "tiles and waves of blocks are.");
}

// Of the nested bricks that hold the same work, the one with the shortest name.
Rows DistinctBricks(const Report& report) {
  Rows rows;
  for (const Row& row : report.roofline().bricks()) {
    const bool repeats = !rows.empty() && rows.back()->gpu_ns() == row.gpu_ns();
    if (!repeats) rows.push_back(&row);
    if (repeats && row.name().size() < rows.back()->name().size()) rows.back() = &row;
  }
  return rows;
}

std::string RoofsText(const Report& report, const Style& style) {
  std::string text;
  for (const Report::Roofline::Roof& roof : report.roofline().roofs()) {
    std::string line = absl::StrCat(roof.has_device() ? roof.device() + " | " : "",
                                    FormatFigure(roof.bytes_per_s() / 1e9), " GB/s");
    for (const Report::Roofline::Peak& peak : roof.peaks())
      absl::StrAppend(&line, " | ", peak.name(), " ", FormatScaled(peak.flops_per_s()), "FLOP/s");
    text += style.Paragraph("ROOF     ", line);
  }
  return text;
}

std::string TilesText(const Report& report, const Style& style) {
  Table table("TILES (FLOP/B at each level)", {{"launches"},
                                               {"mean us"},
                                               {"GFLOP/s"},
                                               {"FLOP/B"},
                                               {"bytes a call"},
                                               {"basis", Table::kLeft}});
  for (const Report::Roofline::Tile& tile : report.roofline().tiles()) {
    table.AddRow(
        {tile.level(), FormatCount(tile.samples()),
         IfKnown(tile.has_mean_ns(), FormatFigure(static_cast<double>(tile.mean_ns()) / 1e3)),
         IfKnown(tile.has_flops_per_s(), FormatFigure(tile.flops_per_s() / 1e9)),
         IfKnown(tile.has_intensity(), FormatFigure(tile.intensity())),
         IfKnown(tile.has_mean_bytes(), FormatScaled(tile.mean_bytes()) + "B"), tile.basis()});
  }
  return table.Render(style);
}

std::string Hints(const Report& report, const Style& style) {
  std::string text;
  for (const std::string& hint : report.roofline().hints())
    text += style.Paragraph("NOTE     ", hint);
  return text;
}

}  // namespace

std::string RooflineText(const Report& report, const Style& style) {
  if (report.intensity().empty()) {
    const bool has_tiles = std::ranges::any_of(report.roofline().tiles(),
                                               [](const auto& tile) { return tile.samples() > 0; });
    return "The run has no kernels to place on a roofline.\n" +
           (has_tiles
                ? "\n" + TilesText(report, style) + style.Aside("  ", "Their times are the host's.")
                : "");
  }
  const Rows kernels(report.intensity().pointer_begin(), report.intensity().pointer_end());
  const size_t top = style.RowsShown(kernels.size());
  const Rows bricks = DistinctBricks(report);
  const size_t top_bricks = style.RowsShown(bricks.size());
  std::vector<std::string> parts = {
      RoofsText(report, style) + style.Verbatim(RooflinePlot(report, top, style.width)),
      RatesTable("KERNELS", kernels, top, true, style) + RatesLegend(kernels, style),
      LevelsTable("PER CALL, AND FLOP/B BY LEVEL", kernels, top, true, style) +
          LevelsLegend(style) + Notes(kernels, top, style),
      RatesTable("BRICKS (named ranges)", bricks, top_bricks, false, style),
      LevelsTable("PER CALL, AND FLOP/B BY LEVEL", bricks, top_bricks, false, style),
      CollectivesText(report, style),
      Hints(report, style),
      TilesText(report, style) +
          style.Paragraph(
              "KNOWN    ",
              "FLOPs or bytes are known for " + FormatPercent(report.roofline().known_percent()) +
                  " of GPU time. They are calculated, and not read from hardware counters.")};
  std::erase(parts, "");
  return absl::StrJoin(parts, style.markdown ? "" : "\n");
}

std::string IntensityText(const Report& report, const Style& style) {
  Rows known;
  for (const Row& row : report.intensity()) {
    if (row.has_flops_per_s()) known.push_back(&row);
  }
  if (known.empty()) return Hints(report, style);
  known.resize(
      std::min(known.size(), style.top_is_exact || style.in_full ? style.top : kRowsInTheReport));
  return RatesTable("INTENSITY (calculated)", known, known.size(), false, style) +
         RatesLegend(known, style) +
         style.Aside("  ", "FLOPs or bytes are known for " +
                               FormatPercent(report.roofline().known_percent()) +
                               " of GPU time. `brickctl roofline` has the rest.") +
         Hints(report, style);
}

std::string CollectivesText(const Report& report, const Style& style) {
  if (report.collectives().empty()) return "";
  Table table("COLLECTIVES",
              {{"ranks"}, {"calls"}, {"bytes"}, {"GPU time"}, {"alg. GB/s"}, {"bus GB/s"}});
  for (const Report::Collective& row : report.collectives()) {
    table.AddRow(
        {row.name(), IfKnown(row.has_ranks(), absl::StrCat(row.ranks())), FormatCount(row.count()),
         IfKnown(row.has_bytes(), FormatScaled(row.bytes()) + "B"), FormatDuration(row.gpu_ns()),
         IfKnown(row.has_algorithm_gb_per_s(), FormatFigure(row.algorithm_gb_per_s())),
         IfKnown(row.has_bus_gb_per_s(), FormatFigure(row.bus_gb_per_s()))});
  }
  return table.Render(style);
}

}  // namespace brick::cli

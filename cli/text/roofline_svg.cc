#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <cmath>

#include "cli/text/format.h"
#include "cli/text/roofline_chart.h"
#include "cli/text/roofline_plot.h"
#include "collector/analysis/names/category.h"
#include "collector/analysis/names/vocabulary.h"

namespace brick::cli {
namespace {

// In pixels.
constexpr double kWidth = 900;
constexpr double kLeft = 70;
constexpr double kRight = kWidth - 20;
constexpr double kTop = 50;
constexpr double kBottom = 470;
constexpr double kLegendTop = kBottom + 70;
constexpr double kLine = 20;
constexpr size_t kNameColumns = 58;

constexpr absl::string_view kStyle = R"(<style>
svg { --paper: #fff; --ink: #1f2328; --faint: #59636e; --grid: #e3e7eb; --dot: #0969da; font: 13px sans-serif }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #e6edf3; --faint: #9198a1; --grid: #262c36; --dot: #2f7de1 }
}
rect { fill: #fff; fill: var(--paper) }
text { fill: #1f2328; fill: var(--ink) }
.faint { fill: var(--faint) } .title { font-size: 16px; font-weight: bold } .letter { fill: #fff; font-weight: bold }
.grid { stroke: #e3e7eb; stroke: var(--grid) } .roof { stroke: #1f2328; stroke: var(--ink); stroke-width: 2 }
circle { fill: #0969da; fill: var(--dot); fill-opacity: 0.8; stroke: var(--paper) }
</style>
)";

std::string Escaped(absl::string_view text) {
  return absl::StrReplaceAll(
      Printable(text),
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\uffff", "?"}, {"\ufffe", "?"}});
}

std::string Text(double x, double y, const char* anchor, const char* style,
                 absl::string_view text) {
  return absl::StrFormat("<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\" class=\"%s\">%s</text>\n",
                         x, y, anchor, style, Escaped(text));
}

std::string Line(double x1, double y1, double x2, double y2, const char* style) {
  return absl::StrFormat("<line x1=\"%.1f\" y1=\"%.1f\" x2=\"%.1f\" y2=\"%.1f\" class=\"%s\"/>\n",
                         x1, y1, x2, y2, style);
}

std::string Figures(const v1::Report::Intensity& row) {
  return absl::StrCat(FormatDuration(row.gpu_ns()), " · ", FormatScaled(row.flops_per_s()),
                      "FLOP/s · ", FormatFigure(row.macro_intensity()), " FLOP/B",
                      row.has_roof_percent()
                          ? absl::StrFormat(" · %.0f%% of the roof", row.roof_percent())
                      : row.bound() == Limit::kCache ? " · from cache"
                                                     : "");
}

}  // namespace

std::string RooflineSvg(const v1::Report& report, size_t top) {
  const RooflineChart chart(report, top);
  const auto across = [&](double x) {
    return kLeft + (x - chart.left) / (chart.right - chart.left) * (kRight - kLeft);
  };
  const auto up = [&](double y) {
    return kBottom - (y - chart.bottom) / (chart.top_edge - chart.bottom) * (kBottom - kTop);
  };
  const double height = kLegendTop + kLine * static_cast<double>(chart.points.size());
  std::string svg = absl::StrFormat(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%.0f\" height=\"%.0f\" viewBox=\"0 0 %.0f "
      "%.0f\">\n%s<rect width=\"100%%\" height=\"100%%\"/>\n",
      kWidth, height, kWidth, height, kStyle);
  const auto& roofs = report.roofline().roofs();
  svg +=
      Text(kLeft, 26, "start", "title",
           chart.points.empty() ? "No kernel has known FLOPs and bytes"
           : roofs.empty()
               ? "Roofline: the device's peaks are not known"
               : absl::StrCat("Roofline: ", roofs[0].has_device() ? roofs[0].device() + ", " : "",
                              FormatFigure(roofs[0].bytes_per_s() / 1e9), " GB/s"));

  for (int power = chart.left; power <= chart.right; ++power) {
    svg += Line(across(power), kTop, across(power), kBottom, "grid") +
           Text(across(power), kBottom + kLine, "middle", "faint", PowerOfTen(power));
  }
  for (int power = chart.bottom; power <= chart.top_edge; ++power) {
    svg += Line(kLeft, up(power), kRight, up(power), "grid") +
           Text(kLeft - 8, up(power) + 4, "end", "faint", PowerOfTen(power));
  }
  svg += Text((kLeft + kRight) / 2, kBottom + 2 * kLine, "middle", "",
              "FLOP/B of global memory, calculated and not measured");
  svg += absl::StrFormat(
      "<text transform=\"translate(18 %.0f) rotate(-90)\" text-anchor=\"middle\">FLOP/s</text>\n",
      (kTop + kBottom) / 2);

  if (!chart.peaks.empty()) {
    const double start = std::max<double>(chart.left, chart.RidgeAt(chart.bottom));
    svg += Line(across(start), up(start + chart.bandwidth), across(chart.RidgeAt(chart.peaks[0].y)),
                up(chart.peaks[0].y), "roof");
  }
  double free_y = 0;
  for (const RooflineChart::Peak& peak : chart.peaks) {
    free_y = std::max(free_y + 14, up(peak.y) - 6);
    svg += Line(across(chart.RidgeAt(peak.y)), up(peak.y), kRight, up(peak.y), "roof") +
           Text(kRight, free_y, "end", "",
                absl::StrCat(peak.name, " ", FormatScaled(std::pow(10, peak.y)), "FLOP/s"));
  }
  double legend_y = kLegendTop;
  for (const RooflineChart::Point& point : chart.points) {
    const v1::Report::Intensity& row = report.intensity(static_cast<int>(point.position));
    const double radius = 8 + std::sqrt(Percent(row.gpu_ns(), report.totals().kernel_ns()));
    absl::StrAppendFormat(
        &svg, "<g><title>%s\n%s</title><circle cx=\"%.1f\" cy=\"%.1f\" r=\"%.1f\"/>%s</g>\n",
        Escaped(row.short_name()), Figures(row), across(point.x), up(point.y), radius,
        Text(across(point.x), up(point.y) + 4, "middle", "letter", PlotLetter(point.position)));
    svg += Text(kLeft - 8, legend_y, "end", "faint", PlotLetter(point.position)) +
           Text(kLeft, legend_y, "start", "", Truncate(row.short_name(), kNameColumns)) +
           Text(kRight, legend_y, "end", "faint", Figures(row));
    legend_y += kLine;
  }
  return svg + "</svg>\n";
}

}  // namespace brick::cli

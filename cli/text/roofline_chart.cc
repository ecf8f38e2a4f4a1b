#include "cli/text/roofline_chart.h"

#include <algorithm>
#include <cmath>

namespace brick::cli {

RooflineChart::RooflineChart(const v1::Report& report, size_t top) {
  std::vector<double> xs;
  std::vector<double> ys;
  for (size_t i = 0; i < std::min(top, static_cast<size_t>(report.intensity_size())); ++i) {
    const v1::Report::Intensity& row = report.intensity(static_cast<int>(i));
    if (row.macro_intensity() <= 0 || row.flops_per_s() <= 0) continue;
    points.push_back({i, xs.emplace_back(std::log10(row.macro_intensity())),
                      ys.emplace_back(std::log10(row.flops_per_s()))});
  }
  if (!report.roofline().roofs().empty()) {
    const v1::Report::Roofline::Roof& roof = report.roofline().roofs(0);
    bandwidth = std::log10(roof.bytes_per_s());
    for (const v1::Report::Roofline::Peak& peak : roof.peaks()) {
      peaks.push_back({peak.name(), ys.emplace_back(std::log10(peak.flops_per_s()))});
      // With room for its name.
      xs.insert(xs.end(), {RidgeAt(ys.back()) - 0.5, RidgeAt(ys.back()) + 0.7});
    }
    std::ranges::stable_sort(peaks, std::greater(), &Peak::y);
  }
  if (xs.empty()) return;
  constexpr double kMargin = 0.05;
  left = static_cast<int>(std::floor(std::ranges::min(xs) - kMargin));
  right = static_cast<int>(std::ceil(std::ranges::max(xs) + kMargin));
  bottom = static_cast<int>(std::floor(std::ranges::min(ys) - kMargin));
  top_edge = static_cast<int>(std::ceil(std::ranges::max(ys)));
}

}  // namespace brick::cli

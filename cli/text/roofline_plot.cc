#include "cli/text/roofline_plot.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>

#include "cli/text/format.h"
#include "cli/text/roofline_chart.h"

namespace brick::cli {
namespace {

constexpr size_t kMarginColumns = 10;
constexpr int kMostRows = 18;
constexpr size_t kLetters = 26;

}  // namespace

std::string PlotLetter(size_t position) {
  return std::string(1, position < kLetters ? static_cast<char>('a' + position) : '+');
}

std::string RooflinePlot(const v1::Report& report, size_t top, size_t columns) {
  const RooflineChart chart(report, top);
  if (chart.points.empty()) return "";
  const size_t width = columns - kMarginColumns;
  const int decades = chart.top_edge - chart.bottom;
  const int rows_per_decade = std::clamp(kMostRows / decades, 1, 5);
  std::vector<std::string> rows(static_cast<size_t>(decades * rows_per_decade + 1),
                                std::string(width, ' '));
  const double columns_per_decade = static_cast<double>(width - 1) / (chart.right - chart.left);
  const auto column_at = [&](double x) {
    return std::min(width - 1, static_cast<size_t>(std::lround(std::max(0.0, x - chart.left) *
                                                               columns_per_decade)));
  };
  const auto row_at = [&](double y) -> std::string& {
    return rows[static_cast<size_t>(std::lround((chart.top_edge - y) * rows_per_decade))];
  };

  for (size_t column = 0; column < width && !chart.peaks.empty(); ++column) {
    const double y =
        chart.left + static_cast<double>(column) / columns_per_decade + chart.bandwidth;
    if (y >= chart.bottom && y < chart.peaks[0].y) row_at(y)[column] = '.';
  }
  for (auto peak = chart.peaks.rbegin(); peak != chart.peaks.rend(); ++peak) {
    std::string& row = row_at(peak->y);
    std::fill(row.begin() + static_cast<ptrdiff_t>(column_at(chart.RidgeAt(peak->y))), row.end(),
              '-');
    row.replace(width - peak->name.size() - 1, std::string::npos,
                " " + absl::AsciiStrToUpper(peak->name));
  }
  // One that would hide another moves to its right.
  for (const RooflineChart::Point& point : chart.points) {
    std::string& row = row_at(point.y);
    size_t column = column_at(point.x);
    while (column + 1 < width && absl::ascii_islower(static_cast<unsigned char>(row[column])))
      ++column;
    row[column] = PlotLetter(point.position)[0];
  }

  std::string text = "  FLOP/s\n";
  for (int i = 0; i < std::ssize(rows); ++i) {
    const int power = chart.top_edge - i / rows_per_decade;
    const std::string label = i % rows_per_decade == 0 ? PowerOfTen(power) : "";
    absl::StrAppendFormat(&text, "%8s |%s\n", label,
                          absl::StripTrailingAsciiWhitespace(rows[static_cast<size_t>(i)]));
  }
  std::string axis(width, '-');
  std::string labels(width, ' ');
  for (int power = chart.left; power < chart.right; ++power) {
    axis[column_at(power)] = '+';
    labels.replace(column_at(power), PowerOfTen(power).size(), PowerOfTen(power));
  }
  const std::string unit = " FLOP/B";
  const std::string margin(kMarginColumns, ' ');
  return absl::StrCat(text, margin, axis, "\n", margin, labels.substr(0, width - unit.size()), unit,
                      "\n");
}

}  // namespace brick::cli

// What both drawings of the roofline show.
#pragma once

#include <vector>

#include "report.pb.h"

namespace brick::cli {

// Coordinates are powers of ten: FLOP/B across, and FLOP/s up.
struct RooflineChart {
  struct Point {
    size_t position;  // In the report's `intensity`.
    double x;
    double y;
  };
  struct Peak {
    std::string name;
    double y;
  };

  RooflineChart(const v1::Report& report, size_t top);
  // Where the memory roof meets a height.
  double RidgeAt(double y) const { return y - bandwidth; }

  std::vector<Point> points;
  // Those of the first device, highest first. Empty if it has no roof.
  std::vector<Peak> peaks;
  double bandwidth = 0;
  int left = 0;
  int right = 1;
  int bottom = 0;
  int top_edge = 1;
};

}  // namespace brick::cli

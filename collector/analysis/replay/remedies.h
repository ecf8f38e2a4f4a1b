// The changes that can be made to a graph: a user's factors, and the fix of each finding.
#pragma once

#include <absl/strings/string_view.h>

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "collector/analysis/replay/graph.h"

namespace brick::replay {

// What a fix will achieve is not known exactly, so each has three estimates.
enum class Estimate : uint8_t { kWorst, kLikely, kBest };

class Edit;

struct Remedy {
  // Where the fault lies, which decides how far a rank must stand out to be named for it.
  enum class Fault : uint8_t { kNone, kOnHost, kOnGpu, kLateness };

  // Both are null for an unknown name.
  static const Remedy* OfFinding(absl::string_view id);
  static const Remedy* OfScale(absl::string_view target);
  static std::span<const Remedy> ForFindings();
  static std::span<const Remedy> ForScales();
  // For copies that already overlap other work, whatever their finding's id.
  static const Remedy& FewerBytes();

  // Whether the fix scales the kernels that its finding lists, by factors that need their PTX.
  bool NeedsPtx() const;

  const char* name;
  void (*apply)(Edit& edit);
  Fault fault;
  const char* text;  // What it takes the changed program to do.
};

struct Change {
  bool operator==(const Change&) const = default;

  const Remedy* remedy = nullptr;
  // What a scale is about, and its factor.
  std::string text = {};
  double factor = 1;
  std::map<std::string, double> kernel_factors = {};  // By recorded name.
  std::vector<size_t> processes = {};                 // If it is empty, all are changed.
};

// Returns whether the change found anything to change. The graph must be sorted again.
bool Apply(const Change& change, Estimate estimate, Graph& graph);

struct Culprits {
  std::vector<size_t> processes;
  int64_t excess_ns = 0;  // In a step: the most that one of them has beyond the better processes.
  bool are_waited_for = false;  // By the others, at their collectives.
};
// The processes in which a fix finds far more to remove than in the better ones. None if all are
// alike.
Culprits FindCulprits(const Change& fix, const Graph& graph, int64_t step_ns);

}  // namespace brick::replay

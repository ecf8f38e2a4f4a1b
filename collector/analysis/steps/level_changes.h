// Finds where a series of lengths jumps to another level and stays there.
//
// The series is split again and again where its halves differ most. A split counts if the stretches
// on its two sides hardly overlap, and most of their difference arises right there. So neither
// outliers nor a slow drift, such as that of a growing context, make a change.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <vector>

namespace brick {

// Positions in the series.
struct LevelChange {
  size_t first = 0;  // At the new level.
  size_t usual_before = 0;
  size_t usual_after = 0;
};

std::vector<LevelChange> FindLevelChanges(size_t count,
                                          absl::FunctionRef<int64_t(size_t)> length_of);

// The place that has the most lengths on their own sides. It is `count` if all are old.
size_t FirstAtNewLevel(size_t count, absl::FunctionRef<int64_t(size_t)> length_of, int64_t old_ns,
                       int64_t new_ns);

}  // namespace brick

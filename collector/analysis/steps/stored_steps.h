// A run's steps as bytes, which its collector stores beside the summary.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "collector/analysis/steps/steps.h"

namespace brick {

std::string EncodeSteps(const std::vector<Steps>& steps);
// Nothing if the bytes make no sense.
std::optional<std::vector<Steps>> DecodeSteps(const std::string& bytes, size_t processes);
// Nothing if the run has none.
std::optional<std::vector<Steps>> ReadStoredSteps(const RunReader& run);

}  // namespace brick

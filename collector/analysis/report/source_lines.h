// The lines of the program behind a CUDA call, a brick or a finding.
#pragma once

#include <optional>
#include <string>

#include "collector/trace/run_reader.h"
#include "report.pb.h"

namespace brick {

// `query` is a finding's id, a call's name or a brick's, tried in that order. With "brick:" before
// it, it is only a brick's. Nothing if the run has no such thing.
std::optional<v1::Source> FindSourceLines(const RunReader& run, const std::string& query);

}  // namespace brick

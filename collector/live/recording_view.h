#pragma once

#include <absl/status/statusor.h>

#include "collector/trace/run_reader.h"
#include "live.pb.h"

namespace brick {

// What a live view would have shown. Its history spans the whole recording.
absl::StatusOr<v1::View> ViewOfRecording(const RunReader& run, const v1::ViewRequest& request);

}  // namespace brick

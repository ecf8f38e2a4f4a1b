// Tries each part of a capture, as a program in this environment would meet it.
//
// Loading the library, the driver or CUPTI may crash or hang, so that happens in a child process
// (isolated.h). Each function of checks.h turns what was found into a status, a reason and a fix.
// A check is "unknown" if something that it depends on has failed.
#pragma once

#include <absl/time/time.h>

#include <string>

#include "doctor.pb.h"

namespace brick::cli::doctor {

// With a `python`, the library is tried in that interpreter. `timeout` is for each part that may
// hang. Call this before any thread starts.
v1::Diagnosis Diagnose(const std::string& python, absl::Duration timeout);

}  // namespace brick::cli::doctor

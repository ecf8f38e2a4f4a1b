// What bounds the job.
#pragma once

#include <string>

#include <cstdint>

#include "report.pb.h"

namespace brick {

// The devices' budgets, added up.
v1::Report::Device SummedBudget(const v1::Report& report);

int64_t LongestSpanNs(const google::protobuf::RepeatedPtrField<v1::Report::Device>& devices);

// At least 1.
int64_t CountBusyDevices(const v1::Report& report);

// "the run", "step 3" or "steps 1 to 9".
std::string JudgedStretch(const v1::Report& report);

// The report has all its tables, and its quality. Hotspots that it cannot support are removed.
void AddVerdict(v1::Report& report);

}  // namespace brick

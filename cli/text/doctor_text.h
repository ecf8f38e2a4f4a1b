#pragma once

#include <string>

#include "cli/text/style.h"
#include "doctor.pb.h"

namespace brick::cli {

std::string DoctorText(const v1::Diagnosis& diagnosis, const Style& style);

}  // namespace brick::cli

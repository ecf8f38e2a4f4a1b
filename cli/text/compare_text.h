// What `brickctl compare` prints.
#pragma once

#include <string>

#include "cli/text/style.h"
#include "tensor.pb.h"

namespace brick::cli {

std::string ComparisonText(const v1::Comparison& comparison, const std::string& a,
                           const std::string& b, const Style& style);
std::string TensorListText(const v1::TensorList& list, const std::string& file, const Style& style);

}  // namespace brick::cli

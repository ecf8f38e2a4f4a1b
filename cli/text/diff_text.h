// What `brickctl diff` prints.
#pragma once

#include <string>

#include "cli/text/style.h"
#include "diff.pb.h"

namespace brick::cli {

std::string DiffText(const v1::Diff& diff, const Style& style);

}  // namespace brick::cli

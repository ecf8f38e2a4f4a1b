// What `brickctl check` writes.
#pragma once

#include <string>

#include "cli/text/style.h"
#include "diff.pb.h"

namespace brick::cli {

std::string CheckText(const v1::Check& check, const Style& style);
// A test case for each rule. A pending goal is a skipped one.
std::string CheckJunit(const v1::Check& check);

}  // namespace brick::cli

// What stands above the tabs: what is shown and how fresh it is, the devices, the pace, the losses.
#pragma once

#include <string>

#include "cli/top/model.h"

namespace brick::cli::top {

// In at most `height` lines. The first to go are the devices' own lines, then the pace.
Lines Header(const Model& model, int width, int height);

// "in the last 10 s", to end a sentence with.
std::string WindowPhrase(const Model& model);

}  // namespace brick::cli::top

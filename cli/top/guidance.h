// What top says of itself: its keys, and what to do when there is nothing to show.
#pragma once

#include "cli/top/model.h"

namespace brick::cli::top {

Lines Help(const Model& model, int width);

// The last line: a question, a message, the filter as it is typed, or the keys that matter now.
Line Footer(const Model& model, int width);

// For when there is no view, or no process in it.
Lines Welcome(const Model& model, int width);

// For a tab with no rows.
Lines Emptiness(const Model& model, int width);

}  // namespace brick::cli::top

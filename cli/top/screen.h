// Puts the parts of top together, for a terminal or as text.
#pragma once

#include <optional>
#include <string>

#include "cli/top/model.h"

namespace brick::cli::top {

// Exactly `height` lines of `width`. It changes only how far the model is scrolled.
Lines Screen(Model& model, int width, int height);

// The header and the first rows of every tab, or all rows of the only one. The model has a view.
std::string Snapshot(Model& model, std::optional<size_t> only_tab, int width);

}  // namespace brick::cli::top

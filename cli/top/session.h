#pragma once

#include <memory>

#include "cli/top/model.h"
#include "cli/top/source.h"
#include "cli/top/terminal.h"

namespace brick::cli::top {

// Shows the source's views and obeys keys until the user quits. It then ends the process, because
// an analysis in progress cannot be interrupted, and nobody wants to wait for it.
[[noreturn]] void RunSession(Source& source, Model& model, std::unique_ptr<Terminal> terminal);

}  // namespace brick::cli::top

#pragma once

#include "cli/usage/usage.h"

namespace CLI {
class App;
}

namespace brick::cli {

// Of the program or of one command. What is in no group is hidden, and left out.
Usage Describe(const CLI::App& app);

}  // namespace brick::cli

#include "cli/commands/commands.h"

namespace brick::cli {

int Top(const TopOptions& /*options*/) { return kBadInput; }

}  // namespace brick::cli

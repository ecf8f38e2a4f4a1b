// A PyTorch trace.
#include "fuzz.h"

void brick::fuzz::TestOneInput(absl::string_view input) { AnalyzeFile(input); }

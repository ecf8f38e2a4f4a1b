// A run.pb. Its checksums would stop nearly every change, so it is also read with them mended.
#include "fuzz.h"

void brick::fuzz::TestOneInput(absl::string_view input) {
  AnalyzeFile(input);
  if (v1::Run run; run.ParseFromArray(input.data(), static_cast<int>(input.size())))
    AnalyzeChunks({run.chunks().begin(), run.chunks().end()});
}

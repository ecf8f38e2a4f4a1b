// What a flight recorder is to keep of the files that it has not yet summarised.
#pragma once

#include <optional>
#include <vector>

#include "collector/trace/excerpts.h"

namespace brick {

struct Keepsakes {
  // `run` has those files, one or more before them, and the summaries so far. Nothing if none is
  // new. A history that is larger than `most_bytes` loses its details.
  static std::optional<Keepsakes> Of(const RunReader& run, uint64_t most_bytes);

  v1::StoredHistory summary;
  v1::StoredHistory steps;
  std::vector<ExcerptDraft> excerpts;  // The worst first. Their bytes are still to be copied.
};

}  // namespace brick

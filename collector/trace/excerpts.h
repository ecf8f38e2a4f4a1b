// Copies the events of a few short times out of a flight recorder's files, each into a run of its
// own.
#pragma once

#include <string>
#include <vector>

#include "collector/trace/run_files.h"

namespace brick {

struct ExcerptDraft {
  v1::Excerpt description;
  v1::StoredHistory marks;
  int64_t excess_ns = 0;   // What its step lost.
  std::string bytes = {};  // The file.
};

// `index` is of `files`, which are in order. The drafts are filled in their order, for as long as
// they have no more than `most_bytes` together. The others stay empty.
void CopyExcerpts(const RunIndex& index, const std::vector<RunPart>& files, uint64_t most_bytes,
                  std::vector<ExcerptDraft>& drafts);

}  // namespace brick

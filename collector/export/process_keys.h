// Names for processes that are the same in every file and export that has them.
#pragma once

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <string>
#include <vector>

#include "collector/trace/model/events.h"
#include "collector/trace/run_index.h"

namespace brick {

// `first_ns` stands for its start, if that is unknown.
inline std::string ProcessKey(const v1::Process& process, int64_t first_ns = 0) {
  return absl::StrCat(process.host(), ":", process.pid(), ":",
                      process.has_rank() ? absl::StrCat(process.rank()) : "", ":",
                      process.start_ns() != 0 ? process.start_ns() : first_ns);
}

inline std::vector<std::string> ProcessKeys(const RunIndex& index) {
  std::vector<int64_t> first_ns(index.streams.size(), INT64_MAX);
  for (const IndexedBatch& batch : index.batches) {
    const size_t stream = index.dictionaries[batch.dictionary].stream;
    if (batch.last_ns != 0)
      first_ns[stream] =
          std::min(first_ns[stream],
                   WrappingAdd(batch.first_ns, index.streams[stream].process.time_base_ns()));
  }
  std::vector<std::string> keys;
  keys.reserve(first_ns.size());
  for (size_t i = 0; i < first_ns.size(); ++i)
    keys.push_back(ProcessKey(index.streams[i].process, first_ns[i]));
  return keys;
}

}  // namespace brick

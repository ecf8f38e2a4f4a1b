// A closed run may end in a summary of itself, and another end mark that says where that is.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "collector/base/file.h"
#include "collector/trace/run_index.h"

namespace brick {

// In the order in which they are stored.
enum class StoredPart { kSummary, kSteps, kProfile };

// A chunk with only the steps.
std::string FrameSteps(const std::string& steps);
// The bytes to append at `offset`, which is the end of the file that `index` is of. `steps_offset`
// is 0 and `profile` is empty if there are none.
std::string FrameSummary(const RunIndex& index, const std::string& summary,
                         const std::string& profile, uint64_t steps_offset, uint64_t offset);

// The index that is stored with the file's summary, with `summary` set. Nothing unless the summary
// is intact, is this analysis's, and is where it was written, at the end of the file.
std::optional<RunIndex> ReadStoredIndex(const File& file);

// Tells readers that this part and the later ones will follow the run's end, and no earlier one.
// Closing the file takes that back.
void PromiseFrom(StoredPart part, const File& file);
// Tells readers how much CPU time has gone into what is promised.
void ShowEffort(std::chrono::milliseconds cpu_time, const File& file);
// If the run is closed, waits for a part that is promised, for as long as its writer is getting a
// fair share of a core. Otherwise the reader is quicker by itself.
void AwaitPart(StoredPart part, const File& file);

// These two take a flight recorder's file of code. The first tells readers whether it is
// summarising events that it has already deleted. The second waits a little for that.
void PromiseHistory(bool is_promised, const File& file);
void AwaitHistory(const File& file);

}  // namespace brick

// Compares the ranks of a job with each other, from its summary and its processes' progress.
//
//   each rank's load --peers.h--> groups that do the same work --stragglers.h--> slower ranks
//   each rank's collectives --slow_links.h--> slower communicators --> the ranks that they share
//   each rank's count of calls on each communicator --hang.cc--> who waits for whom
//
// Ranks that meet in collectives all have one step time, so that names nobody. What differs is how
// each spends its step: the one that the others wait for spends the least of it in collectives.
#pragma once

#include <absl/types/span.h>

#include <string>

#include "collector/analysis/summary/rows/summarised_run.h"
#include "report.pb.h"

namespace brick {

// What may be concluded from a run whose records have holes.
enum class RankTrust { kKernelTimesOnly, kAll };

// Adds the peer groups and the stragglers. The report has its processes.
void CompareRanks(const SummarisedRun& run, RankTrust trust, v1::Report& report);

// "Rank 7 on node3 has slower kernels: ..."
std::string DescribeStraggler(const v1::Report::Straggler& row);

// The report has its steps.
void AddHang(const SummarisedRun& run, v1::Report& report);
// What waits for what, in a sentence or two.
std::string DescribeHang(const v1::Report::Hang& hang);

// "rank 2", or "ranks 8 to 15, 20 and 4 more". They are in order.
std::string ListRanks(absl::Span<const int32_t> ranks, size_t most_items = 4);
std::string Capitalised(std::string text);

// As a straggler's row names the work that has most of its extra time.
std::string NameOfWork(const NameTables& names, std::optional<uint32_t> kernel, Category kind,
                       const v1::Shape& shape);

}  // namespace brick

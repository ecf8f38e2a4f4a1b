// Turns a summary into the tables of a report. Each function needs the rows of those above it.
//
// This is where ids become names, sums become shares and rows are sorted. It happens once, after
// all merging: a table is never added to another. Nothing here reads an event.
#pragma once

#include <algorithm>
#include <compare>
#include <functional>
#include <string>
#include <vector>

#include "collector/analysis/roofline/ptx_work.h"
#include "collector/analysis/summary/rows/summarised_run.h"
#include "collector/analysis/summary/step_figures.h"
#include "report.pb.h"

namespace brick {

// The totals, devices, kernels, kinds, categories and phases. Returns each kernel's place.
std::vector<uint32_t> AddTotalRows(const SummarisedRun& run, v1::Report& report);
void AddBrickRows(const SummarisedRun& run, const std::vector<uint32_t>& kernel_places,
                  v1::Report& report);
// By stream, call, kind of copy and sync.
void AddBreakdownRows(const SummarisedRun& run, v1::Report& report);
void AddRooflineRows(const SummarisedRun& run, const StatedPeaks& peaks, PtxSource ptx,
                     v1::Report& report);
void AddAnnotationRows(const SummarisedRun& run, v1::Report& report);
void AddTensorMemoryRows(const SummarisedRun& run, v1::Report& report);
void AddFailureRows(const SummarisedRun& run, v1::Report& report);
void AddProcessRows(const SummarisedRun& run, const StepFigures& steps, v1::Report& report);
void AddStepRow(const StepFigures& steps, v1::Report& report);
void AddIdleRows(const SummarisedRun& run, const StepFigures& steps, v1::Report& report);

// The few lines at which one process's host was for longest, while its GPUs were idle.
std::vector<v1::Site> HostSitesOf(const SummarisedRun& run, size_t process);

// Largest first. Ties go by content, so that the order does not depend on how summaries were
// merged.
template <typename Row, typename Size, typename Tie>
void SortRows(google::protobuf::RepeatedPtrField<Row>& rows, Size size, Tie tie) {
  std::stable_sort(rows.pointer_begin(), rows.pointer_end(), [&](const Row* a, const Row* b) {
    const auto left = std::invoke(size, *a);
    const auto right = std::invoke(size, *b);
    return left != right ? left > right : std::invoke(tie, *a) < std::invoke(tie, *b);
  });
}

// For rows that were added in an order of their own.
template <typename Row, typename Size>
void SortRows(google::protobuf::RepeatedPtrField<Row>& rows, Size size) {
  SortRows(rows, size, [](const Row& /*row*/) { return 0; });
}

// Orders rows by their paths, without a copy.
struct PathOrder {
  std::strong_ordering operator<=>(const PathOrder& other) const {
    return std::lexicographical_compare_three_way(path.begin(), path.end(), other.path.begin(),
                                                  other.path.end());
  }

  const google::protobuf::RepeatedPtrField<std::string>& path;
};

// One record may stand for a batch of copies.
inline Tally CopiesIn(const Setup& setup, const Summary::Work& work) {
  return {work.all.count * std::max(1U, setup.shape.copies()), work.all.gpu_ns};
}

inline void WriteMemory(const Summary::Memory& memory, v1::Report::MemoryUse& row) {
  row.set_count(memory.count);
  row.set_allocated_bytes(memory.allocated_bytes);
  row.set_peak_bytes(memory.peak_bytes.or_zero());
  row.set_live_at_exit_bytes(memory.leaked_bytes);
}

}  // namespace brick

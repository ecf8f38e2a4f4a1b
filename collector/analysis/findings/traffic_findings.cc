// The findings about copies and collectives.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>

#include "collector/analysis/findings/finding.h"
#include "collector/analysis/names/transfers.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/base/figures.h"

namespace brick {
namespace {

constexpr int64_t kFewestRoundTrips = 2;
// Of the copies' time. In a pipeline that the link bounds, only one direction can hide.
constexpr double kPipelinedPercent = 25;

bool IsPageableCopy(const v1::Shape& shape) { return IsWithTheHost(shape) && IsPageable(shape); }

// One finding, as the three ways of copying badly mostly come together.
Found JudgeCopies(const Case& run) {
  const PatternSums& patterns = run.patterns;
  const Tally copies = run.Showing(Pattern::kHostCopy).total();
  if (copies.gpu_ns == 0) return std::nullopt;
  int64_t exposed_ns = std::min(copies.gpu_ns, patterns.host_copies_alone_ns);
  const int64_t hidden_ns = WrappingSub(copies.gpu_ns, exposed_ns);
  for (const v1::Report::Idle& row : run.report.idle()) {
    if (row.cause() == Cause::kCopy)
      exposed_ns = WrappingAdd(exposed_ns, WrappingSub(row.ns(), row.warm_up_ns()));
  }
  const bool goes_back = patterns.round_trips.count >= kFewestRoundTrips;
  const bool is_pageable = Percent(patterns.pageable_copies.gpu_ns, copies.gpu_ns) > 50;
  const bool blocks = Percent(patterns.blocking_copies.gpu_ns, copies.gpu_ns) > 50;
  const bool is_managed = Percent(patterns.managed_copies.gpu_ns, copies.gpu_ns) > 50;
  const bool is_pinned = Percent(patterns.pinned_copies.gpu_ns, copies.gpu_ns) > 50;
  std::string evidence = absl::StrFormat(
      "%s %scopies between host and device move %s at %.1f GB/s, and hold up the GPU for %s.",
      is_pageable  ? "Pageable"
      : is_pinned  ? "Pinned"
      : is_managed ? "Unified memory's"
                   : "The",
      blocks ? "synchronous " : "", FormatBytes(patterns.host_copy_bytes),
      static_cast<double>(patterns.host_copy_bytes) / static_cast<double>(copies.gpu_ns),
      run.Cost(exposed_ns));
  if (goes_back)
    absl::StrAppend(&evidence, " Data goes back and forth: ", patterns.round_trips.count,
                    " uploads have the size of a download just before.");
  std::string place = ListPlaces(run.Showing(Pattern::kHostCopy).Places());
  const Grounds grounds{Pattern::kHostCopy};
  if (goes_back)
    return Finding{
        "ping_pong_copies",
        grounds,
        exposed_ns,
        evidence,
        place,
        absl::StrCat(
            "Keep the data on the device between kernels. If each upload is new data, overlap ",
            is_pageable ? "pinned " : "", "copies with the kernels, on a stream of their own.")};
  if (is_managed)
    return Finding{"exposed_copies",
                   grounds,
                   exposed_ns,
                   evidence,
                   place,
                   "Prefetch managed memory with cudaMemPrefetchAsync, and keep the host from "
                   "touching it between kernels."};
  if (is_pageable)
    return Finding{
        "pageable_copies",
        {.has_work = [](const Grounds::Work& work) { return IsPageableCopy(work.shape); }},
        exposed_ns,
        evidence,
        place,
        "Keep the data on the device, or use pinned memory (" +
            run.InPyTorch("pin_memory=True) and non_blocking=True",
                          "cudaMallocHost) and cudaMemcpyAsync") +
            " on a stream of its own."};
  const int64_t compute_ns = SummedBudget(run.report).compute_ns();
  if (!blocks && Percent(patterns.overlapping_copies.gpu_ns, copies.gpu_ns) >= kPipelinedPercent)
    return Finding{"exposed_copies",
                   grounds,
                   exposed_ns,
                   evidence + " They overlap other work already, so the link sets the pace.",
                   place,
                   "Move fewer bytes: keep data on the device, use a smaller type, or do more work "
                   "on each chunk.",
                   {},
                   {&replay::Remedy::FewerBytes()}};
  if (blocks && compute_ns >= exposed_ns / 2)
    return Finding{"synchronous_copies",
                   grounds,
                   exposed_ns,
                   evidence,
                   place,
                   "Use cudaMemcpyAsync on a stream of its own, so that copies overlap kernels."};
  absl::StrAppend(&evidence, hidden_ns > 0 ? " Only " + FormatDuration(hidden_ns) : " None",
                  " of that time overlaps the ", FormatDuration(compute_ns), " of kernels.");
  return Finding{
      blocks ? "synchronous_copies" : "exposed_copies",
      grounds,
      exposed_ns,
      evidence,
      place,
      compute_ns < exposed_ns / 2
          ? absl::StrFormat("Keep the data resident on the device, or shrink it: "
                            "overlap with the kernels could save only %.0f%%. Any prediction here "
                            "is for a lesser change: asynchronous copies on streams of their own.",
                            Percent(compute_ns, run.span_ns))
          : "Copy on a stream of its own, ahead of the kernels that need the data."};
}

}  // namespace

Found FindCopies(const Case& run) {
  Found found = JudgeCopies(run);
  if (!found) return found;
  // A pinned copy beside the pageable ones is not at fault.
  found->sites = found->id == std::string_view("pageable_copies")
                     ? run.LaunchSites([](const Setup& setup, BrickId /*brick*/) {
                         return IsPageableCopy(setup.shape);
                       })
                     : run.Showing(Pattern::kHostCopy).LaunchSites();
  return found;
}

Found FindMigrations(const Case& run) {
  const PatternSums& patterns = run.patterns;
  const int64_t ns = WrappingAdd(patterns.migrations_ns, patterns.page_fault_gaps_ns);
  return Finding{
      "unified_memory",
      {.has_work =
           [](const Grounds::Work& work) {
             return work.shape.migration() == v1::Shape::MIGRATION_ON_DEMAND;
           }},
      ns,
      absl::StrCat("Managed memory moves on demand: ",
                   Counted(patterns.migrations.count, "migration", "migrations"), " of ",
                   FormatBytes(patterns.migrated_bytes),
                   " in all. With the kernels and the host code that wait for them, they take ",
                   run.Cost(ns), "."),
      "",
      "Prefetch managed memory with cudaMemPrefetchAsync before it is used, on the GPU "
      "and on the host, or use cudaMalloc and explicit copies."};
}

Found FindDeviceCopies(const Case& run) {
  const Suspects copies = run.Showing(Pattern::kDeviceCopy);
  const int64_t exposed_ns = std::min(
      copies.total().gpu_ns,
      WrappingSub(SummedBudget(run.report).transfer_ns(), run.patterns.host_copies_alone_ns));
  return Finding{
      "device_copies",
      {Pattern::kDeviceCopy},
      exposed_ns,
      absl::StrCat("Memsets and copies within or between GPUs run with no kernel beside them for ",
                   run.Cost(exposed_ns), "."),
      ListPlaces(copies.Places()),
      "Work in place or swap pointers instead of copying, and overlap copies between GPUs with "
      "kernels.",
      copies.LaunchSites()};
}

Found FindExposedCommunication(const Case& run) {
  const Suspects collectives = run.Showing(Pattern::kCollective);
  const int64_t exposed_ns =
      std::min(collectives.total().gpu_ns, SummedBudget(run.report).communication_ns());
  return Finding{
      "exposed_communication",
      {Pattern::kCollective},
      exposed_ns,
      absl::StrCat("Communication takes ", FormatDuration(collectives.total().gpu_ns), ", mostly ",
                   collectives.Longest(), ". It is exposed, with no compute beside it, for ",
                   run.Cost(exposed_ns), "."),
      ListPlaces(collectives.Places()),
      "Overlap communication with compute, or send less. It includes waiting for other ranks, so "
      "check that they are balanced.",
      collectives.LaunchSites()};
}

}  // namespace brick

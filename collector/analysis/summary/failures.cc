#include "collector/analysis/summary/failures.h"

#include <iterator>
#include <utility>

#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/summary/failure_harm.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

constexpr size_t kMaxRows = 256;
constexpr size_t kMaxStacks = 1 << 18;
// A query's answer, in both the runtime and the driver.
constexpr int64_t kNotReady = 600;

void AddUnfinished(Summary::Unfinished::key_type launch, Summary::Unfinished& oldest) {
  ++oldest[std::move(launch)];
  if (oldest.size() > Summary::kMaxUnfinished) oldest.erase(std::prev(oldest.end()));
}

}  // namespace

// A launch whose stack was not taken gets the last of its kernel and brick.
void Failures::AddStack(size_t process, const SeenCall& seen) {
  if (!StartsWork(seen.kind) || seen.kind == CallKind::kTransfer ||
      HasAllStacks(scan_.walk.stream(process).process))
    return;
  auto& stacks = scan_.stretches.Ending(process).own->stacks;
  if (stacks.size() >= kMaxStacks) return;
  stacks[{seen.invoked != nullptr ? seen.invoked->name : "", seen.brick}].Add(
      {{{seen.call.start_ns, seen.call.stack}}});
}

void Failures::AddFailure(size_t process, const SeenCall& seen) {
  if (seen.call.result == kNotReady) return;
  const Stretches::Place place = scan_.stretches.Of(process, seen.call);
  ++place.all->counts.failed_calls;
  const Harm harm = HarmOf(seen.name, seen.call.result);
  if (harm == Harm::kExpected) ++place.all->counts.expected_failures;
  if (harm == Harm::kLostWork) ++place.own->facts.failed_work;
  if (harm == Harm::kFatal) ++place.own->facts.sticky_errors;
  v1::Report::Failure row;
  row.set_call(ValidUtf8(seen.name));
  row.set_code(seen.call.result);
  row.set_pid(scan_.walk.stream(process).process.pid());
  for (const absl::string_view name : seen.dictionary.Path(seen.call.scope))
    row.add_path(ValidUtf8(BrickName(name)));
  if (seen.invoked != nullptr && !seen.invoked->name.empty())
    row.set_kernel(ValidUtf8(seen.invoked->name));
  row.set_found_by_added_sync(seen.call.added);

  const std::tuple key(row.SerializeAsString(), seen.call.stack);
  // A harmless error that repeats in many places must not hide the one that ends the job.
  if (!rows_.contains(key) && !errors_.emplace(seen.name_id, seen.call.result).second &&
      rows_.size() >= kMaxRows)
    return;
  rows_.insert(key);
  Merge(place.own->failures[key], Summary::Failure{1, {seen.call.start_ns}});
}

// The last flush gives work that is still running a start and no end.
[[gnu::noinline]] void Failures::AddUntimed(const WorkRow& work) {
  const WorkSite& site = *work.site;
  if (work.end_ns != 0 || work.start_ns == 0 || !site.kernel || !site.has_launch()) return;
  Summary::Process& own = *scan_.stretches.Now(site.process).own;
  ++own.running_count;
  AddUnfinished({work.launch_start_ns, scan_.walk.kernels().name(*site.kernel),
                 site.is_graph_launch, site.brick, site.stack},
                own.running);
}

// Of the launches whose records CUPTI withholds, those that the host has waited for would hide the
// one that is stuck.
void Failures::AddUnanswered(size_t process, const Launch& launch) {
  const v1::Progress& progress = scan_.walk.stream(process).progress;
  if (launch.start_ns < progress.last_sync_ns() &&
      progress.last_sync_ns() < progress.last_launch_ns())
    return;
  AddUnfinished({launch.start_ns, launch.invoked != nullptr ? launch.invoked->name : "",
                 launch.is_graph, launch.brick, launch.stack},
                scan_.stretches.At(process, launch.start_ns).own->unanswered);
}

}  // namespace brick

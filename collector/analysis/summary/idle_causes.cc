#include "collector/analysis/summary/idle_causes.h"

#include <algorithm>

#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/names/call_rules.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

Cause CauseOf(CallKind kind) {
  switch (kind) {
    case CallKind::kKernelLaunch:
    case CallKind::kGraphLaunch:
      return Cause::kLaunch;
    case CallKind::kSynchronize:
      return Cause::kSync;
    case CallKind::kTransfer:
      return Cause::kCopy;
    case CallKind::kAllocation:
    case CallKind::kRelease:
      return Cause::kAllocation;
    case CallKind::kLoad:
      return Cause::kJit;
    case CallKind::kQueueFull:
      return Cause::kQueueFull;
    case CallKind::kProfilerOverhead:
      return Cause::kProfiler;
    default:
      return Cause::kCall;
  }
}

}  // namespace

IdleCause IdleCause::Of(const NameTables& names, const std::vector<std::string>& step_names,
                        BrickId innermost, CallId call) {
  if (call == CallTable::kQueued) return {Cause::kQueued, "queued work"};
  if (call == CallTable::kBehindHostFunction)
    return {Cause::kHostFunction, "a stream's host function"};
  if (call == CallTable::kNoLaunch) return {Cause::kUnknown, "work with no launch on record"};
  if (call == CallTable::kBetweenParts)
    return {Cause::kUnknown, "a gap between the analysed parts"};
  if (call != CallTable::kNoCall)
    return {CauseOf(KindOfCall(names.calls[call])), ValidUtf8(names.calls[call])};
  const BrickTree& bricks = names.bricks;
  const std::string& name = bricks.name(innermost);
  if (innermost == BrickTree::kRoot || std::ranges::count(step_names, name) > 0)
    return {Cause::kUntraced, "untraced host code"};
  for (uint32_t brick = innermost; brick != BrickTree::kRoot; brick = bricks.parent(brick)) {
    if (NamesCompilation(bricks.name(brick))) return {Cause::kJit, name};
  }
  return {Cause::kRange, name};
}

}  // namespace brick

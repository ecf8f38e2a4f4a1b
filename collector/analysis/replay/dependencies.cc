#include "collector/analysis/replay/dependencies.h"

#include <algorithm>

namespace brick::replay {
namespace {

// It is far above the depth of a launch queue, and keeps memory flat.
constexpr size_t kMaxRecent = 1 << 14;
// A stream may hand an event on without any work of its own, as NCCL's do.
constexpr int kMaxHandedOn = 2;
constexpr int kMaxWaitsHandedOn = 4;

}  // namespace

void Dependencies::AddSync(const Sync& sync) {
  const Stream stream(sync.context, sync.stream);
  if (sync.type == Sync::kEventRecorded) {
    records_.Add(sync);
  } else if (sync.type == Sync::kStreamWaitsForEvent) {
    auto& waits = queues_[stream].waits;
    waits.emplace(sync.correlation, sync.event);
    if (waits.size() > kMaxRecent) waits.erase(waits.begin());
  } else {
    host_syncs_[sync.correlation] = sync;
    if (host_syncs_.size() > kMaxRecent) host_syncs_.erase(host_syncs_.begin());
  }
}

std::optional<Dependencies::Done> Dependencies::LastBefore(const Queue& queue,
                                                           int64_t correlation) {
  const auto after = std::ranges::partition_point(
      queue.recent, [&](const Done& work) { return work.correlation <= correlation; });
  return after == queue.recent.begin() ? std::nullopt : std::optional(*std::prev(after));
}

bool Dependencies::AddEvent(int64_t event, int64_t correlation, std::vector<Done>& work,
                            int depth) {
  const std::optional<EventRecords::Record> record = records_.Before(event, correlation);
  if (record) AddStream({record->context, record->stream}, record->correlation, work, depth);
  return record.has_value();
}

void Dependencies::AddStream(const Stream& stream, int64_t correlation, std::vector<Done>& work,
                             int depth) {
  const auto queue = queues_.find(stream);
  if (queue == queues_.end()) return;
  if (const std::optional<Done> last = LastBefore(queue->second, correlation))
    work.push_back(*last);
  const auto& waits = queue->second.waits;
  auto wait = waits.lower_bound(correlation);
  for (int i = 0; depth < kMaxHandedOn && i < kMaxWaitsHandedOn && wait != waits.begin(); ++i) {
    --wait;
    AddEvent(wait->second, wait->first, work, depth + 1);
  }
}

Dependencies::Before Dependencies::AddWork(Stream stream, const Done& work) {
  Queue& queue = queues_[stream];
  Before before;
  if (!queue.recent.empty()) before.on_stream = queue.recent.back();
  for (auto& waits = queue.waits; !waits.empty() && waits.begin()->first < work.correlation;
       waits.erase(waits.begin()))
    AddEvent(waits.begin()->second, waits.begin()->first, before.through_events);
  queue.recent.push_back(work);
  if (queue.recent.size() > kMaxRecent) queue.recent.pop_front();
  return before;
}

Dependencies::Awaited Dependencies::AwaitedBy(int64_t correlation) {
  Awaited awaited;
  if (const auto known = host_syncs_.extract(correlation)) {
    const Sync& sync = known.mapped();
    if (sync.type == Sync::kStream)
      AddStream({sync.context, sync.stream}, correlation, awaited.work, 0);
    awaited.is_known =
        sync.type == Sync::kStream ||
        (sync.type == Sync::kEvent && AddEvent(sync.event, correlation, awaited.work));
    if (awaited.is_known) return awaited;
  }
  for (const auto& [stream, queue] : queues_) {
    if (const std::optional<Done> last = LastBefore(queue, correlation))
      awaited.work.push_back(*last);
  }
  return awaited;
}

}  // namespace brick::replay

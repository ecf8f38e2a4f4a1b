#include "collector/service/live/windows.h"

#include <algorithm>

namespace brick {
namespace {

constexpr int64_t kRecentNs = kLongestWindowNs + kLongestShiftNs;
// An epoch that is less than this part of a window is not divided at the window's edge.
constexpr int64_t kFinestShare = 8;
// A flood has many epochs a second, and each view would have to merge them all.
constexpr int64_t kLongestJointSpanNs = kSecondNs / 4;

}  // namespace

void LiveWindows::Add(const Epoch& epoch, const LivePart& part) {
  summarised_.insert(epoch.number);
  whole_.Add(epoch, part);
  Span span{{}, epoch.number, epoch.begin_ns, epoch.end_ns};
  int64_t last = epoch.number;
  const auto later = spans_.upper_bound(epoch.number);
  const auto earlier = spans_.find(epoch.number - 1);
  if (later != spans_.end() && later->second.first == epoch.number + 1 &&
      later->second.end_ns - epoch.begin_ns <= kLongestJointSpanNs) {
    last = later->first;
    span.end_ns = later->second.end_ns;
    span.part = std::move(later->second.part);
  } else if (earlier != spans_.end() &&
             epoch.end_ns - earlier->second.begin_ns <= kLongestJointSpanNs) {
    span = std::move(spans_.extract(earlier).mapped());
    span.end_ns = epoch.end_ns;
  }
  span.part.Merge(part);
  spans_[last] = std::move(span);
}

int64_t LiveWindows::CatchUp(const LiveStore::Snapshot& snapshot, int64_t from_ns,
                             std::chrono::steady_clock::time_point deadline) {
  bool has_begun = false;
  for (auto newest = snapshot.epochs.rbegin(); newest != snapshot.epochs.rend(); ++newest) {
    const Epoch& epoch = **newest;
    if (epoch.end_ns < from_ns) break;
    if (summarised_.contains(epoch.number)) continue;
    if (std::exchange(has_begun, true) && std::chrono::steady_clock::now() > deadline)
      return epoch.end_ns;
    Add(epoch, *source_->Of(snapshot, epoch, filter_));
  }
  return INT64_MIN;
}

void LiveWindows::Fold(const LiveStore::Snapshot& snapshot, int64_t now_ns) {
  const int64_t first = snapshot.first_epoch();
  for (int64_t number = first - 1; number >= first_epoch_; --number) {
    if (summarised_.contains(number)) continue;
    last_missed_ = number;
    missed_until_ns_ = snapshot.evicted_until_ns;
    break;
  }
  first_epoch_ = first;
  for (; !spans_.empty() && spans_.begin()->second.end_ns < now_ns - kRecentNs;
       spans_.erase(spans_.begin()))
    older_.Merge(spans_.begin()->second.part);
  // An epoch that has been skipped so far may hold the work of an open step.
  if (pending_until_ns_ == INT64_MIN && !summarised_.empty() &&
      *summarised_.rbegin() - *summarised_.begin() < std::ssize(summarised_)) {
    older_.CloseSeams();
    whole_.CloseSeams();
  }
  if (older_.Forget(snapshot)) older_.run.whole.summary.facts.is_partial_view = true;
  summarised_.erase(summarised_.begin(), summarised_.lower_bound(first));
}

std::optional<LivePart::Stack> LiveWindows::StackOf(const std::string& kernel) const {
  std::optional<LivePart::Stack> found = tail_.StackOf(kernel);
  for (const auto& [number, span] : spans_) {
    if (!found) found = span.part.StackOf(kernel);
  }
  return found ? found : older_.StackOf(kernel);
}

void LiveWindows::Update(const LiveStore::Snapshot& snapshot, bool needs_all, int64_t now_ns,
                         std::chrono::milliseconds budget) {
  if (snapshot.resets != resets_) *this = LiveWindows(filter_, *source_, opening_bytes_);
  resets_ = snapshot.resets;
  whole_.Follow(snapshot, opening_bytes_);
  // In a flood the view waits for the epoch, so that no event is summarised twice.
  if (snapshot.is_flooded) {
    tail_ = {};
    tail_changes_ = 0;
  } else if (std::exchange(tail_changes_, snapshot.changes) != snapshot.changes) {
    tail_ = SummariseEpoch(snapshot, snapshot.tail, filter_);
  }
  pending_until_ns_ = CatchUp(snapshot, needs_all ? INT64_MIN : now_ns - kRecentNs,
                              std::chrono::steady_clock::now() + budget);
  Fold(snapshot, now_ns);
}

Backlog LiveWindows::BacklogOf(uint64_t stream) const {
  Backlog backlog;
  const auto add = [&](const LivePart& part) {
    const auto& backlogs = part.activity.backlogs;
    if (const auto found = backlogs.find(stream); found != backlogs.end())
      backlog.Add(found->second);
  };
  add(older_);
  for (const auto& [number, span] : spans_) add(span.part);
  add(tail_);
  return backlog;
}

LiveWindows::Window LiveWindows::Take(const LiveStore::Snapshot& snapshot, int64_t from_ns,
                                      int64_t now_ns, bool may_take_long) {
  Window window;
  const bool is_all = from_ns == INT64_MIN;
  if (is_all && (may_take_long || !whole_.has_opening() || !IsRunning(snapshot, filter_))) {
    if (auto piece = whole_.InOnePiece(snapshot)) {
      std::tie(window.part, window.events) = *std::move(piece);
      window.activity.Merge(window.part.activity);
      return window;
    }
  }
  window.whole_from_ns = std::max(pending_until_ns_, missed_until_ns_);
  window.catching_up = pending_until_ns_ > from_ns;
  window.truncated = from_ns <= snapshot.evicted_until_ns &&
                     (is_all || last_missed_ == first_epoch_ - 1) &&
                     std::ranges::any_of(snapshot.streams, [&](const LiveStream& stream) {
                       return filter_.Has(stream.indexed) && stream.first_epoch <= last_missed_;
                     });
  if (is_all && LacksProcesses(snapshot, filter_)) window.truncated = true;
  if (is_all && whole_.has_opening()) {
    window.part = whole_.Continued(tail_);
    window.activity.Merge(window.part.activity);
  } else {
    MergeSpans(snapshot, from_ns, now_ns, window);
  }
  window.part.CloseSeams();
  return window;
}

void LiveWindows::MergeSpans(const LiveStore::Snapshot& snapshot, int64_t from_ns, int64_t now_ns,
                             Window& window) const {
  const auto add = [&](const LivePart& part, const Epoch* epoch, int64_t begin_ns, int64_t end_ns) {
    window.activity.Merge(part.activity);
    const auto& devices = part.activity.devices;
    const auto is_inside = [&](const auto& entry) {
      return entry.second.first_ns.value >= from_ns;
    };
    if (begin_ns >= from_ns || (!devices.empty() && std::ranges::all_of(devices, is_inside)))
      return window.part.Merge(part);
    // The last events of a process that has ended are later than its epoch's end.
    end_ns = std::max(end_ns, part.activity.last_ns());
    if (end_ns < from_ns || part.parts == 0) return;
    if (epoch != nullptr && end_ns - begin_ns > (now_ns - from_ns) / kFinestShare) {
      window.part.Merge(SummariseEpoch(snapshot, *epoch, filter_, from_ns));
    } else if (end_ns - from_ns > from_ns - begin_ns) {
      window.part.Merge(part);
    }
  };
  if (from_ns == INT64_MIN) {
    add(older_, nullptr, INT64_MIN, INT64_MIN);
  } else {
    window.activity.Merge(older_.activity);
  }
  for (const auto& [last, span] : spans_) {
    const Epoch* epoch = span.first == last && last >= first_epoch_
                             ? snapshot.epochs[static_cast<size_t>(last - first_epoch_)].get()
                             : nullptr;
    add(span.part, epoch, span.begin_ns, span.end_ns);
  }
  add(tail_, &snapshot.tail, snapshot.tail.begin_ns, now_ns);
}

}  // namespace brick

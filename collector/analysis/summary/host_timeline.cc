#include "collector/analysis/summary/host_timeline.h"

#include <absl/container/btree_map.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "collector/trace/model/events.h"

namespace brick {
namespace {

// Far more than a host does while it runs ahead of a GPU.
constexpr size_t kMaxPieces = 1 << 18;
constexpr size_t kMaxListed = 1 << 16;

}  // namespace

void HostTimeline::Enter(std::span<const HostRow> rows) {
  for (size_t i = 0; i < rows.size() && samples_.is_blocked(); ++i)
    samples_.NoteCall(rows[i].start_ns);
  uint32_t brick = latest_brick_;
  uint32_t stack = latest_stack_;
  while (!rows.empty()) {
    if (listed_end_ == listed_.size()) [[unlikely]]
      MakeRoomInList();
    const size_t count = std::min(rows.size(), listed_.size() - listed_end_);
    Open* entry = &listed_[listed_end_];
    for (const HostRow& row : rows.first(count)) {
      if (!row.is_overhead) {
        brick = row.brick;
        stack = row.stack;
      }
      *entry++ = {row.start_ns,
                  row.end_ns,
                  {brick, row.is_range ? Activity::kNoCall : row.name, row.kind, stack}};
    }
    listed_end_ += count;
    rows = rows.subspan(count);
  }
  latest_brick_ = brick;
  latest_stack_ = stack;
}

// Those that start together come in any order. A call is inside a range, and a brick has a higher
// id than its parent.
[[gnu::noinline]] void HostTimeline::OpenRange(const Open& range) {
  const auto is_inside = [&](const Open& other) {
    return other.activity.call != Activity::kNoCall ||
           (other.start_ns == range.start_ns && other.activity.brick > range.activity.brick);
  };
  auto place = open_.end();
  while (place != open_.begin() && is_inside(place[-1])) --place;
  open_.insert(place, range);
}

[[gnu::noinline]] void HostTimeline::MakeRoomInList() {
  CutUpTo(start_ns_);
  if (listed_end_ - listed_start_ > kMaxListed / 2) {
    for (; listed_start_ < listed_end_; ++listed_start_) Cut(listed_[listed_start_], Keeper{this});
  }
  const auto left = std::span(listed_).subspan(listed_start_);
  std::shift_left(listed_.begin(), listed_.end(), static_cast<ptrdiff_t>(listed_start_));
  listed_start_ = 0;
  listed_end_ = left.size();
  listed_.resize(std::clamp(4 * listed_end_ + 4, listed_.size(), kMaxListed));
}

[[gnu::noinline]] void HostTimeline::MakeRoom() {
  past_.erase(past_.begin(), past_.begin() + static_cast<ptrdiff_t>(std::exchange(forgotten_, 0)));
  if (past_.size() > kMaxPieces) Condense();
  past_.reserve(2 * past_.size() + 1);
}

// In a long wait, the older ones become one piece for each activity. Their order is lost, which
// matters only to a gap that starts or ends among them.
void HostTimeline::Condense() {
  absl::btree_map<std::tuple<uint32_t, uint32_t, CallKind, uint32_t>, int64_t> sums_ns;
  const auto kept = past_.end() - kMaxPieces / 2;
  // The first piece may be endless, so it stays.
  int64_t end_ns = past_.front().end_ns;
  for (const Piece& piece : std::span(past_.begin() + 1, kept)) {
    const Activity activity = sums_ns.size() < kMaxPieces / 4 ? piece.activity : Activity{};
    int64_t& sum_ns = sums_ns[{activity.brick, activity.call, activity.kind, activity.stack}];
    sum_ns = WrappingAdd(sum_ns, WrappingSub(piece.end_ns, std::exchange(end_ns, piece.end_ns)));
  }
  auto first = kept;
  for (const auto& [key, sum_ns] : sums_ns) {
    *--first = {end_ns, std::make_from_tuple<Activity>(key)};
    end_ns = WrappingSub(end_ns, sum_ns);
  }
  past_.erase(past_.begin() + 1, first);
}

}  // namespace brick

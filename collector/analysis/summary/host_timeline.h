// What one host thread was doing at each instant of its recent past.
//
// While the GPU is busy nobody asks, so ranges and calls are only listed. They are cut into pieces
// when a gap needs that, and most are forgotten before one does.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "collector/analysis/join/columns.h"
#include "collector/analysis/names/call_rules.h"
#include "collector/analysis/summary/host_samples.h"

namespace brick {

class HostTimeline {
 public:
  struct Activity {
    static constexpr uint32_t kNoCall = CallTable::kNoCall;
    bool operator==(const Activity&) const = default;
    bool IsUntraced() const { return call == kNoCall && brick == BrickTree::kRoot; }

    uint32_t brick = BrickTree::kRoot;
    uint32_t call = kNoCall;  // The id of its name.
    CallKind kind = CallKind::kOther;
    uint32_t stack = 0;  // A call's.
  };

  // Timed ranges and calls, in order of their starts. The latest that is open is what the thread
  // does. An overhead record has the brick and stack of the call that it lies in.
  void Enter(std::span<const HostRow> rows);
  void AddSample(const Note& note) { samples_.Add(note, start_ns_); }
  const HostSamples& samples() const { return samples_; }

  // Visits (activity, start, end) for pieces that make up the span exactly. Every event that starts
  // before its end must have been entered.
  template <typename Visitor>
  void ForEachPiece(int64_t from_ns, int64_t to_ns, Visitor visit) {
    CutUpTo(to_ns);
    if (from_ns < std::min(to_ns, start_ns_))
      visit(Activity{}, from_ns, std::min(to_ns, start_ns_));
    from_ns = std::max(from_ns, start_ns_);
    // With one device, all that ended before has been forgotten.
    const std::span<const Piece> past = std::span(past_).subspan(forgotten_);
    auto piece = past.empty() || past.front().end_ns > from_ns
                     ? past.begin()
                     : std::ranges::upper_bound(past, from_ns, {}, &Piece::end_ns);
    for (; from_ns < to_ns; ++piece) {
      visit(piece->activity, from_ns, std::min(to_ns, piece->end_ns));
      from_ns = piece->end_ns;
    }
  }

  // The same, but it keeps no pieces and forgets all before `to_ns`. It returns false, and does
  // nothing, if a part of the span has been visited or forgotten.
  template <typename Visitor>
  bool TakePieces(int64_t from_ns, int64_t to_ns, Visitor visit) {
    if (now_ns_ > from_ns || start_ns_ > from_ns) return false;
    start_ns_ = from_ns;
    CutUpTo(to_ns, visit);
    start_ns_ = to_ns;
    return true;
  }

  // What lies before then counts as untraced.
  void ForgetBefore(int64_t time_ns) { start_ns_ = std::max(start_ns_, time_ns); }

 private:
  struct Open {
    int64_t start_ns;
    int64_t end_ns;
    Activity activity;
  };
  struct Piece {
    int64_t end_ns;
    Activity activity;
  };

  struct Keeper {
    void operator()(const Activity& activity, int64_t /*start_ns*/, int64_t end_ns) const {
      if (timeline->past_.size() == timeline->past_.capacity()) [[unlikely]]
        timeline->MakeRoom();
      timeline->past_.push_back({end_ns, activity});
    }

    HostTimeline* timeline;
  };

  static constexpr size_t kMaxOpen = 1024;

  // Gives `take` the pieces of all time up to then, as (activity, start, end).
  template <typename Take>
  void CutUpTo(int64_t time_ns, Take take) {
    now_ns_ = std::max(now_ns_, start_ns_);
    const Open* const end = listed_.data() + listed_end_;
    const Open* entry = listed_.data() + listed_start_;
    for (; entry != end && entry->start_ns < time_ns; ++entry) {
      if (entry->end_ns > now_ns_) Cut(*entry, take);
    }
    listed_start_ = static_cast<size_t>(entry - listed_.data());
    Advance(time_ns, take);
  }
  template <typename Take>
  void Cut(const Open& entry, Take take) {
    Advance(entry.start_ns, take);
    CloseEnded();
    if (entry.end_ns <= now_ns_ || open_.size() == kMaxOpen) return;
    entry.activity.call != Activity::kNoCall ? open_.push_back(entry) : OpenRange(entry);
  }
  void CloseEnded() {
    while (!open_.empty() && open_.back().end_ns <= now_ns_) open_.pop_back();
  }
  template <typename Take>
  void Advance(int64_t time_ns, Take take) {
    while (now_ns_ < time_ns) {
      CloseEnded();
      const int64_t from_ns = now_ns_;
      now_ns_ = open_.empty() ? time_ns : std::min(time_ns, open_.back().end_ns);
      take(open_.empty() ? Activity{} : open_.back().activity, from_ns, now_ns_);
    }
  }
  // The same, for pieces that are kept.
  void CutUpTo(int64_t time_ns) {
    while (forgotten_ < past_.size() && past_[forgotten_].end_ns <= start_ns_) ++forgotten_;
    CutUpTo(time_ns, Keeper{this});
  }
  void OpenRange(const Open& range);
  void MakeRoomInList();
  void MakeRoom();
  void Condense();

  // The entries from `listed_start_` up to `listed_end_` have not been cut into pieces yet.
  std::vector<Open> listed_;
  size_t listed_start_ = 0;
  size_t listed_end_ = 0;
  uint32_t latest_brick_ = BrickTree::kRoot;
  uint32_t latest_stack_ = 0;
  HostSamples samples_;
  std::vector<Open> open_;
  std::vector<Piece> past_;  // Each starts where the one before ends.
  size_t forgotten_ = 0;     // Its first ones.
  int64_t start_ns_ = INT64_MIN;
  int64_t now_ns_ = INT64_MIN;
};

}  // namespace brick

// The recent samples of one host thread.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>

#include "collector/trace/model/events.h"

namespace brick {

// `ns` times `part / whole`, for a part of a positive whole.
inline int64_t ShareOf(int64_t ns, int64_t part, int64_t whole) {
  return static_cast<int64_t>(__extension__ static_cast<__int128>(ns) *
                              std::clamp<int64_t>(part, 0, whole) / whole);
}

class HostSamples {
 public:
  struct Sample {
    int64_t time_ns;
    int64_t period_ns;  // The time that it stands for. With 0, it lasts until the next.
    int64_t stack;
    HostState state;

    // It comes from a trace of every function's start and end.
    bool is_exact() const { return period_ns == 0 && state == HostState::kUnknown; }
  };

  // In order of time. Those that end before `needed_from_ns` may be forgotten.
  void Add(const Note& note, int64_t needed_from_ns) {
    while (samples_.size() >= kMost ||
           (samples_.size() > 1 && samples_[1].time_ns < needed_from_ns))
      samples_.pop_front();
    constexpr int64_t kLongestPeriodUs = 60'000'000;
    const bool is_known = note.state >= 0 && note.state <= static_cast<int64_t>(HostState::kNoCore);
    const Sample& sample = samples_.emplace_back(
        Sample{std::max(note.start_ns, samples_.empty() ? INT64_MIN : samples_.back().time_ns),
               std::clamp<int64_t>(note.value, 0, kLongestPeriodUs) * 1000, note.stack,
               is_known ? static_cast<HostState>(note.state) : HostState::kUnknown});
    reach_ns_ = sample.period_ns == 0 && sample.state != HostState::kNotSampled ? INT64_MAX
                                                                                : sample.time_ns;
    is_blocked_ = reach_ns_ == INT64_MAX && sample.state != HostState::kUnknown;
  }

  // A call shows that the thread's wait is over, sooner than its next sample does.
  void NoteCall(int64_t time_ns) {
    if (!is_blocked_ || time_ns <= samples_.back().time_ns) [[likely]]
      return;
    samples_.push_back({time_ns, 0, 0, HostState::kNotSampled});
    reach_ns_ = time_ns;
    is_blocked_ = false;
  }

  bool is_blocked() const { return is_blocked_; }
  bool MayHaveFrom(int64_t time_ns) const { return reach_ns_ >= time_ns; }
  bool MayHaveIn(int64_t from_ns, int64_t to_ns) const {
    if (!MayHaveFrom(from_ns)) return false;
    const auto sample = FirstFrom(from_ns);
    return sample != samples_.end() && sample->time_ns < to_ns;
  }

  // Visits (sample, the time that it stands for) for those that fall in the span.
  template <typename Visitor>
  void ForEachIn(int64_t from_ns, int64_t to_ns, Visitor visit) const {
    for (auto sample = FirstFrom(from_ns); sample != samples_.end() && sample->time_ns < to_ns;
         ++sample) {
      const int64_t end_ns =
          sample + 1 != samples_.end() ? std::min(to_ns, sample[1].time_ns) : to_ns;
      const int64_t ns = sample->period_ns != 0
                             ? sample->period_ns
                             : WrappingSub(end_ns, std::max(from_ns, sample->time_ns));
      if (ns > 0 && sample->state != HostState::kNotSampled) visit(*sample, ns);
    }
  }

 private:
  static constexpr size_t kMost = 1 << 18;

  // The sample that lasts into this time, or else the next.
  std::deque<Sample>::const_iterator FirstFrom(int64_t time_ns) const {
    const auto next = std::ranges::lower_bound(samples_, time_ns, {}, &Sample::time_ns);
    return next != samples_.begin() && next[-1].period_ns == 0 ? next - 1 : next;
  }

  std::deque<Sample> samples_;
  int64_t reach_ns_ = INT64_MIN;
  bool is_blocked_ = false;  // The last sample is of a wait that lasts.
};

}  // namespace brick

// The recent samples of one host thread.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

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
    ForgetBefore(needed_from_ns);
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
    const size_t first = FirstFrom(from_ns);
    return first < samples_.size() && samples_[first].time_ns < to_ns;
  }

  // Visits (sample, the time that it stands for) for those that fall in the span.
  template <typename Visitor>
  void ForEachIn(int64_t from_ns, int64_t to_ns, Visitor visit) const {
    for (auto sample = samples_.begin() + static_cast<ptrdiff_t>(FirstFrom(from_ns));
         sample != samples_.end() && sample->time_ns < to_ns; ++sample) {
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

  // The position of the sample that lasts into this time, or else of the next.
  size_t FirstFrom(int64_t time_ns) const {
    // Gaps come in order of time, so the answer is mostly close to the last one.
    constexpr size_t kNear = 8;
    size_t low = std::max(first_, latest_);
    size_t high = std::min(low + kNear, samples_.size());
    if (low > first_ && samples_[low - 1].time_ns >= time_ns) low = first_;
    if (high < samples_.size() && samples_[high].time_ns < time_ns) high = samples_.size();
    const Sample* const all = samples_.data();
    latest_ = static_cast<size_t>(
        std::ranges::lower_bound(all + low, all + high, time_ns, {}, &Sample::time_ns) - all);
    return latest_ > first_ && all[latest_ - 1].period_ns == 0 ? latest_ - 1 : latest_;
  }

  void ForgetBefore(int64_t time_ns) {
    while (samples_.size() - first_ >= kMost ||
           (first_ + 1 < samples_.size() && samples_[first_ + 1].time_ns < time_ns))
      ++first_;
    if (2 * first_ <= samples_.size()) return;
    samples_.erase(samples_.begin(), samples_.begin() + static_cast<ptrdiff_t>(first_));
    first_ = latest_ = 0;
  }

  std::vector<Sample> samples_;
  size_t first_ = 0;           // Those before it are forgotten.
  mutable size_t latest_ = 0;  // Where the last search ended.
  int64_t reach_ns_ = INT64_MIN;
  bool is_blocked_ = false;  // The last sample is of a wait that lasts.
};

}  // namespace brick

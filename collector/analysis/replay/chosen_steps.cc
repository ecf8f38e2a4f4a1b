#include "collector/analysis/replay/chosen_steps.h"

#include <algorithm>
#include <utility>

#include "collector/base/order_statistics.h"

namespace brick::replay {
namespace {

// Steps besides the median one are replayed for as long as all have this much work together.
constexpr int64_t kWorkToReplay = 100'000;
constexpr size_t kMostRanked = 1 << 16;  // The quartiles of more steps are those of a sample.
// Steps of this many times the median are replayed too, if they take enough of the time that a
// finding could be about them.
constexpr double kSlowFactor = 1.25;
constexpr double kLeastSlowShare = 0.03;
constexpr int kPiecesOfASpan = 3;

using Ranked = std::pair<int64_t, size_t>;  // A step's time, and its position.

class StepChooser {
 public:
  explicit StepChooser(const std::vector<Steps>& steps) : steps_(steps) {
    for (const Steps& own : steps) {
      if (own.list.empty()) continue;
      // The end of the last inferred step is a guess.
      const bool omits_last = own.source != StepSource::kRanges && own.list.size() > 2;
      end_ = std::min(end_, own.list.size() - (omits_last ? 1 : 0));
      first_ = std::max(first_, own.FirstSteady());
    }
  }

  ChosenSteps Choose(size_t first_index) const {
    ChosenSteps chosen;
    if (end_ == SIZE_MAX || first_ >= end_) return chosen;
    std::vector<Ranked> sample;
    for (size_t i = first_; i < end_; i += (end_ - first_) / kMostRanked + 1)
      sample.emplace_back(TimeOf(i), i);
    const Ranked median = MedianOf(sample);
    std::vector<Ranked> slow;
    double all_ns = 0;
    double slow_ns = 0;
    for (size_t i = first_; i < end_; ++i) {
      const int64_t ns = TimeOf(i);
      all_ns += static_cast<double>(ns);
      if (static_cast<double>(ns) <= kSlowFactor * static_cast<double>(median.first)) continue;
      slow_ns += static_cast<double>(ns);
      slow.emplace_back(ns, i);
    }
    chosen.mean_ns = static_cast<int64_t>(
        std::min(all_ns / static_cast<double>(end_ - first_), static_cast<double>(INT64_MAX / 2)));
    if (slow_ns <= kLeastSlowShare * all_ns) slow.clear();
    const double slow_share = slow.empty() ? 0 : slow_ns / all_ns;

    const int64_t room = kWorkToReplay / std::max<int64_t>(1, WorkOf(median.second));
    std::vector<size_t> usual = {median.second};
    std::erase_if(sample, [&](const Ranked& step) {
      return static_cast<double>(step.first) > kSlowFactor * static_cast<double>(median.first);
    });
    if (room >= 4 && sample.size() >= 3) {
      for (const size_t percent : {25U, 75U}) {
        const size_t position = PercentileOf(percent, sample).second;
        if (position != median.second) usual.push_back(position);
      }
    }
    const std::vector<size_t> slow_ones = SpreadByTime(std::move(slow), slow_ns,
                                                       room > 4   ? 2
                                                       : room > 0 ? 1
                                                                  : 0);
    for (const size_t position : usual)
      Add(position, first_index, false, (1 - slow_share) / static_cast<double>(usual.size()),
          chosen);
    for (const size_t position : slow_ones)
      Add(position, first_index, true, slow_share / static_cast<double>(slow_ones.size()), chosen);
    return chosen;
  }

 private:
  // Each of the `count` stands for an equal part of the steps' time.
  static std::vector<size_t> SpreadByTime(std::vector<Ranked> steps, double all_ns, size_t count) {
    std::ranges::sort(steps);
    std::vector<size_t> positions;
    double passed_ns = 0;
    size_t part = 0;
    for (const auto& [ns, position] : steps) {
      passed_ns += static_cast<double>(ns);
      const size_t before = part;
      while (part < count &&
             passed_ns * static_cast<double>(count) >= all_ns * (static_cast<double>(part) + 0.5))
        ++part;
      if (part > before) positions.push_back(position);
    }
    return positions;
  }

  // Whether no step of another name lies between this one and the next.
  bool LeadsOn(const std::vector<Step>& list, size_t position) const {
    return position >= first_ && position + 1 < list.size() && list[position].until_ns == INT64_MAX;
  }
  bool FollowsOn(const std::vector<Step>& list, size_t position) const {
    return position > 0 && LeadsOn(list, position - 1);
  }

  Window WindowOf(const std::vector<Step>& list, size_t position) const {
    Window window = Window::Of(list[position]);
    if (position > 0) window.context_ns = list[position - 1].start_ns;
    if (position + 1 < list.size())
      window.last_work_ns = std::max(window.last_work_ns, list[position + 1].begun_ns);
    if (FollowsOn(list, position)) {
      window.start_ns = list[position - 1].end_ns;
      window.counted_from_ns = list[position - 1].finish_ns();
    } else if (LeadsOn(list, position)) {
      window.end_ns = list[position + 1].start_ns;
    }
    return window;
  }

  // That of the slowest process.
  int64_t TimeOf(size_t position) const {
    int64_t longest_ns = 0;
    for (const Steps& own : steps_) {
      if (own.list.empty()) continue;
      const Window window = WindowOf(own.list, position);
      longest_ns = std::max(
          longest_ns,
          WrappingSub(std::max(window.end_ns, own.list[position].done_ns), window.counted_from_ns));
    }
    return longest_ns;
  }

  int64_t WorkOf(size_t position) const {
    int64_t count = 0;
    for (const Steps& own : steps_) count += own.list.empty() ? 0 : own.list[position].work_count;
    return count;
  }

  void Add(size_t position, size_t first_index, bool is_slow, double share,
           ChosenSteps& chosen) const {
    ChosenStep& step = chosen.list.emplace_back(
        ChosenStep{static_cast<int64_t>(first_index + position), true, is_slow, share});
    for (const Steps& own : steps_) {
      std::optional<Window>& window = step.windows.emplace_back();
      if (own.list.empty()) continue;
      window = WindowOf(own.list, position);
      step.repeats = step.repeats && (FollowsOn(own.list, position) || LeadsOn(own.list, position));
    }
  }

  const std::vector<Steps>& steps_;
  size_t first_ = 0;
  size_t end_ = SIZE_MAX;
};

}  // namespace

Window Window::Of(const Step& step) {
  return {step.start_ns,          step.start_ns,    step.end_ns,
          step.counted_from_ns(), step.finish_ns(), step.thread};
}

ChosenSteps ChosenSteps::Among(const std::vector<Steps>& steps,
                               const std::vector<size_t>& first_indexes) {
  return StepChooser(steps).Choose(first_indexes.empty() ? 0 : std::ranges::max(first_indexes));
}

ChosenSteps ChosenSteps::OfSpan(const RunIndex& index, const Summary& summary) {
  ChosenSteps chosen;
  std::vector<std::optional<Selection::Window>> spans;
  int64_t work = 0;
  for (const IndexedStream& stream : index.streams) {
    std::optional<Selection::Window>& span = spans.emplace_back();
    const Summary::Process* own = summary.processes.Find(stream.id);
    if (own == nullptr) continue;
    Summary::DeviceTime all;
    for (const auto& [number, time] : own->devices) Merge(all, time);
    if (!all.has_work()) continue;
    span = {all.first_ns.value, all.last_ns.value};
    work += own->facts.work;
    chosen.mean_ns = std::max(chosen.mean_ns, DurationNs(*span));
  }
  if (chosen.mean_ns == 0) return chosen;
  const int pieces = work <= 2 * kWorkToReplay ? 1 : kPiecesOfASpan;
  for (int i = 0; i < pieces; ++i) {
    ChosenStep& piece = chosen.list.emplace_back(ChosenStep{.index = {}, .share = 1.0 / pieces});
    for (const std::optional<Selection::Window>& span : spans) {
      std::optional<Window>& window = piece.windows.emplace_back();
      if (!span) continue;
      const int64_t part_ns = DurationNs(*span) / pieces;
      const int64_t ns = pieces == 1 ? part_ns : part_ns / (work / kWorkToReplay);
      const int64_t start_ns = WrappingAdd(span->start_ns, i * part_ns + (part_ns - ns) / 2);
      const int64_t end_ns = WrappingAdd(start_ns, ns);
      window = {start_ns, start_ns, WrappingAdd(end_ns, 1), start_ns, end_ns, 0};
    }
  }
  return chosen;
}

}  // namespace brick::replay

#include "collector/analysis/steps/incidents.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "collector/analysis/steps/level_changes.h"
#include "collector/analysis/steps/thresholds.h"
#include "collector/base/order_statistics.h"

namespace brick {
namespace {

constexpr size_t kMostForAMedian = 1 << 16;

// The steady steps of one process.
class Baseline {
 public:
  explicit Baseline(const Steps& steps)
      : steps_(steps), first_(steps.FirstSteady()), end_(steps.WholeCount()) {
    std::map<uint16_t, size_t> counts;
    for (size_t i = first_; i < end_; ++i) ++counts[steps.list[i].kind];
    usual_.resize(counts.empty() ? 0 : counts.rbegin()->first + 1);
    std::vector<std::vector<std::pair<int64_t, size_t>>> lengths(usual_.size());
    std::vector<size_t> seen(usual_.size());
    std::vector<size_t> strides(usual_.size());
    for (const auto& [kind, count] : counts) strides[kind] = count / kMostForAMedian + 1;
    std::vector<int64_t> waits_ns;
    for (size_t i = first_; i < end_; ++i) {
      const Step& step = steps.list[i];
      if (seen[step.kind]++ % strides[step.kind] != 0) continue;
      lengths[step.kind].emplace_back(step.length_ns, i);
      if (i > first_) waits_ns.push_back(DurationNs(WaitBefore(steps, i)));
    }
    for (const auto& [kind, count] : counts) {
      if (count < threshold::kFewestRepeats) continue;
      usual_[kind] = MedianOf(std::move(lengths[kind])).second;
      if (!main_kind_ || count > counts[*main_kind_]) main_kind_ = kind;
    }
    has_one_class_ = counts.size() == 1;
    if (!waits_ns.empty()) usual_wait_ns_ = MedianOf(std::move(waits_ns));
    FindChanges();
  }

  // A step of median length in the same class, and between the same lasting changes.
  std::optional<size_t> UsualFor(size_t position) const {
    if (position < first_ || position >= end_) return std::nullopt;
    const uint16_t kind = steps_.list[position].kind;
    return changes_.empty() || kind != main_kind_ ? usual_[kind]
                                                  : UsualAt(steps_.list[position].start_ns);
  }

  void AddSlowSteps(size_t process, std::vector<Incident>& found) const {
    Longest longest;
    const auto consider = [&](const Step& step, std::optional<size_t> position, size_t usual) {
      const int64_t usual_ns = steps_.list[usual].length_ns;
      const int64_t excess_ns = WrappingSub(step.length_ns, usual_ns);
      if (!longest.Takes(excess_ns) || Percent(excess_ns, usual_ns) < threshold::kSlowStepPercent)
        return;
      Incident incident{Incident::kSlowStep,    process,        position,
                        step.counted_from_ns(), step.length_ns, usual_ns};
      if (position) incident.contrasts = {{process, *position, usual}};
      longest.Add(std::move(incident));
    };
    for (size_t i = first_; i < end_; ++i) {
      if (const std::optional<size_t> usual = UsualFor(i)) consider(steps_.list[i], i, *usual);
    }
    // An untraced step has no class.
    if (const std::optional<size_t> usual = has_one_class_ ? UsualFor(first_) : std::nullopt) {
      for (Step step : steps_.untraced) {
        step.done_ns = step.end_ns = WrappingAdd(step.start_ns, step.length_ns);
        consider(step, std::nullopt, changes_.empty() ? *usual : UsualAt(step.start_ns));
      }
    }
    longest.MoveTo(found);
  }

  void AddWaits(size_t process, std::vector<Incident>& found) const {
    Longest longest;
    for (size_t i = first_ + 1; i < end_; ++i) {
      const Selection::Window wait = WaitBefore(steps_, i);
      const int64_t ns = DurationNs(wait);
      const std::optional<size_t> usual = UsualFor(i);
      if (!usual || ns <= steps_.list[*usual].length_ns ||
          ns / threshold::kUnusualWaitFactor <= usual_wait_ns_ ||
          !longest.Takes(WrappingSub(ns, usual_wait_ns_)))
        continue;
      longest.Add(
          {Incident::kWait, process, i, wait.start_ns, ns, usual_wait_ns_, {{process, i, *usual}}});
    }
    longest.MoveTo(found);
  }

  void AddChanges(size_t process, std::vector<Incident>& found) const {
    for (const auto& [start_ns, change] : changes_) {
      Incident& incident = found.emplace_back(Incident{
          Incident::kChange, process, change.first, start_ns,
          steps_.list[change.usual_after].length_ns, steps_.list[change.usual_before].length_ns});
      Contrast contrast{process, change.usual_after, change.usual_before};
      if (incident.excess_ns() < 0) std::swap(contrast.step, contrast.usual);
      incident.contrasts = {contrast};
    }
  }

  // A wait counts beside a usual step, so that a change is one of the job's pace.
  void AddChangesOfWaits(size_t process, std::vector<Incident>& found) const {
    if (!main_kind_ || end_ <= first_) return;
    const int64_t step_ns = steps_.list[usual_[*main_kind_].value_or(0)].length_ns;
    const auto wait_ns = [&](size_t i) { return DurationNs(WaitBefore(steps_, first_ + 1 + i)); };
    for (const LevelChange& change : FindLevelChanges(
             end_ - first_ - 1, [&](size_t i) { return WrappingAdd(step_ns, wait_ns(i)); })) {
      const size_t position = first_ + 1 + change.first;
      Contrast contrast{process, first_ + 1 + change.usual_after, first_ + 1 + change.usual_before};
      const int64_t ns = wait_ns(change.usual_after);
      const int64_t usual_ns = wait_ns(change.usual_before);
      if (ns < usual_ns) std::swap(contrast.step, contrast.usual);
      found.push_back({Incident::kChange,
                       process,
                       position,
                       WaitBefore(steps_, position).start_ns,
                       ns,
                       usual_ns,
                       {contrast},
                       /*is_between_steps=*/true});
    }
  }

 private:
  class Longest {
   public:
    bool Takes(int64_t excess_ns) const {
      return kept_.size() < kMostIncidentsOfAKind || excess_ns > kept_.back().excess_ns();
    }
    void Add(Incident incident) {
      const auto place = std::ranges::upper_bound(kept_, incident.excess_ns(), std::greater(),
                                                  &Incident::excess_ns);
      kept_.insert(place, std::move(incident));
      if (kept_.size() > kMostIncidentsOfAKind) kept_.pop_back();
    }
    void MoveTo(std::vector<Incident>& all) { std::ranges::move(kept_, std::back_inserter(all)); }

   private:
    std::vector<Incident> kept_;
  };

  void FindChanges() {
    std::vector<size_t> positions;
    for (size_t i = first_; i < end_ && !has_one_class_; ++i) {
      if (steps_.list[i].kind == main_kind_) positions.push_back(i);
    }
    const auto position_of = [&](size_t i) { return has_one_class_ ? first_ + i : positions[i]; };
    const auto length_of = [&](size_t i) { return steps_.list[position_of(i)].length_ns; };
    for (const LevelChange& change :
         FindLevelChanges(has_one_class_ ? end_ - first_ : positions.size(), length_of)) {
      int64_t start_ns = steps_.list[position_of(change.first)].start_ns;
      // It may have begun between the windows of a duty cycle.
      const auto untraced_from = [&](int64_t time_ns) {
        return std::ranges::lower_bound(steps_.untraced, time_ns, {}, &Step::start_ns);
      };
      const std::span<const Step> between(
          untraced_from(steps_.list[position_of(change.first - 1)].start_ns),
          untraced_from(start_ns));
      const size_t first = FirstAtNewLevel(
          between.size(), [&](size_t i) { return between[i].length_ns; },
          length_of(change.usual_before), length_of(change.usual_after));
      if (first < between.size()) start_ns = between[first].start_ns;
      changes_.emplace_back(start_ns,
                            LevelChange{position_of(change.first), position_of(change.usual_before),
                                        position_of(change.usual_after)});
    }
  }

  // The position of the usual step at this time. `changes_` must not be empty.
  size_t UsualAt(int64_t start_ns) const {
    for (const auto& [from_ns, change] : changes_) {
      if (start_ns < from_ns) return change.usual_before;
    }
    return changes_.back().second.usual_after;
  }

  const Steps& steps_;
  size_t first_;
  size_t end_;
  std::vector<std::optional<size_t>> usual_;  // By class.
  std::optional<uint16_t> main_kind_;
  bool has_one_class_ = false;
  // In the main class: when each began, and positions in the list.
  std::vector<std::pair<int64_t, LevelChange>> changes_;
  int64_t usual_wait_ns_ = 0;
};

// One stall holds up every rank of a job, and is one incident.
class Joiner {
 public:
  Joiner(const RunIndex& index, const std::vector<Steps>& steps) : index_(index), steps_(steps) {
    baselines.reserve(steps.size());
    for (const Steps& own : steps) baselines.emplace_back(own);
  }

  // Adds the longest of those that are no part of an earlier one.
  void Add(std::vector<Incident> candidates, std::vector<Incident>& found) {
    std::ranges::stable_sort(candidates, std::greater(), &Incident::excess_ns);
    std::vector<Incident> kept;
    for (Incident& incident : candidates) {
      if (kept.size() == kMostIncidentsOfAKind) break;
      if (incident.position && claimed_.contains({incident.process, *incident.position})) continue;
      AddPeers(incident);
      for (size_t i = 1; i < incident.contrasts.size(); ++i)
        claimed_.insert({incident.contrasts[i].process, incident.contrasts[i].step});
      kept.push_back(std::move(incident));
    }
    std::ranges::stable_sort(kept, std::greater(), &Incident::ns);
    std::ranges::move(kept, std::back_inserter(found));
  }

  // One change of a job shows in each rank, give or take a few steps.
  void AddChanges(std::vector<Incident> candidates, std::vector<Incident>& found) const {
    std::vector<Incident> kept;
    for (Incident& change : candidates) {
      const auto is_the_same = [&](const Incident& other) {
        const size_t own = change.position.value_or(0);
        const std::optional<size_t> same =
            SameStep(other.process, other.position.value_or(0), change.process);
        return other.process != change.process && same &&
               std::max(*same, own) - std::min(*same, own) < threshold::kStepsOfALevel;
      };
      if (kept.size() == kMostIncidentsOfAKind || std::ranges::any_of(kept, is_the_same)) continue;
      const Contrast own = change.contrasts.front();
      for (size_t process = 0; process < steps_.size(); ++process) {
        if (process != own.process)
          AddIfAsSlow(process, SameStep(own.process, own.step, process),
                      SameStep(own.process, own.usual, process), change);
      }
      kept.push_back(std::move(change));
    }
    std::ranges::stable_sort(kept, {}, [&](const Incident& change) {
      return WrappingAdd(change.start_ns, index_.streams[change.process].process.time_base_ns());
    });
    std::ranges::move(kept, std::back_inserter(found));
  }

  std::vector<Baseline> baselines;

 private:
  bool AddIfAsSlow(size_t process, std::optional<size_t> step, std::optional<size_t> usual,
                   Incident& incident) const {
    if (!step || !usual ||
        WrappingSub(PeriodNs(process, *step), PeriodNs(process, *usual)) <
            std::abs(incident.excess_ns() / 2))
      return false;
    incident.contrasts.push_back({process, *step, *usual});
    return true;
  }

  // A rank that stalls after a step's last collective holds the others up in their next step.
  void AddPeers(Incident& incident) const {
    if (incident.contrasts.empty()) return;
    const Contrast own = incident.contrasts.front();
    const int64_t middle_ns = WrappingAdd(WrappingAdd(incident.start_ns, incident.ns / 2),
                                          index_.streams[own.process].process.time_base_ns());
    for (size_t process = 0; process < steps_.size(); ++process) {
      if (process == own.process) continue;
      const std::vector<Step>& list = steps_[process].list;
      const auto meanwhile = std::ranges::upper_bound(
          list, WrappingSub(middle_ns, index_.streams[process].process.time_base_ns()), {},
          &Step::finish_ns);
      for (const std::optional<size_t> step :
           {SameStep(own.process, own.step, process),
            std::optional(static_cast<size_t>(meanwhile - list.begin()))}) {
        if (step && AddIfAsSlow(process, step, baselines[process].UsualFor(*step), incident)) break;
      }
    }
  }

  int64_t PeriodNs(size_t process, size_t position) const {
    return WrappingAdd(steps_[process].list[position].length_ns,
                       DurationNs(WaitBefore(steps_[process], position)));
  }

  // By number where the counts agree, since the clocks of traces may not. Else that which ends
  // nearest to it.
  std::optional<size_t> SameStep(size_t from, size_t position, size_t to) const {
    const std::vector<Step>& list = steps_[to].list;
    if (list.size() == steps_[from].list.size()) return position;
    const Step& step = steps_[from].list[position];
    const int64_t end_ns =
        WrappingSub(WrappingAdd(step.finish_ns(), index_.streams[from].process.time_base_ns()),
                    index_.streams[to].process.time_base_ns());
    auto nearest = std::ranges::lower_bound(list, end_ns, {}, &Step::finish_ns);
    if (nearest == list.begin() && nearest == list.end()) return std::nullopt;
    const auto distance_ns = [&](const Step& other) {
      return std::abs(static_cast<double>(other.finish_ns()) - static_cast<double>(end_ns));
    };
    if (nearest == list.end() ||
        (nearest != list.begin() && distance_ns(nearest[-1]) < distance_ns(*nearest)))
      --nearest;
    if (distance_ns(*nearest) > static_cast<double>(PeriodNs(from, position)) / 2)
      return std::nullopt;
    return static_cast<size_t>(nearest - list.begin());
  }

  const RunIndex& index_;
  const std::vector<Steps>& steps_;
  std::set<std::pair<size_t, size_t>> claimed_;
};

}  // namespace

Selection::Window WaitBefore(const Steps& steps, size_t position) {
  const int64_t start_ns = steps.list[position].counted_from_ns();
  if (position == 0 || steps.list[position - 1].until_ns != INT64_MAX) return {start_ns, start_ns};
  return {std::min(steps.list[position - 1].finish_ns(), start_ns), start_ns};
}

std::vector<Incident> FindIncidents(const RunIndex& index, const std::vector<Steps>& steps) {
  std::vector<Incident> found;
  if (steps.empty()) return found;
  Joiner joiner(index, steps);
  std::vector<Incident> slow;
  std::vector<Incident> waits;
  std::vector<Incident> changes;
  for (size_t i = 0; i < steps.size(); ++i) {
    joiner.baselines[i].AddSlowSteps(i, slow);
    joiner.baselines[i].AddChanges(i, changes);
    // A pause looks like a wait.
    if (index.streams[i].process.has_paused()) continue;
    joiner.baselines[i].AddWaits(i, waits);
    joiner.baselines[i].AddChangesOfWaits(i, changes);
  }
  joiner.Add(std::move(slow), found);
  joiner.Add(std::move(waits), found);
  joiner.AddChanges(std::move(changes), found);
  return found;
}

}  // namespace brick

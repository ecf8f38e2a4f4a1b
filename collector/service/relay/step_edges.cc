#include "collector/service/relay/step_edges.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/names/framework_names.h"
#include "collector/trace/model/range_name.h"

namespace brick::relay {
namespace {

constexpr size_t kMostPoints = 4096;
constexpr int64_t kPatientGaps = 3;

}  // namespace

bool StepEdges::Pass(Key key, size_t depth, int64_t time_ns) {
  if (points_.size() == kMostPoints && !points_.contains(key)) return false;
  Point& point = points_.try_emplace(key, Point{depth, 0, time_ns, time_ns}).first->second;
  ++point.count;
  // It fades, so that a first step's compiling is soon forgotten.
  point.longest_gap_ns =
      std::max(point.longest_gap_ns - point.longest_gap_ns / 4, time_ns - point.last_ns);
  point.last_ns = time_ns;
  return key == chosen_ && depth == point.depth;
}

bool StepEdges::OnRange(const std::string& name, size_t depth, int64_t start_ns) {
  // Folding a name takes microseconds, so names that differ only in their numbers share one fold.
  // So do those whose brackets have numbers, as a server's have for a batch's size or a request.
  std::string letters(RangeName(name).label());
  if (const size_t bracket = letters.find_first_of("[(");
      letters.find_first_of("0123456789", bracket) != std::string::npos)
    letters.replace(bracket, std::string::npos, "[#");
  std::erase_if(letters, absl::ascii_isdigit);
  if (series_.size() == kMostPoints) series_.clear();
  const auto [entry, added] = series_.try_emplace(absl::Hash<std::string>()(letters));
  std::optional<uint64_t>& series = entry->second;
  if (added) {
    const std::string brick = BrickName(name);
    if (NamesAStep(brick)) series = absl::Hash<std::string>()(StepSeriesOf(brick));
  }
  return series && Pass({kRange, *series}, depth, start_ns);
}

bool StepEdges::OnSync(int64_t stack, int64_t end_ns) {
  if (!Pass({kSync, static_cast<uint64_t>(stack)}, 0, end_ns)) return false;
  awaits_replay_ = std::exchange(has_replayed_, false);
  return !awaits_replay_;
}

bool StepEdges::OnReplay(int64_t start_ns) {
  has_replayed_ = true;
  const bool is_chosen = Pass({kReplay, 0}, 0, start_ns);
  return std::exchange(awaits_replay_, false) || is_chosen;
}

std::optional<int64_t> StepEdges::Choose(int64_t now_ns) {
  // The relay reads events this long after they happen.
  constexpr int64_t kLagNs = 100'000'000;
  const auto patience_ns = [](const Point& point) {
    return kPatientGaps * point.longest_gap_ns + kLagNs;
  };
  const auto rank = [&](Key key) {
    const Point& point = points_.at(key);
    return std::tuple(key.first, point.depth, -(point.last_ns - point.first_ns) / (point.count - 1),
                      key.second);
  };
  std::optional<Key> best = chosen_;
  for (const auto& [key, point] : points_) {
    if (!chosen_ && point.count >= 2 && now_ns - point.last_ns <= patience_ns(point) &&
        (!best || rank(key) < rank(*best)))
      best = key;
  }
  chosen_ = best;
  return chosen_ ? std::optional(patience_ns(points_.at(*chosen_))) : std::nullopt;
}

void StepEdges::Abandon() {
  if (chosen_) points_.erase(*chosen_);
  chosen_.reset();
  awaits_replay_ = false;
}

}  // namespace brick::relay

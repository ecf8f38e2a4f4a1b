// The part of a report's idle time that a finding is about, and where the host was in it.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <functional>
#include <map>
#include <string>

#include "collector/analysis/findings/grounds.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/analysis/summary/rows/site_sums.h"

namespace brick {

class ChosenIdle {
 public:
  using Row = v1::Report::Idle;
  using Weight = std::function<int64_t(const Row&)>;
  // The last two make up kSteady.
  enum class Gaps { kWarmUp, kSteady, kShort, kStalls };

  // `is_chosen` lives on in the grounds, so it must own what it uses.
  ChosenIdle(const v1::Report& report, Gaps gaps, std::function<bool(const Row&)> is_chosen);

  int64_t ns() const { return ns_; }
  int64_t NsOf(Cause cause) const;
  // How much of a row is chosen. It must not outlive this.
  Weight weight() const;
  // The state that has over half of the time, or "".
  std::string MainState() const;
  Sites sites() const;
  Grounds grounds() const;

 private:
  const v1::Report& report_;
  Gaps gaps_;
  std::function<bool(const Row&)> is_chosen_;
  absl::flat_hash_set<const Row*> rows_;
  int64_t ns_ = 0;
  std::map<std::string, int64_t> states_;
  std::map<uint32_t, std::map<std::string, int64_t>> sites_;  // By position, and then by state.
};

}  // namespace brick

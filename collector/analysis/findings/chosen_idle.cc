#include "collector/analysis/findings/chosen_idle.h"

#include <utility>

#include "collector/analysis/summary/rows/places.h"

namespace brick {
namespace {

using Gaps = ChosenIdle::Gaps;

int64_t TimeIn(Gaps gaps, const auto& row) {
  const int64_t steady_ns = WrappingSub(row.ns(), row.warm_up_ns());
  return gaps == Gaps::kWarmUp   ? row.warm_up_ns()
         : gaps == Gaps::kSteady ? steady_ns
         : gaps == Gaps::kStalls ? row.stall_ns()
                                 : WrappingSub(steady_ns, row.stall_ns());
}

}  // namespace

ChosenIdle::ChosenIdle(const v1::Report& report, Gaps gaps,
                       std::function<bool(const Row&)> is_chosen)
    : report_(report), gaps_(gaps), is_chosen_(std::move(is_chosen)) {
  for (const Row& row : report.idle()) {
    if (TimeIn(gaps, row) == 0 || !is_chosen_(row)) continue;
    rows_.insert(&row);
    Merge(ns_, TimeIn(gaps, row));
    for (const Row::Part& part : row.parts()) {
      Merge(states_[part.state()], TimeIn(gaps, part));
      if (part.has_site()) Merge(sites_[part.site()][part.state()], TimeIn(gaps, part));
    }
  }
}

int64_t ChosenIdle::NsOf(Cause cause) const {
  int64_t ns = 0;
  for (const Row* row : rows_) Merge(ns, row->cause() == cause ? TimeIn(gaps_, *row) : 0);
  return ns;
}

ChosenIdle::Weight ChosenIdle::weight() const {
  return [this](const Row& row) { return rows_.contains(&row) ? TimeIn(gaps_, row) : 0; };
}

std::string ChosenIdle::MainState() const {
  const std::vector<Place> states = Ranked(states_);
  return !states.empty() && states[0].ns > ns_ / 2 ? states[0].name : "";
}

Grounds ChosenIdle::grounds() const {
  return {.has_wait = [gaps = gaps_, is_chosen = is_chosen_](const Grounds::Wait& wait) {
    return TimeIn(gaps, wait.row) != 0 && is_chosen(wait.row);
  }};
}

Sites ChosenIdle::sites() const {
  Sites sites;
  for (const auto& [position, states] : sites_) {
    v1::Site& site = sites.emplace_back(report_.host_sites(static_cast<int>(position)));
    WriteStates(states, site);
    site.set_idle_ns(0);
    for (const auto& [state, ns] : states) site.set_idle_ns(WrappingAdd(site.idle_ns(), ns));
  }
  return LongestOf(std::move(sites), ns_);
}

}  // namespace brick

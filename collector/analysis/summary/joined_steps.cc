#include "collector/analysis/summary/joined_steps.h"

#include <algorithm>
#include <map>

#include "collector/analysis/steps/thresholds.h"

namespace brick {
namespace {

using IncidentRow = v1::Report::Steps::Incident;

// One input's view of an incident.
struct Sighting {
  double excess_ns() const {
    return std::abs(static_cast<double>(row.ns()) - static_cast<double>(row.usual_ns()));
  }

  IncidentRow row;
  SiteTimes sites;
  size_t input;
};

// A rank that stalls after a step's last collective holds the others up in their next step, so
// times count as well as numbers.
bool IsOneIncident(const IncidentRow& a, const IncidentRow& b, bool is_a_change) {
  const double steps = std::abs(static_cast<double>(a.index()) - static_cast<double>(b.index()));
  if (a.has_index() && b.has_index() &&
      steps < (is_a_change ? static_cast<double>(threshold::kStepsOfALevel) : 1))
    return true;
  const auto end_ns = [](const IncidentRow& row) {
    return WrappingAdd(row.start_unix_ns(), row.ns());
  };
  return !is_a_change && a.has_start_unix_ns() && b.has_start_unix_ns() &&
         WrappingSub(std::min(end_ns(a), end_ns(b)),
                     std::max(a.start_unix_ns(), b.start_unix_ns())) > std::max(a.ns(), b.ns()) / 2;
}

// An input names a process only if that lost the time outside collectives. Where several do, the
// cause is in the only one that lost it in another place than the others.
Sighting WithItsCause(std::vector<Sighting> all) {
  std::vector<size_t> named;
  std::vector<std::string> places;
  for (size_t i = 0; i < all.size(); ++i) {
    const IncidentRow& row = all[i].row;
    if ((!row.has_rank() && !row.has_pid()) || all[i].excess_ns() < all[0].excess_ns() / 2)
      continue;
    named.push_back(i);
    places.push_back(row.differences().empty() ? "" : row.differences(0).name());
  }
  if (const std::optional<size_t> odd = OddOneOut(places)) return std::move(all[named[*odd]]);
  Sighting any = std::move(all[named.empty() ? 0 : named[0]]);
  any.row.clear_rank();
  any.row.clear_pid();
  return any;
}

std::vector<Sighting> JoinSightings(std::vector<Sighting> sightings, bool are_changes) {
  std::ranges::stable_sort(sightings, std::greater(), &Sighting::excess_ns);
  std::vector<std::vector<Sighting>> incidents;
  for (Sighting& sighting : sightings) {
    const auto same = std::ranges::find_if(incidents, [&](const std::vector<Sighting>& known) {
      return known[0].input != sighting.input &&
             IsOneIncident(known[0].row, sighting.row, are_changes);
    });
    if (same != incidents.end()) {
      same->push_back(std::move(sighting));
    } else if (incidents.size() < kMostIncidentsOfAKind) {
      incidents.emplace_back().push_back(std::move(sighting));
    }
  }
  std::vector<Sighting> joined;
  joined.reserve(incidents.size());
  for (std::vector<Sighting>& incident : incidents)
    joined.push_back(WithItsCause(std::move(incident)));
  std::ranges::stable_sort(joined, std::greater(), [&](const Sighting& one) {
    return are_changes ? ~one.row.start_unix_ns() : one.row.ns();
  });
  return joined;
}

}  // namespace

StepFigures JoinStepFigures(std::vector<StepFigures> inputs) {
  StepFigures job =
      std::ranges::max(inputs, {}, [](const StepFigures& one) { return one.row.count(); });
  job.sites.resize(job.row.has_slowest() ? 1 : 0);
  std::array<std::vector<Sighting>, 3> sightings;
  for (size_t input = 0; input < inputs.size(); ++input) {
    StepFigures& own = inputs[input];
    job.processes.merge(own.processes);
    for (std::string& name : own.names) {
      if (std::ranges::count(job.names, name) == 0) job.names.push_back(std::move(name));
    }
    size_t next = own.row.has_slowest() ? 1 : 0;
    const auto lists = IncidentLists(own.row);
    for (size_t kind = 0; kind < lists.size(); ++kind) {
      for (IncidentRow& row : *lists[kind])
        sightings[kind].push_back(
            {std::move(row), next < own.sites.size() ? std::move(own.sites[next++]) : SiteTimes(),
             input});
    }
  }
  const auto lists = IncidentLists(job.row);
  for (size_t kind = 0; kind < lists.size(); ++kind) {
    lists[kind]->Clear();
    for (Sighting& one : JoinSightings(std::move(sightings[kind]), kind == Incident::kChange)) {
      *lists[kind]->Add() = std::move(one.row);
      job.sites.push_back(std::move(one.sites));
    }
  }
  return job;
}

}  // namespace brick

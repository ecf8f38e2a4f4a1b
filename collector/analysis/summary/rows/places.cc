#include "collector/analysis/summary/rows/places.h"

#include <absl/container/node_hash_map.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/names/category.h"
#include "collector/analysis/names/framework_names.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/base/figures.h"
#include "collector/trace/model/events.h"

namespace brick {
namespace {

constexpr double kNearlyAllPercent = 80;
constexpr size_t kListed = 3;
constexpr double kListedPercentOfFirst = 10;

struct Part {
  const v1::Report::Idle* row;
  int64_t ns;
  int depth = 0;  // Of the next name on its path.
};

}  // namespace

std::vector<Place> Ranked(const std::map<std::string, int64_t>& ns_by_name) {
  std::vector<Place> places;
  for (const auto& [name, ns] : ns_by_name) {
    if (ns > 0) places.push_back({name, ns});
  }
  std::ranges::stable_sort(places, std::greater(), &Place::ns);
  return places;
}

std::vector<Place> IdlePlaces(const v1::Report& report,
                              const std::function<int64_t(const v1::Report::Idle&)>& weight) {
  return IdlePlaces(report.idle(), report.steps().name(), weight);
}

std::vector<Place> IdlePlaces(const google::protobuf::RepeatedPtrField<v1::Report::Idle>& rows,
                              const std::string& step_name,
                              const std::function<int64_t(const v1::Report::Idle&)>& weight) {
  std::vector<Part> parts;
  Tally total;
  for (const v1::Report::Idle& row : rows) {
    if (const int64_t ns = weight(row); ns > 0) total += {1, parts.emplace_back(Part{&row, ns}).ns};
  }
  absl::node_hash_map<std::string, std::string> plain_names;  // Empty for a step.
  const auto plain = [&](const std::string& name) -> const std::string& {
    const auto [entry, added] = plain_names.try_emplace(name);
    if (added && name != step_name && !NamesAStep(name)) entry->second = WithoutIndexes(name);
    return entry->second;
  };

  std::map<std::pair<std::string, std::string>, int64_t> places;
  std::string around;  // The last brick passed over, and the last that is no operator.
  std::string owner;
  const auto label = [&](const std::string& name, bool is_vague) {
    return std::pair(name, is_vague && owner != name ? owner : "");
  };
  while (!parts.empty()) {
    std::map<std::string, std::pair<int64_t, std::vector<Part>>> inside;
    for (Part part : parts) {
      const v1::Report::Idle& row = *part.row;
      while (part.depth < row.path_size() && plain(row.path(part.depth)).empty()) ++part.depth;
      if (part.depth == row.path_size()) {
        const bool is_call = row.cause() != Cause::kUntraced &&
                             (row.path().empty() || row.name() != *row.path().rbegin());
        int64_t& ns = places[is_call || around.empty() ? label(row.name(), true)
                                                       : label(around, NamesAnOperator(around))];
        ns = WrappingAdd(ns, part.ns);
        continue;
      }
      auto& [ns, group] = inside[plain(row.path(part.depth++))];
      ns = WrappingAdd(ns, part.ns);
      group.push_back(part);
    }
    parts.clear();
    for (auto& [name, group] : inside) {
      if (Percent(group.first, total.gpu_ns) >= kNearlyAllPercent && !NamesTheInput(name)) {
        parts = std::move(group.second);
        around = name;
      } else {
        int64_t& ns = places[label(name, NamesAnOperator(name))];
        ns = WrappingAdd(ns, group.first);
      }
    }
    if (!NamesAnOperator(around)) owner = around;
  }
  std::vector<Place> ranked;
  ranked.reserve(places.size());
  for (const auto& [names, ns] : places) ranked.push_back({names.first, ns, names.second});
  std::ranges::stable_sort(ranked, std::greater(), &Place::ns);
  return ranked;
}

std::optional<Place> LongestOperator(
    const v1::Report& report, const std::function<int64_t(const v1::Report::Idle&)>& weight) {
  std::map<std::string, int64_t> operators;
  for (const v1::Report::Idle& row : report.idle()) {
    const int64_t ns = weight(row);
    if (ns <= 0) continue;
    const auto name = std::ranges::find_if(
        row.path(), [](const std::string& brick) { return NamesAnOperator(brick); });
    if (name != row.path().end()) operators[*name] = WrappingAdd(operators[*name], ns);
  }
  if (operators.empty()) return std::nullopt;
  return Ranked(operators).front();
}

std::string ListPlaces(const std::vector<Place>& places) {
  std::vector<Place> listed;
  for (const Place& place : places) {
    if (listed.size() < kListed && Percent(place.ns, places[0].ns) >= kListedPercentOfFirst)
      listed.push_back(place);
  }
  const bool has_one_owner =
      listed.size() > 1 && !listed[0].owner.empty() &&
      std::ranges::count(listed, listed[0].owner, &Place::owner) == std::ssize(listed);
  std::string list;
  for (const Place& place : listed) {
    absl::StrAppend(&list, list.empty() ? "" : ", ", has_one_owner ? place.name : place.Label(),
                    " (", FormatDuration(place.ns), ")");
  }
  return has_one_owner ? absl::StrCat(list, ", all in ", listed[0].owner) : list;
}

}  // namespace brick

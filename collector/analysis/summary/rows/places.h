// Names the places in a program that hold most of some time.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "report.pb.h"

namespace brick {

struct Place {
  std::string Label() const { return owner.empty() ? name : name + " in " + owner; }

  std::string name;
  int64_t ns = 0;
  std::string owner = {};  // The brick around a name that says too little alone.
};

// Longest first.
std::vector<Place> Ranked(const std::map<std::string, int64_t>& ns_by_name);

// Groups idle time by the outermost brick that tells its parts apart: a step is passed over, and so
// is a brick that holds nearly all. `weight` says how much of a row counts.
std::vector<Place> IdlePlaces(const v1::Report& report,
                              const std::function<int64_t(const v1::Report::Idle&)>& weight);
std::vector<Place> IdlePlaces(const google::protobuf::RepeatedPtrField<v1::Report::Idle>& rows,
                              const std::string& step_name,
                              const std::function<int64_t(const v1::Report::Idle&)>& weight);

// The operator, called by the program itself, in which most of the idle time falls.
std::optional<Place> LongestOperator(const v1::Report& report,
                                     const std::function<int64_t(const v1::Report::Idle&)>& weight);

// "a (12 ms), b (3 ms)": the first few that matter.
std::string ListPlaces(const std::vector<Place>& places);

}  // namespace brick

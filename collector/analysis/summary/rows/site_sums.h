// Adds up time by the line of the program that it belongs to.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "collector/analysis/summary/rows/summarised_run.h"

namespace brick {

using Sites = std::vector<v1::Site>;

// The report's words for what the host was doing. Inside a CUDA call it is not sampled.
const char* NameOf(HostState state);
inline constexpr const char* kWorkerState = "worker";
// "waiting for the GIL". Empty for an unknown state.
std::string DescribeState(const std::string& name);

class SiteSums {
 public:
  enum Measure { kIdle, kGpu };
  using Key = std::pair<uint32_t, bool>;  // An id of a site, and Site.is_next_launch.
  struct Origin {
    size_t process;
    Summary::StackId stack;
    bool is_next_launch = false;
  };

  SiteSums(const SummarisedRun& run, Measure measure) : run_(run), measure_(measure) {}

  // A count of 0 is not shown. Time without a site still counts as a part of the whole.
  std::optional<Key> Add(const Origin& origin, Tally tally, const char* state = nullptr);

  // Longest first, those with any time.
  std::vector<std::pair<Key, v1::Site>> All() const;
  // The first few, each with its share.
  Sites Longest() const;

 private:
  struct Sums {
    Tally tally;
    std::map<std::string, int64_t> states;
    std::map<std::pair<size_t, Summary::StackId>, int64_t> stacks;
  };

  const SummarisedRun& run_;
  Measure measure_;
  int64_t all_ns_ = 0;
  std::map<Key, Sums> sums_;
};

// Whether a finding's text has room for one of its sites.
bool IsWorthNaming(const v1::Site& site, const v1::Report::Finding& finding);
// Keeps the longest few of `sites`, and gives each its share of `all_ns`.
Sites LongestOf(Sites sites, int64_t all_ns);
void WriteStates(const std::map<std::string, int64_t>& states, v1::Site& site);

}  // namespace brick

// Where the work that shows one pattern was launched.
#pragma once

#include <string>
#include <vector>

#include "collector/analysis/summary/rows/places.h"
#include "collector/analysis/summary/rows/site_sums.h"

namespace brick {

class Suspects {
 public:
  Suspects(const SummarisedRun& run, Pattern pattern);

  const Tally& total() const { return total_; }
  // By the Python function or the module that launched it, else by its innermost brick. Work in no
  // brick is left out.
  std::vector<Place> Places() const;
  std::vector<Place> Kernels() const;
  std::string Longest() const;  // Of those.
  Sites LaunchSites() const;

 private:
  struct Row {
    size_t process;
    Suspect suspect;
    Tally tally;
  };

  const SummarisedRun& run_;
  Tally total_;
  std::vector<Row> rows_;
};

}  // namespace brick

// The time of every step, and each process's GPU time in it, in a size that does not grow with the
// run.
#pragma once

#include "collector/analysis/report/selection.h"
#include "explorer.pb.h"

namespace brick::explorer {

class StepChart final : public Observer {
 public:
  // It writes to `data` as it goes.
  StepChart(const Chosen& chosen, const v1::Report& report, v1::Explorer& data);

  void OnPlaced(size_t process, const PlacedWork& placed) override;

 private:
  const Chosen& chosen_;
  v1::Explorer& data_;
  size_t first_index_ = 0;
  size_t group_size_ = 1;
};

}  // namespace brick::explorer

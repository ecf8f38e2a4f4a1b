// A quantity's value in each step, and whether two runs differ in it by more than noise.
#pragma once

#include <cstddef>
#include <optional>
#include <tuple>
#include <vector>

namespace brick {

// Neighbouring steps are alike, so many steps are taken as the means of a few stretches.
class Samples {
 public:
  static auto Fields(auto& self) { return std::tie(self.steps_, self.sums_); }
  bool IsValid() const;

  Samples() = default;
  explicit Samples(size_t steps);

  // The stretch that holds a step. All Samples with one number of steps agree on it.
  size_t StretchOf(size_t step) const { return step * sums_.size() / steps_; }
  void AddToStretch(size_t stretch, double value) { sums_[stretch] += value; }
  void Add(size_t step, double value) { AddToStretch(StretchOf(step), value); }
  // For what lies between a step and the next. The last step has no next, and gets their mean.
  void AddAfter(size_t step, double value) {
    Add(step, value);
    Add(steps_ - 1, value / static_cast<double>(steps_ - 1));
  }
  // An empty one is all zeros.
  void Add(const Samples& more, double weight = 1);

  size_t steps() const { return steps_; }
  double Mean() const;
  // Half the width of Welch's interval for the difference of two means. It needs two steps of each.
  friend std::optional<double> Margin(const Samples& a, const Samples& b, double confidence);
  // How many steps of each would narrow that to `margin`.
  friend double StepsForMargin(const Samples& a, const Samples& b, double confidence,
                               double margin);

 private:
  double VarianceOfMean() const;

  size_t steps_ = 0;
  std::vector<double> sums_;
};

}  // namespace brick

#include "collector/analysis/diff/samples.h"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numeric>

namespace brick {
namespace {

constexpr size_t kMaxStretches = 20;

// Two-sided.
double StudentsT(double confidence, int degrees) {
  // In `long double`, Boost fills tables whenever brickctl starts, and they overflow under
  // valgrind.
  using InDouble = boost::math::policies::policy<boost::math::policies::promote_double<false>>;
  return quantile(boost::math::students_t_distribution<double, InDouble>(degrees),
                  (1 + confidence) / 2);
}

}  // namespace

Samples::Samples(size_t steps) : steps_(steps), sums_(std::min(steps, kMaxStretches)) {}

bool Samples::IsValid() const { return sums_.size() == std::min(steps_, kMaxStretches); }

void Samples::Add(const Samples& more, double weight) {
  if (sums_.empty()) *this = Samples(more.steps_);
  for (size_t i = 0; i < more.sums_.size(); ++i) sums_[i] += weight * more.sums_[i];
}

double Samples::Mean() const {
  return steps_ == 0
             ? 0
             : std::accumulate(sums_.begin(), sums_.end(), 0.0) / static_cast<double>(steps_);
}

double Samples::VarianceOfMean() const {
  const size_t count = sums_.size();
  const auto first_step = [&](size_t stretch) { return (stretch * steps_ + count - 1) / count; };
  const double mean = Mean();
  double squares = 0;
  for (size_t i = 0; i < count; ++i) {
    const auto size = static_cast<double>(first_step(i + 1) - first_step(i));
    squares += size * std::pow(sums_[i] / size - mean, 2);
  }
  return squares / static_cast<double>((count - 1) * steps_);
}

std::optional<double> Margin(const Samples& a, const Samples& b, double confidence) {
  if (a.sums_.size() < 2 || b.sums_.size() < 2) return std::nullopt;
  const double left = a.VarianceOfMean();
  const double right = b.VarianceOfMean();
  if (left + right == 0) return 0;
  const double degrees =
      std::pow(left + right, 2) / (left * left / static_cast<double>(a.sums_.size() - 1) +
                                   right * right / static_cast<double>(b.sums_.size() - 1));
  return StudentsT(confidence, std::max(1, static_cast<int>(degrees + 1e-6))) *
         std::sqrt(left + right);
}

double StepsForMargin(const Samples& a, const Samples& b, double confidence, double margin) {
  const double variance = a.VarianceOfMean() * static_cast<double>(a.steps_) +
                          b.VarianceOfMean() * static_cast<double>(b.steps_);
  return variance * std::pow(StudentsT(confidence, kMaxStretches - 1) / margin, 2);
}

}  // namespace brick

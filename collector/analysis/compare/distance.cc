#include "collector/analysis/compare/distance.h"

#include <algorithm>
#include <cmath>

#include "collector/analysis/names/vocabulary.h"

namespace brick {
namespace {

using Pair = v1::Comparison::Pair;

// The projection is this many sketches, each of which keeps the squared norm on average.
constexpr double kSketches = 2;
constexpr uint64_t kValuesAtOnce = 1 << 16;
// A norm that was summed in floats is right to this share.
constexpr double kRounding = 1e-6;

double Finite(double value) { return std::isfinite(value) ? value : 0; }

bool IsSame(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

// Over the first `count` values. As in the projection, one that is not finite counts as 0.
double DistanceOfValues(const LoadedTensor& a, const LoadedTensor& b, uint64_t count, Pair& pair) {
  long double squares = 0;
  double largest = 0;
  for (uint64_t first = 0; first < count; first += kValuesAtOnce) {
    const uint64_t wanted = std::min(kValuesAtOnce, count - first);
    const std::vector<double> left = a.log.Values(a.entry, a.tensor, first, wanted);
    const std::vector<double> right = b.log.Values(b.entry, b.tensor, first, wanted);
    for (size_t i = 0; i < std::min(left.size(), right.size()); ++i) {
      if (IsSame(left[i], right[i])) continue;
      const long double difference = Finite(left[i]) - Finite(right[i]);
      squares += difference * difference;
      const double gap =
          std::isfinite(left[i] - right[i]) ? std::abs(left[i] - right[i]) : INFINITY;
      if (gap <= largest) continue;
      largest = gap;
      v1::Comparison::Element& element = *pair.mutable_largest_difference();
      element.set_index(first + i);
      element.set_a(left[i]);
      element.set_b(right[i]);
    }
  }
  return static_cast<double>(std::sqrt(squares));
}

double DistanceOfProjections(const v1::Tensor& a, const v1::Tensor& b) {
  long double squares = 0;
  for (int i = 0; i < std::min(a.projection_size(), b.projection_size()); ++i) {
    const long double difference = a.projection(i) - b.projection(i);
    squares += difference * difference;
  }
  return static_cast<double>(std::sqrt(squares / kSketches));
}

// The norm of f64 values may overflow, though none of them does.
double Scale(const v1::Tensor& tensor) {
  return std::isfinite(tensor.l2()) ? tensor.l2()
                                    : std::max(std::abs(tensor.min()), std::abs(tensor.max()));
}

// What no two tensors with these summaries can be closer than.
double LeastDistance(const v1::Tensor& a, const v1::Tensor& b) {
  const double by_norms = Finite(std::abs(a.l2() - b.l2())) - kRounding * Scale(a);
  const bool has_same_values = a.not_finite_hash() == b.not_finite_hash();
  return std::max({0.0, by_norms, has_same_values ? std::abs(a.min() - b.min()) : 0,
                   has_same_values ? std::abs(a.max() - b.max()) : 0});
}

}  // namespace

Pair Measure(const LoadedTensor& a, const LoadedTensor& b, double tolerance) {
  Pair pair;
  const v1::Tensor& left = a.tensor;
  const v1::Tensor& right = b.tensor;
  if (left.count() != right.count()) {
    pair.set_reason(WordFor(Mismatch::kCount));
    return pair;
  }
  const uint64_t kept =
      std::min(TensorLog::KeptCount(a.entry, left), TensorLog::KeptCount(b.entry, right));
  const double scale = Scale(left) > 0 ? Scale(left) : Scale(right);
  const auto relative = [&](double distance) { return distance == 0 ? 0 : distance / scale; };
  double distance = DistanceOfValues(a, b, kept, pair);
  pair.set_exact(kept == left.count());
  if (!pair.exact()) {
    const double least = std::max(distance, LeastDistance(left, right));
    pair.set_at_least(relative(least));
    distance = std::clamp(DistanceOfProjections(left, right), least,
                          std::max(least, left.l2() + right.l2()));
  }
  pair.set_distance(relative(distance));
  const bool differs_in_kind = left.not_finite_hash() != right.not_finite_hash();
  if (differs_in_kind && left.nan_count() + right.nan_count() > 0 &&
      (left.nan_count() != right.nan_count() || left.inf_count() + right.inf_count() == 0)) {
    pair.set_reason(WordFor(Mismatch::kNan));
  } else if (differs_in_kind) {
    pair.set_reason(WordFor(Mismatch::kInf));
  } else if (!(pair.distance() <= tolerance)) {
    pair.set_reason(WordFor(Mismatch::kDistance));
  }
  return pair;
}

}  // namespace brick

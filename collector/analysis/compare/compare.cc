#include "collector/analysis/compare/compare.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>

#include <tuple>

#include "collector/analysis/compare/distance.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/base/figures.h"
#include "collector/trace/model/versions.h"

namespace brick {
namespace {

using Entry = TensorLog::Entry;
using Pair = v1::Comparison::Pair;

// An estimate is within this share of the truth 99 times in 100.
constexpr double kEstimateError = 0.17;

class Comparer {
 public:
  Comparer(const TensorLog& a, const TensorLog& b, double tolerance) : a_(a), b_(b) {
    result_.set_schema_version(kSchemaVersion);
    result_.set_tolerance(tolerance);
  }

  v1::Comparison Run() && {
    absl::flat_hash_map<Key, const Entry*> unmatched;
    for (const Entry& entry : a_.entries()) {
      if (!entry.in_capture) unmatched.emplace(KeyOf(a_, entry), &entry);
    }
    for (const Entry& entry : b_.entries()) {
      if (entry.in_capture) {
        *result_.add_skipped() = LoadedTensor(b_, entry).Describe();
      } else if (const auto partner = unmatched.extract(KeyOf(b_, entry))) {
        Add({a_, *partner.mapped()}, {b_, entry});
      } else {
        *result_.add_only_in_b() = LoadedTensor(b_, entry).Describe();
      }
    }
    for (const Entry& entry : a_.entries()) {
      if (entry.in_capture) {
        *result_.add_skipped() = LoadedTensor(a_, entry).Describe();
      } else if (unmatched.contains(KeyOf(a_, entry))) {
        *result_.add_only_in_a() = LoadedTensor(a_, entry).Describe();
      }
    }
    if (last_agreement_) *result_.mutable_last_agreement() = Described(*last_agreement_);
    if (largest_passed_) *result_.mutable_largest_passed() = Described(*largest_passed_);
    AddWarnings();
    return std::move(result_);
  }

 private:
  using Key = std::tuple<int32_t, absl::string_view, std::optional<uint64_t>, int64_t>;
  struct Measured {
    Pair pair;
    const Entry* a;
    const Entry* b;
  };

  // A run of one process has no use for its rank, unless the other run has several.
  Key KeyOf(const TensorLog& log, const Entry& entry) const {
    return {
        a_.has_ranks() || b_.has_ranks() ? log.rank(entry).value_or(log.has_ranks() ? -1 : 0) : 0,
        log.name(entry), entry.position, entry.occurrence};
  }

  Pair Described(const Measured& measured) const {
    Pair pair = measured.pair;
    pair.set_name(b_.name(*measured.b));
    if (measured.b->position) pair.set_position(*measured.b->position);
    pair.set_occurrence(measured.b->occurrence);
    *pair.mutable_a() = LoadedTensor(a_, *measured.a).Describe();
    *pair.mutable_b() = LoadedTensor(b_, *measured.b).Describe();
    return pair;
  }

  void Add(const LoadedTensor& a, const LoadedTensor& b) {
    if (!a.tensor.skipped().empty() || !b.tensor.skipped().empty()) {
      *result_.add_skipped() = (b.tensor.skipped().empty() ? a : b).Describe();
      return;
    }
    result_.set_matched(result_.matched() + 1);
    const double tolerance = result_.tolerance();
    const Measured measured{Measure(a, b, tolerance), &a.entry, &b.entry};
    const Pair& pair = measured.pair;
    if ((!pair.has_reason() || pair.reason() == Mismatch::kDistance) && pair.has_at_least() &&
        pair.at_least() <= tolerance &&
        std::abs(pair.distance() - tolerance) < kEstimateError * tolerance)
      ++too_close_;
    if (!pair.has_reason()) {
      if (b.tensor.nan_count() > 0) ++shared_nans_;
      if (!result_.has_first_divergence()) last_agreement_ = measured;
      if (!largest_passed_ || pair.distance() > largest_passed_->pair.distance())
        largest_passed_ = measured;
      return;
    }
    Pair& row = *result_.add_divergences() = Described(measured);
    if (result_.has_first_divergence()) return;
    a_.AddKernelsBefore(a.entry, *row.mutable_a());
    b_.AddKernelsBefore(b.entry, *row.mutable_b());
    *result_.mutable_first_divergence() = row;
  }

  void AddWarnings() {
    if (too_close_ > 0) {
      result_.add_warnings(Counted(too_close_, "estimated distance is", "estimated distances are") +
                           " too near the tolerance to be sure. Record both runs with "
                           "BRICK_TENSOR_VALUES=all for exact ones");
    }
    if (shared_nans_ > 0) {
      result_.add_warnings(Counted(shared_nans_, "tensor has", "tensors have") +
                           " NaNs in the same places in both runs, which counts as agreement");
    }
  }

  const TensorLog& a_;
  const TensorLog& b_;
  v1::Comparison result_;
  std::optional<Measured> last_agreement_;
  std::optional<Measured> largest_passed_;
  int64_t too_close_ = 0;
  int64_t shared_nans_ = 0;
};

}  // namespace

v1::Comparison Compare(const TensorLog& a, const std::string& a_name, const TensorLog& b,
                       const std::string& b_name, double tolerance) {
  v1::Comparison result = Comparer(a, b, tolerance).Run();
  for (const std::string& warning : a.warnings())
    result.add_warnings(absl::StrCat(a_name, ": ", warning));
  for (const std::string& warning : b.warnings())
    result.add_warnings(absl::StrCat(b_name, ": ", warning));
  return result;
}

v1::TensorList ListTensors(const TensorLog& log) {
  v1::TensorList list;
  list.set_schema_version(kSchemaVersion);
  v1::TensorList::Summary& summary = *list.mutable_summary();
  for (const Entry& entry : log.entries()) {
    const v1::LoggedTensor& row = *list.add_tensors() = LoadedTensor(log, entry).Describe();
    if (row.has_l2() && (!summary.has_largest_norm() || row.l2() > summary.largest_norm().l2()))
      *summary.mutable_largest_norm() = row;
    if (row.inf_count() > 0 && !summary.has_first_inf()) *summary.mutable_first_inf() = row;
    if (row.nan_count() > 0 && !summary.has_first_nan())
      log.AddKernelsBefore(entry, *summary.mutable_first_nan() = row);
  }
  summary.set_count(list.tensors_size());
  if (!list.tensors().empty()) {
    *summary.mutable_first() = list.tensors(0);
    *summary.mutable_last() = *list.tensors().rbegin();
  }
  for (const std::string& warning : log.warnings()) list.add_warnings(warning);
  return list;
}

}  // namespace brick

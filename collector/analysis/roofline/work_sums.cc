#include "collector/analysis/roofline/work_sums.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace brick {
namespace {

// A kernel takes about this long to start and to drain, however little it does.
constexpr double kLatencyNs = 2000;
constexpr double kFewSms = 0.5;

constexpr std::array kFigureNames = {"flops", "macro_bytes", "midi_bytes", "micro_bytes"};

// A row with an estimate is marked as sampled.
std::optional<double> UnlessABound(const ptx::Figure& figure) {
  return figure.is_exact_or_estimate() ? figure.value : std::nullopt;
}

template <typename Values>
size_t Largest(const Values& values) {
  return static_cast<size_t>(std::ranges::max_element(values) - values.begin());
}

// The tensor cores run beside the other units. Absent if the device lacks a unit that it uses.
std::optional<double> ArithmeticNs(const ptx::Counts& counts, const Roof& roof) {
  std::array<double, 2> ns = {};
  for (const ptx::Counts::Part& part : counts.flops_by_unit) {
    const std::optional<double> peak = roof.Flops(part.precision, part.tensor_core);
    if (!peak) return std::nullopt;
    ns[part.tensor_core && !roof.is_stated() ? 1 : 0] += part.flops / *peak;
  }
  return std::ranges::max(ns);
}

void SetFigure(size_t index, double value, v1::Report::Intensity& row) {
  using Row = v1::Report::Intensity;
  constexpr std::array kSetters = {&Row::set_flops, &Row::set_macro_bytes, &Row::set_midi_bytes,
                                   &Row::set_micro_bytes};
  (row.*kSetters[index])(value);
}

}  // namespace

void WorkSums::Add(const Launches& launches) {
  const ptx::Counts& each = launches.each;
  const auto count = static_cast<double>(launches.tally.count);
  const auto ns = static_cast<double>(launches.tally.gpu_ns);
  tally_ += launches.tally;
  if (launches.basis != Basis::kUnknown)
    basis_ns_[static_cast<size_t>(launches.basis)] += ns + count;
  if (launches.is_helper) helper_ns_ += ns;
  is_data_dependent_ = is_data_dependent_ || each.data_dependent;
  is_sampled_ = is_sampled_ || each.sampled;
  if (reason_.empty()) reason_ = each.reason;
  for (const auto& [mean, value] : {std::pair{&occupancy_, launches.occupancy},
                                    {&tile_efficiency_, launches.tile_efficiency},
                                    {&wave_efficiency_, launches.wave_efficiency}}) {
    if (value) *mean = {mean->sum + *value * ns, mean->ns + ns};
  }
  for (const ptx::Counts::Part& part : each.flops_by_unit)
    flops_by_unit_[{part.precision, part.tensor_core}] += part.flops * count;

  const std::array figures = {each.flops, each.macro_bytes, each.midi_bytes, each.micro_bytes};
  const std::optional<double> flops = UnlessABound(each.flops);
  for (size_t i = 0; i < figures.size(); ++i) {
    Sum& sum = figures_[i];
    sum.value += figures[i].value.value_or(0) * count;
    sum.is_unknown = sum.is_unknown || (!figures[i].value && !launches.is_helper);
    sum.is_at_least = sum.is_at_least || figures[i].bound == ptx::Figure::kAtLeast;
    sum.is_at_most = sum.is_at_most || figures[i].bound == ptx::Figure::kAtMost;
    const std::optional<double> bytes = UnlessABound(figures[i]);
    if (i == 0 || !flops || !bytes) continue;
    Exact& exact = exact_[i - 1];
    exact.tally += launches.tally;
    exact.flops += *flops * count;
    exact.bytes += *bytes * count;
    if (i - 1 == kMacro && launches.roof != nullptr && ns > 0) Place(launches, *bytes);
  }
}

void WorkSums::Place(const Launches& launches, double bytes) {
  const auto count = static_cast<double>(launches.tally.count);
  const auto ns = static_cast<double>(launches.tally.gpu_ns);
  const std::optional<double> arithmetic_ns = ArithmeticNs(launches.each, *launches.roof);
  if (!arithmetic_ns) return;
  const double memory_ns = bytes / launches.roof->bytes();
  const double least_ns = std::max(*arithmetic_ns, memory_ns);
  at_peak_ = {at_peak_.ns + ns, at_peak_.arithmetic_ns + std::min(ns, *arithmetic_ns * count),
              at_peak_.memory_ns + std::min(ns, memory_ns * count)};
  if (least_ns * count > ns) {
    // Above the memory roof, its data came from a cache. Above the other, the peak is too low.
    const bool is_cached = *arithmetic_ns * count <= ns;
    bound_ns_[static_cast<size_t>(is_cached ? Limit::kCache : Limit::kCompute)] += ns;
    if (!is_cached)
      reason_ =
          "its FLOP/s exceed the GPU's peak: the peak is too low, or the kernel saves arithmetic, "
          "as Winograd does";
    return;
  }
  const bool is_starved =
      least_ns < kLatencyNs || (launches.filled_sms <= kFewSms && least_ns * count < kFewSms * ns);
  bound_ns_[static_cast<size_t>(is_starved                    ? Limit::kLatency
                                : memory_ns >= *arithmetic_ns ? Limit::kMemory
                                                              : Limit::kCompute)] += ns;
  roof_share_ = {roof_share_.sum + least_ns * count, roof_share_.ns + ns};
  saving_ns_ += std::max(0.0, ns - std::max(least_ns, kLatencyNs) * count);
}

void WorkSums::WriteRates(v1::Report::Intensity& row) const {
  using Row = v1::Report::Intensity;
  row.set_gpu_ns(tally_.gpu_ns);
  row.set_basis(
      WordsOf(Basis())[std::ranges::max(basis_ns_) > 0 ? Largest(basis_ns_)
                                                       : static_cast<size_t>(Basis::kUnknown)]);
  row.set_data_dependent(is_data_dependent_);
  row.set_sampled(is_sampled_);
  const Exact& macro = exact_[kMacro];
  const double known_ns = static_cast<double>(macro.tally.gpu_ns) + helper_ns_;
  row.set_known_ns(std::llround(known_ns));
  if (macro.tally.gpu_ns > 0) {
    row.set_flops_per_s(macro.flops / known_ns * 1e9);
    row.set_bytes_per_s(macro.bytes / known_ns * 1e9);
  }
  constexpr std::array kSetters = {&Row::set_macro_intensity, &Row::set_midi_intensity,
                                   &Row::set_micro_intensity};
  for (size_t i = 0; i < kLevels; ++i) {
    if (exact_[i].bytes > 0) (row.*kSetters[i])(exact_[i].flops / exact_[i].bytes);
  }
  const auto unit =
      std::ranges::max_element(flops_by_unit_, {}, [](const auto& entry) { return entry.second; });
  if (unit != flops_by_unit_.end()) {
    row.set_precision(std::string(NameOf(unit->first.first)));
    row.set_tensor_cores(unit->first.second);
  }
  // A few launches say nothing of a row in which most have no roof, or are above it.
  const double placed_ns = std::accumulate(bound_ns_.begin(), bound_ns_.end(), 0.0);
  const bool is_placed = 2 * placed_ns > static_cast<double>(macro.tally.gpu_ns);
  if (is_placed) row.set_bound(WordsOf(Limit())[Largest(bound_ns_)]);
  const bool is_under = is_placed && 2 * roof_share_.ns > placed_ns;
  if (is_under) row.set_saves_at_most_ns(std::llround(saving_ns_));
  for (const auto& [mean, set] :
       {std::pair{is_under ? roof_share_ : Mean{}, &Row::set_roof_percent},
        {occupancy_, &Row::set_occupancy_percent},
        {tile_efficiency_, &Row::set_tile_efficiency_percent},
        {wave_efficiency_, &Row::set_wave_efficiency_percent}}) {
    if (mean.ns > 0) (row.*set)(100 * mean.sum / mean.ns);
  }
}

void WorkSums::WriteKernel(v1::Report::Intensity& row) const {
  WriteRates(row);
  row.set_count(tally_.count);
  if (!reason_.empty()) row.set_reason(reason_);
  const bool only_helps = helper_ns_ > 0 && figures_[0].value == 0 && figures_[1].value == 0;
  for (size_t i = 0; i < figures_.size() && !only_helps; ++i) {
    const Sum& sum = figures_[i];
    if (sum.is_unknown || (sum.is_at_least && sum.is_at_most)) continue;
    SetFigure(i, sum.value / static_cast<double>(tally_.count), row);
    if (sum.is_at_least) row.add_at_least(kFigureNames[i]);
    if (sum.is_at_most) row.add_at_most(kFigureNames[i]);
  }
}

void WorkSums::WriteBrick(int64_t calls, v1::Report::Intensity& row) const {
  WriteRates(row);
  row.set_count(calls);
  for (size_t i = 0; i < figures_.size() && calls > 0; ++i) {
    const Exact& exact = exact_[i > 0 ? i - 1 : 0];
    if (exact.tally.count == 0) continue;
    SetFigure(i, (i > 0 ? exact.bytes : exact.flops) / static_cast<double>(calls), row);
    if (static_cast<double>(exact.tally.gpu_ns) + helper_ns_ < static_cast<double>(tally_.gpu_ns))
      row.add_at_least(kFigureNames[i]);
  }
}

}  // namespace brick

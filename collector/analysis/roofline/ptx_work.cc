#include "collector/analysis/roofline/ptx_work.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <numeric>
#include <span>

namespace brick {
namespace {

constexpr size_t kMaxFamilies = 1 << 14;
constexpr size_t kMaxCases = 1 << 15;
// For the whole run. It is checked after each round, whose size must not depend on the machine.
constexpr uint64_t kRunBudget = 16 * ptx::kDefaultBudget;
constexpr size_t kRound = 16;

constexpr std::array kFigures = {&ptx::Counts::flops, &ptx::Counts::macro_bytes,
                                 &ptx::Counts::midi_bytes, &ptx::Counts::micro_bytes};

void Scale(ptx::Counts& counts, double factor) {
  for (const auto figure : kFigures) {
    if (std::optional<double>& value = (counts.*figure).value) *value *= factor;
  }
  for (ptx::Counts::Part& part : counts.flops_by_unit) part.flops *= factor;
}

// A sum is unknown if a part is, or if its parts are inexact in different ways.
void Accumulate(ptx::Counts& sum, const ptx::Counts& more) {
  for (const auto member : kFigures) {
    ptx::Figure& figure = sum.*member;
    const ptx::Figure& added = more.*member;
    const bool agree =
        figure.bound == added.bound || std::min(figure.bound, added.bound) == ptx::Figure::kExact;
    figure = figure.value && added.value && agree
                 ? ptx::Figure{*figure.value + *added.value, std::max(figure.bound, added.bound)}
                 : ptx::Figure{};
  }
  for (const ptx::Counts::Part& part : more.flops_by_unit) {
    const auto same = std::ranges::find_if(sum.flops_by_unit, [&](const ptx::Counts::Part& other) {
      return other.precision == part.precision && other.tensor_core == part.tensor_core;
    });
    same != sum.flops_by_unit.end() ? void(same->flops += part.flops)
                                    : sum.flops_by_unit.push_back(part);
  }
  sum.data_dependent = sum.data_dependent || more.data_dependent;
  if (sum.reason.empty()) sum.reason = more.reason;
}

absl::StatusOr<ptx::Kernel> Load(const RunReader& run, const std::string& name,
                                 const v1::KernelCode* code, PtxSource source) {
  if (code == nullptr)
    return absl::NotFoundError("the trace has no PTX, and no shapes that give its work");
  if (code->ptx_hash().empty())
    return absl::NotFoundError("no shapes, and no PTX: " + code->no_ptx());
  const auto parse = [&]() -> absl::StatusOr<ptx::Kernel> {
    const std::optional<std::string> text = run.ReadPtx(code->ptx_hash());
    if (!text) return absl::NotFoundError("its PTX is missing from the file");
    return ptx::Kernel::Parse(*text, name);
  };
  if (source.cache != nullptr) return source.cache->Code(code->ptx_hash() + name, parse);
  if (source.results != nullptr) return source.results->Code(code->ptx_hash() + name, parse);
  return absl::NotFoundError("its PTX was not asked for");
}

}  // namespace

// Code under `#if __CUDA_ARCH__` differs between generations, so PTX that was built for another may
// do other work than what ran, or none.
std::string DescribeMismatch(uint32_t ptx_arch, const v1::KernelCode& code,
                             const v1::Device& device) {
  const uint32_t arch = 10 * device.compute_major() + device.compute_minor();
  // With no cubin that fits, the driver has compiled this very PTX.
  const bool ran_other_code = ptx_arch / 10 != arch / 10 && !code.cubin_hash().empty();
  if (arch == 0 || ptx_arch == 0 || (ptx_arch <= arch && !ran_other_code)) return "";
  return absl::StrCat("its PTX is for sm_", ptx_arch, ", and the GPU ran code for sm_", arch);
}

size_t PtxWork::FamilyOf(uint32_t kernel, const ptx::KernelLaunch& launch, bool has_shape,
                         const v1::Device& device) {
  auto code = code_.find(kernel);
  if (code == code_.end())
    code = code_
               .emplace(kernel, Load(run_, kernels_.name(kernel), kernels_.code(kernel),
                                     {results_, cache_}))
               .first;
  std::tuple key(kernel, launch.grid, launch.block, launch.cluster, device.compute_major());
  const bool is_countable = code->second.ok() && has_shape &&
                            (families_.size() < kMaxFamilies || family_ids_.contains(key));
  if (!is_countable) key = {kernel, {}, {}, {}, 0};
  const auto [entry, added] = family_ids_.try_emplace(key, families_.size());
  if (!added) return entry->second;
  Family& family = families_.emplace_back();
  family.code = is_countable ? &*code->second : nullptr;
  family.reason = !code->second.ok() ? std::string(code->second.status().message())
                  : !has_shape       ? "its grid is not on record"
                               : "the time allowed for evaluating PTX was spent on longer kernels";
  if (is_countable)
    family.mismatch = DescribeMismatch(family.code->target_arch(), *kernels_.code(kernel), device);
  if (is_countable) {
    if (cache_ != nullptr) family.reason = "its PTX has not been evaluated yet";
    family.key = absl::StrCat(
        kernels_.code(kernel)->ptx_hash(), " ", absl::StrJoin(launch.grid, ","), " ",
        absl::StrJoin(launch.block, ","), " ", absl::StrJoin(launch.cluster, ","), " ");
  }
  return entry->second;
}

uint32_t PtxWork::CaseOf(uint32_t kernel, const Setup& setup, const v1::Device& device) {
  const v1::Shape& shape = setup.shape;
  ptx::KernelLaunch launch;
  const bool has_shape = shape.grid_size() == 3 && shape.block_size() == 3;
  if (has_shape) {
    std::ranges::copy(shape.grid(), launch.grid.begin());
    std::ranges::copy(shape.block(), launch.block.begin());
  }
  if (shape.cluster_size() == 3) std::ranges::copy(shape.cluster(), launch.cluster.begin());
  const size_t family_id = FamilyOf(kernel, launch, has_shape, device);
  Family& family = families_[family_id];
  const auto next_id = static_cast<uint32_t>(cases_.size());
  if (family.code != nullptr && !setup.is_sampled) {
    if (setup.arguments)
      launch.arguments = ptx::Unpack(*setup.arguments, family.code->parameters());
    std::string key = family.code->Key(launch);
    if (const auto known = family.cases.find(key); known != family.cases.end())
      return known->second;
    if (cases_.size() < kMaxCases || family.cases.empty()) {
      cases_.push_back({family_id, std::move(launch), family.cases.size()});
      return family.cases[std::move(key)] = next_id;
    }
  }
  if (!family.rest) cases_.push_back({family_id, std::nullopt});
  family.rest = family.rest.value_or(next_id);
  return family.rest.value_or(0);
}

void PtxWork::Evaluate() {
  std::vector<int64_t> family_ns(families_.size());
  std::vector<Case*> queue;
  for (Case& one : cases_) {
    family_ns[one.family] = WrappingAdd(family_ns[one.family], one.tally.gpu_ns);
    if (one.launch && one.tally.count > 0) queue.push_back(&one);
  }
  // Every family gets one before any gets two.
  std::ranges::stable_sort(
      queue, {}, [&](const Case* one) { return std::pair(one->rank, ~family_ns[one->family]); });
  if (cache_ != nullptr) {
    for (Case* one : std::exchange(queue, {})) {
      const Family& family = families_[one->family];
      if (const auto& launch = one->launch)
        one->counts = cache_->Counts(family.key + family.code->Key(*launch), *family.code, *launch);
    }
  }
  // A round holds one launch of a family, since that one may answer for the next.
  uint64_t spent = 0;
  std::vector<Case*> round;
  for (Case* one : queue) {
    if (round.size() == kRound || (!round.empty() && round.back()->rank != one->rank))
      spent += EvaluateInParallel(std::exchange(round, {}));
    const Family& family = families_[one->family];
    if (const ptx::Counts* known = results_->Find(family.key, *family.code, *one->launch)) {
      one->counts = *known;
    } else if (spent < kRunBudget) {
      round.push_back(one);
    }
  }
  EvaluateInParallel(round);
  Summarise();
}

uint64_t PtxWork::EvaluateInParallel(std::span<Case* const> cases) {
  std::vector<ptx::Kernel::Evaluation> evaluations(cases.size());
  ForEachOnAllCores(cases.size(), [&](size_t i) {
    evaluations[i] = families_[cases[i]->family].code->EvaluateAndNoteUse(*cases[i]->launch);
  });
  uint64_t steps = 0;
  for (size_t i = 0; i < cases.size(); ++i) {
    const Family& family = families_[cases[i]->family];
    cases[i]->counts = evaluations[i].counts;
    steps += evaluations[i].counts.steps;
    results_->Add(family.key, *family.code, *cases[i]->launch, std::move(evaluations[i]));
  }
  return steps;
}

void PtxWork::Summarise() {
  std::vector<Tally> tallies(families_.size());
  std::vector<const ptx::Counts*> firsts(families_.size());
  for (const Case& one : cases_) {
    if (!one.counts) continue;
    std::optional<PtxCache::Usual>& usual = families_[one.family].usual;
    const ptx::Counts*& first = firsts[one.family];
    if (first == nullptr) first = &*one.counts;
    ptx::Counts all = *one.counts;
    Scale(all, static_cast<double>(one.tally.count));
    usual ? Accumulate(usual->mean, all) : void(usual = {all});
    usual->varies = usual->varies || first->flops.value != one.counts->flops.value ||
                    first->macro_bytes.value != one.counts->macro_bytes.value;
    tallies[one.family] += one.tally;
  }
  for (size_t i = 0; i < families_.size(); ++i) {
    std::optional<PtxCache::Usual>& usual = families_[i].usual;
    if (usual) {
      const auto count = static_cast<double>(tallies[i].count);
      Scale(usual->mean, 1 / count);
      usual->mean.sampled = true;
      if (usual->varies && usual->mean.reason.empty())
        usual->mean.reason =
            "its work varies, and later launches are estimated from their time alone";
      usual->mean_ns = static_cast<double>(tallies[i].gpu_ns) / count;
    }
    if (cache_ != nullptr && families_[i].code != nullptr) cache_->Share(families_[i].key, usual);
  }
}

// A launch that was not evaluated is taken to do what its family does: the same work if that never
// varies, and else work at the same rate.
std::optional<ptx::Counts> PtxWork::CountsOfPtx(uint32_t id, double mean_ns) const {
  if (cases_[id].counts) return cases_[id].counts;
  const std::optional<PtxCache::Usual>& usual = families_[cases_[id].family].usual;
  if (!usual) return std::nullopt;
  ptx::Counts counts = usual->mean;
  if (usual->varies && usual->mean_ns > 0) Scale(counts, mean_ns / usual->mean_ns);
  return counts;
}

std::optional<ptx::Counts> PtxWork::CountsOf(uint32_t id, double mean_ns) const {
  std::optional<ptx::Counts> counts = CountsOfPtx(id, mean_ns);
  if (!counts) return counts;
  const std::string& mismatch = families_[cases_[id].family].mismatch;
  if (counts->flops.value == 0 && counts->micro_bytes.value == 0) {
    return ptx::Counts{.reason = mismatch.empty() ? "its PTX does no work"
                                                  : absl::StrCat(mismatch, ", and does no work")};
  }
  if (mismatch.empty()) return counts;
  // A bound on other code's work bounds nothing.
  for (const auto member : kFigures) {
    ptx::Figure& figure = *counts.*member;
    figure = figure.is_exact_or_estimate() ? ptx::Figure{figure.value, ptx::Figure::kEstimate}
                                           : ptx::Figure{};
  }
  if (!counts->flops.value) counts->flops_by_unit.clear();
  counts->sampled = true;
  counts->reason = absl::StrCat(mismatch, counts->reason.empty() ? "" : "; ", counts->reason);
  return counts;
}

}  // namespace brick

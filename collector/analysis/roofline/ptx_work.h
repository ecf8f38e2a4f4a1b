// Counts the work of a run's launches from their PTX, once for each code, launch shape and scalars.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "collector/analysis/join/name_tables.h"
#include "collector/analysis/roofline/ptx_cache.h"
#include "collector/analysis/roofline/ptx_results.h"
#include "collector/trace/run_reader.h"

namespace brick {

// Where the counts come from. With neither, no PTX is read.
struct PtxSource {
  PtxResults* results = nullptr;  // What is not in it is evaluated, and added.
  PtxCache* cache = nullptr;  // What is not in it is unknown until its own thread has got to it.
};

class PtxWork {
 public:
  PtxWork(const RunReader& run, const KernelTable& kernels, PtxSource source)
      : run_(run), kernels_(kernels), results_(source.results), cache_(source.cache) {}

  // The same for launches with the same work.
  uint32_t CaseOf(uint32_t kernel, const Setup& setup, const v1::Device& device);
  void AddTime(uint32_t id, const Tally& tally) { cases_[id].tally += tally; }

  // In parallel, longest first, until the budget is spent. The result does not depend on timing,
  // unless it comes from a cache.
  void Evaluate();
  // For one launch of this mean length. Absent if there is no PTX to count.
  std::optional<ptx::Counts> CountsOf(uint32_t id, double mean_ns) const;
  // Why not.
  const std::string& reason(uint32_t id) const { return families_[cases_[id].family].reason; }

 private:
  // The launches of one kernel with one grid, block and cluster, on one generation of GPU.
  struct Family {
    const ptx::Kernel* code = nullptr;
    std::string reason;
    std::string mismatch;  // Why its PTX is not the code that ran. Empty if it is.
    absl::flat_hash_map<std::string, uint32_t> cases;  // By their keys.
    std::optional<uint32_t> rest;                      // Those whose arguments are not kept.
    std::optional<PtxCache::Usual> usual;
    std::string key;  // In the results or the cache.
  };
  struct Case {
    size_t family;
    std::optional<ptx::KernelLaunch> launch;
    size_t rank = 0;  // In its family, by arrival.
    Tally tally = {};
    std::optional<ptx::Counts> counts = {};
  };

  size_t FamilyOf(uint32_t kernel, const ptx::KernelLaunch& launch, bool has_shape,
                  const v1::Device& device);
  // Returns the steps that it took.
  uint64_t EvaluateInParallel(std::span<Case* const> cases);
  void Summarise();
  std::optional<ptx::Counts> CountsOfPtx(uint32_t id, double mean_ns) const;

  const RunReader& run_;
  const KernelTable& kernels_;
  PtxResults* results_;
  PtxCache* cache_;
  std::map<uint32_t, absl::StatusOr<ptx::Kernel>> code_;  // By kernel.
  std::vector<Family> families_;
  using Triple = std::array<uint32_t, 3>;
  absl::flat_hash_map<std::tuple<uint32_t, Triple, Triple, Triple, uint32_t>, size_t> family_ids_;
  std::vector<Case> cases_;
};

// Why a kernel's PTX is not the code that ran on a device. Empty if it is.
std::string DescribeMismatch(uint32_t ptx_arch, const v1::KernelCode& code,
                             const v1::Device& device);

}  // namespace brick

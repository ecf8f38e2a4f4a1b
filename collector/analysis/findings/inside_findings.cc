// The findings about the inside of a kernel: how its warps use memory, and its registers.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "collector/analysis/findings/finding.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/analysis/roofline/launch_requests.h"
#include "collector/analysis/roofline/roof.h"
#include "collector/analysis/summary/rows/hotspots.h"
#include "collector/base/figures.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

constexpr double kExaminedPercent = 5;        // Of GPU time: a kernel's,
constexpr double kExaminedSortPercent = 2.5;  // and that of one sort of its launches.
// A kernel's requests must take this many times the transactions that they need.
constexpr double kWastedFactor = 2;
// The transactions that it wastes must take this much of its time, even at the SMs' full speed.
constexpr double kLeastExplainedPercent = 2;
// An SM makes one pass over its banks in a cycle. It gets about 16 bytes a cycle from DRAM.
constexpr double kCyclesPerPass = 1;
constexpr double kCyclesPerSector = 2;
constexpr uint32_t kUsualClockKhz = 1'700'000;  // For a device that states none.
// Above this, the kernel is near its roof whatever else is true of it.
constexpr double kNearRoofPercent = 50;
constexpr uint64_t kFewSpilledBytes = 32;
constexpr double kLowOccupancy = 0.25;

// One sort of launch of a kernel that has much of the time.
struct Examined {
  KernelId id = 0;
  std::string name;
  size_t process = 0;
  const Setup* setup = nullptr;
  Tally launches;  // Those of that setup.
  int64_t ns = 0;  // The time that they stand for.
  v1::Device device;
  LaunchRequests counted;
  const v1::Report::Intensity* roofline = nullptr;  // Null if it has no place under a roof.

  int64_t AtMostNs(int64_t saving_ns) const {
    return roofline != nullptr ? std::min(saving_ns, roofline->saves_at_most_ns()) : saving_ns;
  }
};

// The launches that differ only in their pointers, whose values change no pattern of access.
struct Alike {
  std::pair<const Setup*, size_t> longest = {};  // A setup with its process.
  Tally launches;                                // Those of that one.
  int64_t ns = 0;
};

std::string WithoutPointers(const Setup& setup) {
  constexpr uint64_t kLeastPointer = uint64_t{1} << 40;
  constexpr uint64_t kPointerLimit = uint64_t{1} << 57;
  std::string bytes = setup.arguments.value_or("");
  for (size_t at = 0; at + sizeof(uint64_t) <= bytes.size(); at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[at], sizeof(word));
    if (word >= kLeastPointer && word < kPointerLimit)
      std::memcpy(&bytes[at], &kLeastPointer, sizeof(word));
  }
  return bytes + setup.shape.SerializeAsString();
}

// A sort of launch with much of a kernel's time stands for itself, and the median of the others for
// all those. Launches whose arguments are unknown are taken to divide as the known ones do.
std::vector<Alike> Representatives(const std::map<std::pair<const Setup*, size_t>, Tally>& setups) {
  constexpr double kOwnPercent = 10;
  const bool has_arguments = std::ranges::any_of(
      setups, [](const auto& entry) { return entry.first.first->arguments.has_value(); });
  std::map<std::string, Alike> sorts;
  int64_t all_ns = 0;
  int64_t known_ns = 0;
  for (const auto& [key, tally] : setups) {
    Merge(all_ns, tally.gpu_ns);
    if (key.first->arguments.has_value() != has_arguments) continue;
    Merge(known_ns, tally.gpu_ns);
    Alike& sort = sorts[WithoutPointers(*key.first)];
    Merge(sort.ns, tally.gpu_ns);
    if (sort.longest.first == nullptr ||
        std::tie(tally.gpu_ns, key.first->arguments, key.second) >
            std::tie(sort.launches.gpu_ns, sort.longest.first->arguments, sort.longest.second))
      sort = {key, tally, sort.ns};
  }
  std::vector<Alike> chosen;
  std::vector<Alike> others;
  int64_t others_ns = 0;
  for (const auto& [key, sort] : sorts) {
    const bool is_small = Percent(sort.ns, known_ns) < kOwnPercent;
    (is_small ? others : chosen).push_back(sort);
    if (is_small) Merge(others_ns, sort.ns);
  }
  int64_t passed_ns = 0;
  for (const Alike& sort : others) {
    Merge(passed_ns, sort.ns);
    if (passed_ns < others_ns / 2) continue;
    chosen.push_back({sort.longest, sort.launches, others_ns});
    break;
  }
  for (Alike& sort : chosen) sort.ns = replay::Times(all_ns, Percent(sort.ns, known_ns) / 100);
  return chosen;
}

std::vector<Examined> LongestKernels(const Case& run) {
  const NameTables& names = run.source.names();
  std::map<KernelId, std::map<std::pair<const Setup*, size_t>, Tally>> setups;
  std::map<KernelId, int64_t> times_ns;
  run.source.ForEachWork(
      [&](size_t process, const Setup& setup, BrickId, const Summary::Work& work) {
        if (!setup.kernel) return;
        const v1::KernelCode* code = names.kernels.code(*setup.kernel);
        if (code == nullptr || code->ptx_hash().empty()) return;
        const int64_t ns = WrappingSub(work.all.gpu_ns, work.overlapped_ns);
        setups[*setup.kernel][{&setup, process}] += {work.all.count, ns};
        Merge(times_ns[*setup.kernel], ns);
      });
  std::vector<Examined> kernels;
  for (const auto& [id, own] : setups) {
    if (Percent(times_ns[id], SummedGpuNs(run.report)) < kExaminedPercent) continue;
    for (const Alike& sort : Representatives(own)) {
      if (Percent(sort.ns, SummedGpuNs(run.report)) < kExaminedSortPercent) continue;
      Examined& kernel = kernels.emplace_back();
      kernel.id = id;
      std::tie(kernel.setup, kernel.process) = sort.longest;
      kernel.launches = sort.launches;
      kernel.ns = sort.ns;
    }
  }
  std::ranges::stable_sort(kernels, std::greater(), [&](const Examined& kernel) {
    return std::pair(kernel.ns, names.kernels.name(kernel.id));
  });
  return kernels;
}

// Returns false if its PTX cannot tell what ran.
bool Examine(const Case& run, Examined& kernel) {
  const KernelTable& kernels = run.source.names().kernels;
  const v1::KernelCode& code = *kernels.code(kernel.id);
  const v1::Shape& shape = kernel.setup->shape;
  const std::string arguments = kernel.setup->arguments.value_or("");
  const auto count = [&] { return LaunchRequests::Of(run.source.run(), code, shape, arguments); };
  std::optional<LaunchRequests> counted =
      run.ptx.cache == nullptr
          ? count()
          : run.ptx.cache->Requests(code.ptx_hash() + shape.SerializeAsString() + arguments, count);
  kernel.device =
      RoofedDevice::Of(run.source.stream(kernel.process).process, shape.device(), {}).description;
  if (!counted || !DescribeMismatch(counted->target_arch, code, kernel.device).empty())
    return false;
  kernel.counted = *std::move(counted);
  kernel.name = ValidUtf8(kernels.short_name(kernel.id));
  for (const v1::Report::Intensity& row : run.report.intensity()) {
    if (row.short_name() == kernel.name && row.has_roof_percent()) kernel.roofline = &row;
  }
  return true;
}

// Adds up one kind of waste over the kernels.
class Waste {
 public:
  Waste(const Case& run, ptx::Space space) : run_(run), space_(space) {}

  void Add(const Examined& kernel) {
    const ptx::RequestSums all = kernel.counted.requests.KnownIn(space_);
    const double wasted = all.transactions - all.fewest;
    const double sm_cycles_per_ns =
        1e-6 * (kernel.device.clock_khz() > 0 ? kernel.device.clock_khz() : kUsualClockKhz) *
        kernel.device.sm_count();
    if (wasted <= 0 || all.transactions < kWastedFactor * all.fewest || sm_cycles_per_ns <= 0)
      return;
    const double explained_share =
        wasted * (space_ == ptx::Space::kShared ? kCyclesPerPass : kCyclesPerSector) /
        sm_cycles_per_ns * static_cast<double>(kernel.launches.count) /
        static_cast<double>(std::max<int64_t>(kernel.launches.gpu_ns, 1));
    if (100 * explained_share < kLeastExplainedPercent) return;
    const int64_t most_ns = kernel.AtMostNs(replay::Times(kernel.ns, wasted / all.transactions));
    Merge(most_ns_, most_ns);
    Merge(kernels_[kernel.name], kernel.ns);
    Merge(savings_ns_[kernel.name],
          std::min(most_ns, replay::Times(kernel.ns, std::min(1.0, explained_share))));
    AddLines(kernel, static_cast<double>(most_ns) / wasted);
  }

  Found Describe(const char* id, const char* what, const char* fix) const {
    if (worst_.empty()) return std::nullopt;
    Sites sites;
    for (const auto& [place, site] : sites_) sites.push_back(site);
    sites = LongestOf(std::move(sites), most_ns_);
    const bool has_lines = !sites.empty();
    return Finding{id,
                   run_.Launches(kernels_),
                   most_ns_,
                   absl::StrCat(what, worst_, ".",
                                has_lines ? "" : " Compile it with -lineinfo to see the line."),
                   ListPlaces(Ranked(kernels_)),
                   fix,
                   has_lines ? sites : run_.LaunchSites(kernels_),
                   run_.Shortening(savings_ns_)};
  }

 private:
  void AddLines(const Examined& kernel, double ns_per_transaction) {
    for (const ptx::Requests::Row& row : kernel.counted.requests.rows) {
      const std::string waste = row.space == space_ ? DescribeWaste(MessageOf(row)) : "";
      if (waste.empty()) continue;
      const double ns = (row.sums.transactions - row.sums.fewest) * ns_per_transaction;
      if (ns > worst_ns_) {
        worst_ns_ = ns;
        worst_ = absl::StrCat(kernel.name, "'s ", ValidUtf8(row.line.opcode), " has ", waste);
      }
      const auto& [file, line] = row.line.source;
      if (line == 0) continue;
      const auto [site, added] = sites_.try_emplace({kernel.name, file, line});
      if (added)
        site->second = SiteAt(run_.source.details(kernel.process), kernel.name, file, line);
      site->second.set_is_in_kernel(true);
      site->second.set_process(static_cast<uint32_t>(kernel.process));
      site->second.set_gpu_ns(WrappingAdd(site->second.gpu_ns(), std::llround(ns)));
    }
  }

  const Case& run_;
  ptx::Space space_;
  int64_t most_ns_ = 0;
  std::map<std::string, int64_t> kernels_;
  std::map<std::string, int64_t> savings_ns_;
  std::map<std::tuple<std::string, std::string, uint32_t>, v1::Site> sites_;
  double worst_ns_ = 0;
  std::string worst_;
};

Found FindSpills(const Case& run, const Examined& kernel) {
  const v1::Shape& shape = kernel.setup->shape;
  if (shape.local_bytes() < kernel.counted.declared_local_bytes + kFewSpilledBytes ||
      (kernel.roofline != nullptr && kernel.roofline->roof_percent() >= kNearRoofPercent))
    return std::nullopt;
  return Finding{
      "register_spills",
      run.Launches({{kernel.name, 0}}),
      kernel.AtMostNs(kernel.ns),
      absl::StrCat(kernel.name, " spills registers: each thread has ", shape.registers(), ", and ",
                   FormatBytes(static_cast<int64_t>(shape.local_bytes() -
                                                    kernel.counted.declared_local_bytes)),
                   " of local memory beyond its own arrays. It takes ", run.Cost(kernel.ns), "."),
      kernel.name,
      "Keep fewer values alive in the kernel (smaller tiles, less unrolling), or raise its limit "
      "on registers (__launch_bounds__, -maxrregcount).",
      run.LaunchSites({{kernel.name, 0}})};
}

// Kernels on tensor cores fill the registers on purpose, and hide latency by pipelining.
Found FindLowOccupancy(const Case& run, const Examined& kernel) {
  constexpr uint32_t kWarp = 32;
  const v1::Shape& shape = kernel.setup->shape;
  const std::optional<double> occupancy = TheoreticalOccupancy(kernel.device, shape);
  if (!occupancy || *occupancy >= kLowOccupancy || kernel.roofline == nullptr ||
      kernel.roofline->roof_percent() >= kNearRoofPercent || kernel.roofline->tensor_cores() ||
      kernel.roofline->bound() == Limit::kLatency ||
      1.0 * shape.grid(0) * shape.grid(1) * shape.grid(2) < 2 * kernel.device.sm_count() ||
      shape.block(0) * shape.block(1) * shape.block(2) < kWarp)
    return std::nullopt;
  v1::Shape without_shared = shape;
  without_shared.clear_shared_bytes();
  const bool is_by_shared = TheoreticalOccupancy(kernel.device, without_shared) > occupancy;
  return Finding{
      "low_occupancy",
      run.Launches({{kernel.name, 0}}),
      kernel.AtMostNs(kernel.ns),
      absl::StrFormat(
          "%s can fill only %.0f%% of an SM's warps, as %s, and reaches %.0f%% of its roof.",
          kernel.name, 100 * *occupancy,
          is_by_shared
              ? "each block takes " + FormatBytes(shape.shared_bytes()) + " of shared memory"
              : absl::StrCat("each thread takes ", shape.registers(), " registers"),
          kernel.roofline->roof_percent()),
      kernel.name,
      is_by_shared ? "Use less shared memory in each block, or give each block more threads."
                   : "Use fewer registers in each thread (smaller tiles, __launch_bounds__).",
      run.LaunchSites({{kernel.name, 0}})};
}

}  // namespace

std::vector<Finding> FindInsideKernels(const Case& run) {
  if (run.ptx.cache == nullptr && run.ptx.results == nullptr) return {};
  Waste sectors(run, ptx::Space::kGlobal);
  Waste passes(run, ptx::Space::kShared);
  Found spills;
  Found occupancy;
  for (Examined& kernel : LongestKernels(run)) {
    if (!Examine(run, kernel)) continue;
    sectors.Add(kernel);
    passes.Add(kernel);
    if (!spills) spills = FindSpills(run, kernel);
    if (!occupancy) occupancy = FindLowOccupancy(run, kernel);
  }
  std::vector<Finding> findings;
  for (const Found& found :
       {sectors.Describe("uncoalesced", "Accesses to global memory are not coalesced: ",
                         "Let neighbouring threads access neighbouring addresses, or pass the data "
                         "through a tile in shared memory."),
        passes.Describe("bank_conflicts", "Accesses to shared memory collide in its banks: ",
                        "Pad each row of the shared array by one element, or swizzle its index."),
        spills, occupancy}) {
    if (found) findings.push_back(*found);
  }
  return findings;
}

}  // namespace brick

// Adds the work that PTX gives to that of operators, and turns it into the report's rows.
#include <absl/container/node_hash_map.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <set>

#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/analysis/summary/rows/hotspots.h"
#include "collector/analysis/summary/rows/rows.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

using Report = v1::Report;
using Devices = std::map<std::pair<size_t, uint32_t>, RoofedDevice>;  // By process and number.

// Of kernel time, in matmuls with no basis.
constexpr double kWorthAHintPercent = 10;

template <typename Rows>
void SortLongestFirst(Rows& rows) {
  SortRows(rows, &Rows::value_type::gpu_ns, &Rows::value_type::name);
}

// The basis of most of the time whose bytes at a level are known.
const char* MainBasis(const std::array<WorkSums, 3>& by_basis, WorkSums::Level level) {
  const auto* main = std::ranges::max_element(by_basis, {}, [&](const WorkSums& sums) {
    return std::pair(sums.exact(level).tally.gpu_ns, sums.exact(level).tally.count);
  });
  return WordFor(static_cast<Basis>(main - by_basis.begin()));
}

void WriteTiles(const std::array<WorkSums, 3>& by_basis, Report::Roofline& roofline) {
  WorkSums all;
  for (const WorkSums& sums : by_basis) Merge(all, sums);
  for (const auto& [level, name] : {std::pair{WorkSums::kMacro, "macro"},
                                    {WorkSums::kMidi, "midi"},
                                    {WorkSums::kMicro, "micro"}}) {
    const WorkSums::Exact& exact = all.exact(level);
    Report::Roofline::Tile& row = *roofline.add_tiles();
    row.set_level(name);
    row.set_samples(exact.tally.count);
    if (exact.tally.count == 0) continue;
    row.set_basis(MainBasis(by_basis, level));
    row.set_mean_ns(exact.tally.gpu_ns / exact.tally.count);
    row.set_mean_bytes(exact.bytes / static_cast<double>(exact.tally.count));
    if (exact.tally.gpu_ns > 0)
      row.set_flops_per_s(exact.flops / static_cast<double>(exact.tally.gpu_ns) * 1e9);
    if (exact.bytes > 0) row.set_intensity(exact.flops / exact.bytes);
  }
}

void WriteUtilization(const std::array<WorkSums, 3>& by_basis, int64_t kernel_ns, Report& report) {
  WorkSums all;
  for (const WorkSums& sums : by_basis) Merge(all, sums);
  double span_ns = 0;
  for (const Report::Device& device : report.devices())
    span_ns += static_cast<double>(device.span_ns());
  if (all.at_peak().ns <= 0 || span_ns <= 0 || kernel_ns <= 0) return;
  Report::Utilization& row = *report.mutable_utilization();
  row.set_flops_percent(100 * all.at_peak().arithmetic_ns / span_ns);
  row.set_bandwidth_percent(100 * all.at_peak().memory_ns / span_ns);
  row.set_known_percent(100 * all.at_peak().ns / static_cast<double>(kernel_ns));
}

// By name without indexes, children included. A brick inside one of its own name counts once.
void WriteBricks(const BrickTree& tree, const KnownWork& work, Report& report) {
  absl::node_hash_map<std::string, std::string> plain_names;
  const auto plain = [&](const std::string& name) -> const std::string& {
    const auto [entry, added] = plain_names.try_emplace(name);
    if (added) entry->second = WithoutIndexes(name);
    return entry->second;
  };
  std::map<std::string, WorkSums> sums;
  std::vector<WorkSums*> around;
  for (const auto& [id, own] : work.bricks) {
    around.clear();
    for (uint32_t brick = id; brick != BrickTree::kRoot; brick = tree.parent(brick)) {
      WorkSums& sum = sums[plain(tree.name(brick))];
      if (std::ranges::count(around, &sum) == 0) Merge(*around.emplace_back(&sum), own);
    }
  }
  std::map<std::string, int64_t> calls;
  for (const Report::Brick& brick : report.bricks()) {
    if (brick.gpu_ns() == 0) continue;
    const std::string& name = plain(*brick.path().rbegin());
    if (std::ranges::count(brick.path(), name, plain) == 1) calls[name] += brick.count();
  }
  for (const auto& [name, sum] : sums) {
    if (sum.exact(WorkSums::kMacro).tally.count == 0) continue;
    Report::Intensity& row = *report.mutable_roofline()->add_bricks();
    row.set_name(name);
    row.set_short_name(name);
    sum.WriteBrick(calls[name], row);
  }
  SortLongestFirst(*report.mutable_roofline()->mutable_bricks());
}

// With the peaks of the units that the run uses.
void WriteRoofs(const Devices& devices, Report& report) {
  std::set<std::pair<ptx::Precision, bool>> units = {{ptx::Precision::kF32, false}};
  for (const Report::Intensity& row : report.intensity()) {
    const auto* name = std::ranges::find(ptx::kPrecisionNames, row.precision());
    if (name != ptx::kPrecisionNames.end())
      units.emplace(static_cast<ptx::Precision>(name - ptx::kPrecisionNames.begin()),
                    row.tensor_cores());
  }
  std::set<std::string> seen;
  for (const auto& [key, device] : devices) {
    if (!device.roof || !seen.insert(device.description.name()).second) continue;
    Report::Roofline::Roof& roof = *report.mutable_roofline()->add_roofs();
    if (!device.description.name().empty()) roof.set_device(ValidUtf8(device.description.name()));
    roof.set_bytes_per_s(device.roof->bytes() * 1e9);
    for (const auto& [precision, tensor_cores] : units) {
      const std::optional<double> flops = device.roof->Flops(precision, tensor_cores);
      if (!flops || (device.roof->is_stated() && !roof.peaks().empty())) continue;
      Report::Roofline::Peak& peak = *roof.add_peaks();
      peak.set_name(device.roof->is_stated()
                        ? "stated"
                        : absl::StrCat(NameOf(precision), tensor_cores ? " tensor" : ""));
      peak.set_flops_per_s(*flops * 1e9);
    }
  }
}

void WriteHints(const SummarisedRun& run, const Devices& devices, Report& report) {
  Tally unknown;
  for (const Report::Intensity& row : report.intensity()) {
    if (row.kind() == NameOf(Category::kMatmul) && row.basis() == Basis::kUnknown)
      unknown += {1, row.gpu_ns()};
  }
  const double percent = Percent(unknown.gpu_ns, report.totals().kernel_ns());
  const bool has_gemm_shapes =
      std::ranges::any_of(report.intensity(), [](const Report::Intensity& row) {
        return row.kind() == NameOf(Category::kMatmul) && row.basis() == Basis::kShapes;
      });
  const v1::Process& process = devices.empty() ? v1::Process::default_instance()
                                               : run.stream(devices.begin()->first.first).process;
  const v1::Process::Source source = process.source();
  // --python gives the shapes of some modules only.
  const bool is_python =
      source == v1::Process::SOURCE_CAPTURE && process.command().starts_with("python");
  if (percent >= kWorthAHintPercent && (!has_gemm_shapes || is_python)) {
    const char* remedy =
        is_python ? "Record with `brickctl run --python=ops` for the shapes of PyTorch's "
                    "operators, or with `--roofline` for those of cuBLAS."
        : source == v1::Process::SOURCE_CAPTURE ? "For the shapes of cuBLAS's GEMMs, record with "
                                                  "`brickctl run --roofline` or BRICK_SHAPES=on."
        : run.summary().known_work.has_operands
            ? "Their operators gave no shapes, as in a graph's replay."
        : source == v1::Process::SOURCE_NSYS
            ? "In PyTorch, record under emit_nvtx(record_shapes=True)."
            : "Record with record_shapes=True.";
    report.mutable_roofline()->add_hints(
        absl::StrFormat("GEMMs with no shapes take %.0f%% of kernel time. %s", percent, remedy));
  }
  if (report.roofline().known_percent() == 0) return;
  const auto lacks_bandwidth = [](const auto& entry) { return !entry.second.roof; };
  const auto lacks_arithmetic = [](const auto& entry) {
    return entry.second.roof && !entry.second.roof->has_arithmetic();
  };
  if (std::ranges::any_of(devices, lacks_bandwidth)) {
    report.mutable_roofline()->add_hints(
        "This GPU's peak FLOP/s and bandwidth are not known, so there is no roof. Set them with "
        "--peak-tflops and --peak-gbps.");
  } else if (std::ranges::any_of(devices, lacks_arithmetic)) {
    report.mutable_roofline()->add_hints(
        "This GPU's peak FLOP/s is not known, so only kernels that do no arithmetic have a roof. "
        "Set the peak with --peak-tflops.");
  }
}

// The GPU time of the kernels that have a figure for their FLOPs or their bytes.
int64_t TimeWithFiguresNs(const v1::Report& report) {
  Tally known;
  for (const Report::Intensity& row : report.intensity())
    known += {1, row.has_flops() || row.has_macro_bytes() ? row.gpu_ns() : row.known_ns()};
  return known.gpu_ns;
}

void WriteCollectives(const KnownWork& work, Report& report) {
  for (const auto& [key, traffic] : work.collectives) {
    const auto& [name, ranks, has_bytes] = key;
    Report::Collective& row = *report.add_collectives();
    row.set_name(ValidUtf8(name));
    if (ranks) row.set_ranks(static_cast<uint32_t>(std::min(*ranks, 1e9)));
    row.set_count(traffic.tally.count);
    row.set_gpu_ns(traffic.tally.gpu_ns);
    if (has_bytes) row.set_bytes(traffic.bytes);
    if (!has_bytes || traffic.tally.gpu_ns == 0) continue;
    row.set_algorithm_gb_per_s(traffic.bytes / static_cast<double>(traffic.tally.gpu_ns));
    if (const std::optional<double> factor = Collective{name, {}, ranks}.BusFactor())
      row.set_bus_gb_per_s(row.algorithm_gb_per_s() * *factor);
  }
  SortLongestFirst(*report.mutable_collectives());
}

struct KernelRuns {
  const RoofedDevice* device;
  const Setup* setup;
  BrickId brick;
  const Summary::Work* work;
};

// PTX is evaluated in this order, for as long as its budget lasts.
std::vector<KernelRuns> KernelsByArrival(const SummarisedRun& run, const StatedPeaks& peaks,
                                         Devices& devices) {
  std::vector<KernelRuns> all;
  run.ForEachWork([&](size_t process, const Setup& setup, BrickId brick,
                      const Summary::Work& work) {
    if (!setup.kernel) return;
    const auto [device, added] = devices.try_emplace({process, setup.shape.device()});
    if (added)
      device->second = RoofedDevice::Of(run.stream(process).process, setup.shape.device(), peaks);
    all.push_back({&device->second, &setup, brick, &work});
  });
  std::ranges::stable_sort(all, {},
                           [](const KernelRuns& runs) { return runs.work->first_ns.value; });
  return all;
}

// Launches that differ only in what their work does not depend on, such as pointers, count as one.
void AddByPtx(const SummarisedRun& run, const std::vector<KernelRuns>& all, PtxSource source,
              KnownWork& work) {
  PtxWork ptx(run.run(), run.names().kernels, source);
  absl::flat_hash_map<std::pair<const Setup*, const RoofedDevice*>, uint32_t> cases;
  using Alike = std::tuple<uint32_t, const RoofedDevice*, double, double, BrickId>;
  RowTable<Alike, std::pair<KernelId, Launches>> groups;
  for (const auto& [device, setup, brick, sums] : all) {
    const KernelId kernel = setup->kernel.value_or(0);
    const auto [known, added] = cases.try_emplace({setup, device});
    if (added) known->second = ptx.CaseOf(kernel, *setup, device->description);
    if (sums->by_ptx.count <= 0) continue;
    ptx.AddTime(known->second, sums->by_ptx);
    Launches placed;
    device->Place(setup->shape, placed);
    auto& group =
        groups[{known->second, device, placed.filled_sms, placed.occupancy.value_or(0), brick}];
    placed.tally = group.second.tally += sums->by_ptx;
    group = {kernel, std::move(placed)};
  }
  ptx.Evaluate();
  for (const auto& [alike, group] : groups) {
    const uint32_t ptx_case = get<0>(alike);
    auto [kernel, launches] = group;
    const Tally& tally = launches.tally;
    const double mean_ns = static_cast<double>(tally.gpu_ns) / static_cast<double>(tally.count);
    launches.each =
        ptx.CountsOf(ptx_case, mean_ns).value_or(ptx::Counts{.reason = ptx.reason(ptx_case)});
    const ptx::Counts& each = launches.each;
    if (each.data_dependent || each.flops.value || each.macro_bytes.value)
      launches.basis = Basis::kPtx;
    work.AddLaunches(kernel, get<BrickId>(alike), launches);
  }
}

}  // namespace

void AddRooflineRows(const SummarisedRun& run, const StatedPeaks& peaks, PtxSource ptx,
                     Report& report) {
  const KernelTable& kernels = run.names().kernels;
  KnownWork work = run.summary().known_work;
  for (const auto& [kernel, tally] : run.summary().unsized_collectives)
    work.AddCollective(Collective::OfKernel(kernels.short_name(kernel)), tally);
  Devices devices;
  AddByPtx(run, KernelsByArrival(run, peaks, devices), ptx, work);

  std::array<WorkSums, 3> by_basis;
  for (const auto& [key, sums] : work.kernels) {
    Report::Intensity& row = *report.add_intensity();
    row.set_name(ValidUtf8(kernels.name(key.first)));
    row.set_short_name(ValidUtf8(kernels.short_name(key.first)));
    row.set_kind(std::string(NameOf(kernels.kind(key.first))));
    sums.WriteKernel(row);
    if (row.has_reason()) row.set_reason(ValidUtf8(row.reason()));
    if (key.second == Basis::kUnknown) continue;
    Merge(by_basis[static_cast<size_t>(key.second)], sums);
  }
  SortLongestFirst(*report.mutable_intensity());
  const Report::Totals& totals = report.totals();
  report.mutable_roofline()->set_known_percent(
      Percent(TimeWithFiguresNs(report), SummedGpuNs(report)));
  WriteBricks(run.names().bricks, work, report);
  WriteTiles(by_basis, *report.mutable_roofline());
  WriteUtilization(by_basis, WrappingSub(totals.kernel_ns(), totals.overlapped_ns()), report);
  WriteRoofs(devices, report);
  WriteHints(run, devices, report);
  WriteCollectives(work, report);
}

}  // namespace brick

#include "collector/analysis/roofline/launch_requests.h"

#include <absl/strings/str_format.h>

#include <algorithm>

#include "collector/base/utf8.h"
#include "collector/code/ptx/evaluate.h"

namespace brick {
namespace {

constexpr uint64_t kRequestsBudget = ptx::kDefaultBudget / 4;  // A report counts a dozen launches.
constexpr double kWastefulFactor = 1.5;  // A warp that starts inside a sector stays below this.

}  // namespace

std::optional<LaunchRequests> LaunchRequests::Of(const RunReader& run, const v1::KernelCode& code,
                                                 const v1::Shape& shape,
                                                 const std::string& arguments) {
  const std::optional<std::string> text = run.ReadPtx(code.ptx_hash());
  if (!text || shape.grid_size() != 3 || shape.block_size() != 3) return std::nullopt;
  const auto kernel = ptx::Kernel::Parse(*text, code.name(), ptx::Purpose::kRequests);
  if (!kernel.ok()) return std::nullopt;
  ptx::KernelLaunch launch{.arguments = ptx::Unpack(arguments, kernel->parameters())};
  std::ranges::copy(shape.grid(), launch.grid.begin());
  std::ranges::copy(shape.block(), launch.block.begin());
  if (shape.cluster_size() == 3) std::ranges::copy(shape.cluster(), launch.cluster.begin());
  return LaunchRequests{kernel->CountRequests(launch, kRequestsBudget),
                        kernel->declared_local_bytes(), kernel->target_arch()};
}

v1::PtxRequests MessageOf(const ptx::Requests::Row& row) {
  v1::PtxRequests message;
  message.set_instruction(ValidUtf8(row.line.opcode));
  const bool is_global = row.space == ptx::Space::kGlobal;
  message.set_space(is_global ? "global" : row.space == ptx::Space::kShared ? "shared" : "generic");
  if (row.line.source.line != 0) {
    message.set_file(ValidUtf8(row.line.source.file));
    message.set_line(row.line.source.line);
  }
  const ptx::RequestSums& sums = row.sums;
  if (sums.requests == 0) return message;
  message.set_count(sums.requests);
  if (is_global) {
    message.set_sectors_per_request(sums.transactions / sums.requests);
    message.set_fewest_sectors_per_request(sums.fewest / sums.requests);
  } else {
    message.set_bank_conflict_ways(sums.ways / sums.requests);
  }
  return message;
}

std::string DescribeWaste(const v1::PtxRequests& row) {
  if (row.bank_conflict_ways() >= kWastefulFactor)
    return absl::StrFormat("%.3g-way bank conflicts", row.bank_conflict_ways());
  if (!row.has_sectors_per_request() ||
      row.sectors_per_request() < kWastefulFactor * row.fewest_sectors_per_request())
    return "";
  return absl::StrFormat("%.3g sectors a request, where %.3g would do", row.sectors_per_request(),
                         row.fewest_sectors_per_request());
}

}  // namespace brick

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <tuple>
#include <utility>

#include "cli/commands/command.h"
#include "cli/commands/commands.h"
#include "cli/text/format.h"
#include "cli/text/json.h"
#include "cli/text/ptx_text.h"
#include "collector/analysis/names/kernel_names.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/analysis/roofline/launch_requests.h"
#include "collector/base/utf8.h"
#include "collector/code/ptx/argument_text.h"
#include "collector/code/ptx/evaluate.h"
#include "collector/code/ptx/parse/ptx_file.h"

namespace brick::cli {
namespace {

struct PtxOptions {
  std::string file;
  std::string kernel;  // With none, the file's kernels are listed.
  std::string grid;
  std::string block;
  std::string cluster;
  std::vector<std::string> arguments;
  bool json = false;
};

using Sizes = std::array<uint32_t, 3>;

// CUDA's limits.
constexpr Sizes kMaxGrid = {INT32_MAX, UINT16_MAX, UINT16_MAX};
constexpr uint32_t kMaxBlockDepth = 64;

constexpr size_t kSuggestions = 3;
constexpr size_t kSuggestionColumns = 60;

enum class Match { kNone, kPart, kFunction, kReadable, kWhole };

Match MatchOf(const std::string& name, const std::string& query) {
  if (name == query) return Match::kWhole;
  const KernelName parsed = KernelName::Parse(name);
  const std::string demangled = Demangle(name);
  if (query == demangled || query == parsed.Short()) return Match::kReadable;
  if (query == parsed.function || absl::EndsWith(parsed.function, "::" + query)) {
    return Match::kFunction;
  }
  const std::string forms = absl::AsciiStrToLower(absl::StrCat(name, "\n", demangled));
  return absl::StrContains(forms, absl::AsciiStrToLower(query)) ? Match::kPart : Match::kNone;
}

struct Chosen {
  std::string name;
  absl::StatusOr<ptx::Kernel> kernel;
  absl::StatusOr<ptx::Kernel> for_requests;
};

absl::StatusOr<Chosen> Choose(const PtxOptions& options) {
  Match best = Match::kPart;
  std::vector<std::string> names;
  Chosen chosen;
  const absl::StatusOr<uint32_t> damaged =
      ptx::ForEachKernel(options.file, [&](absl::string_view name, const code::PtxModule& module) {
        const Match match =
            best == Match::kWhole ? Match::kNone : MatchOf(std::string(name), options.kernel);
        if (match < best) return;
        if (std::exchange(best, match) != match) names.clear();
        if (names.empty()) {
          chosen = {std::string(name), ptx::Kernel::Parse(module, name),
                    ptx::Kernel::Parse(module, name, ptx::Purpose::kRequests)};
        }
        names.emplace_back(name);
      });
  if (!damaged.ok()) return damaged.status();
  if (names.size() == 1) return chosen;
  if (names.empty()) {
    return absl::NotFoundError(absl::StrCat(options.file, *damaged > 0 ? " is damaged, and" : "",
                                            " has no PTX for a kernel named ", options.kernel,
                                            " (without --kernel, its kernels are listed)"));
  }
  const size_t matches = names.size();
  names.resize(std::min(matches, kSuggestions));
  for (std::string& name : names) name = TruncateEnd(name, kSuggestionColumns);
  return absl::InvalidArgumentError(absl::StrCat(matches, " kernels match ", options.kernel, ": ",
                                                 absl::StrJoin(names, ", "),
                                                 matches > kSuggestions ? ", ..." : ""));
}

absl::Status ReadSizes(absl::string_view flag, const std::string& text, Sizes& sizes) {
  const std::vector<absl::string_view> parts = absl::StrSplit(text, ',');
  sizes = {1, 1, 1};
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i == sizes.size() || !absl::SimpleAtoi(parts[i], &sizes[i]) || sizes[i] == 0) {
      return absl::InvalidArgumentError(
          absl::StrCat(flag, " takes one to three positive numbers, as in 64,32"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<ptx::KernelLaunch> LaunchOf(const PtxOptions& options) {
  ptx::KernelLaunch launch;
  absl::Status status = ReadSizes("--grid", options.grid, launch.grid);
  status.Update(ReadSizes("--block", options.block, launch.block));
  if (!options.cluster.empty())
    status.Update(ReadSizes("--cluster", options.cluster, launch.cluster));
  if (!status.ok()) return status;
  if (1.0 * launch.block[0] * launch.block[1] * launch.block[2] > ptx::kMaxThreadsPerBlock) {
    return absl::InvalidArgumentError("a block has at most 1,024 threads");
  }
  if (launch.block[2] > kMaxBlockDepth) {
    return absl::InvalidArgumentError("a block has at most 64 threads along z");
  }
  if (!std::ranges::equal(launch.grid, kMaxGrid, std::less_equal())) {
    return absl::InvalidArgumentError(
        "a grid has at most 2,147,483,647 blocks along x, and 65,535 along y and z");
  }
  return launch;
}

std::string BoundOf(const ptx::Figure& figure) {
  if (!figure.value) return WordFor(CountBound::kUnknown);
  if (figure.bound == ptx::Figure::kExact) return WordFor(CountBound::kExact);
  if (figure.bound == ptx::Figure::kEstimate) return WordFor(CountBound::kEstimate);
  return WordFor(figure.bound == ptx::Figure::kAtLeast ? CountBound::kAtLeast
                                                       : CountBound::kAtMost);
}

v1::PtxCounts MessageOf(const ptx::Counts& counts) {
  using Message = v1::PtxCounts;
  Message message;
  if (counts.flops.value) message.set_flops(*counts.flops.value);
  for (const auto& [bytes, set_bytes, set_intensity] :
       {std::tuple(counts.macro_bytes, &Message::set_macro_bytes, &Message::set_macro_intensity),
        std::tuple(counts.midi_bytes, &Message::set_midi_bytes, &Message::set_midi_intensity),
        std::tuple(counts.micro_bytes, &Message::set_micro_bytes, &Message::set_micro_intensity)}) {
    if (bytes.value) (message.*set_bytes)(*bytes.value);
    if (counts.flops.is_exact_or_estimate() && bytes.is_exact_or_estimate() && bytes.value > 0.0) {
      (message.*set_intensity)(message.flops() / bytes.value.value_or(1));
    }
  }
  Message::Bounds& bounds = *message.mutable_bounds();
  bounds.set_flops(BoundOf(counts.flops));
  bounds.set_macro_bytes(BoundOf(counts.macro_bytes));
  bounds.set_midi_bytes(BoundOf(counts.midi_bytes));
  bounds.set_micro_bytes(BoundOf(counts.micro_bytes));
  message.set_data_dependent(counts.data_dependent);
  message.set_sampled(counts.sampled);
  if (!counts.reason.empty()) message.set_reason(ValidUtf8(counts.reason));
  for (const ptx::Counts::Part& part : counts.flops_by_unit) {
    Message::Part& added = *message.add_flops_by_unit();
    added.set_precision(std::string(ptx::NameOf(part.precision)));
    added.set_unit(WordFor(part.tensor_core ? Core::kTensor : Core::kCuda));
    added.set_flops(part.flops);
  }
  return message;
}

void AddRequests(const ptx::Requests& requests, v1::PtxCounts& message) {
  if (const auto sectors = requests.SectorsPerRequest()) message.set_sectors_per_request(*sectors);
  if (const auto ways = requests.BankConflictWays()) message.set_bank_conflict_ways(*ways);
  for (const ptx::Requests::Row& row : requests.rows)
    *message.add_requests() = brick::MessageOf(row);
  message.set_requests_sampled(requests.is_estimate);
  if (!requests.reason.empty()) message.set_requests_reason(ValidUtf8(requests.reason));
}

int Count(const PtxOptions& options) {
  absl::StatusOr<ptx::KernelLaunch> launch = LaunchOf(options);
  if (!launch.ok()) return Fail(launch.status());
  const absl::StatusOr<Chosen> chosen = Choose(options);
  if (!chosen.ok()) return Fail(chosen.status());
  ptx::Counts counts{.reason = std::string(chosen->kernel.status().message())};
  if (chosen->kernel.ok()) {
    const auto arguments = ptx::ParseArguments(options.arguments, chosen->kernel->parameters());
    if (!arguments.ok()) return Fail(arguments.status());
    launch->arguments = *arguments;
    counts = chosen->kernel->Evaluate(*launch);
  }
  v1::PtxCounts message = MessageOf(counts);
  if (chosen->for_requests.ok()) AddRequests(chosen->for_requests->CountRequests(*launch), message);
  message.set_kernel(chosen->name);
  message.set_short_name(ValidUtf8(KernelName::Parse(chosen->name).Short()));
  message.mutable_grid()->Add(launch->grid.begin(), launch->grid.end());
  message.mutable_block()->Add(launch->block.begin(), launch->block.end());
  return Print(options.json ? ToJson(message) : PtxCountsText(message, Style::For(STDOUT_FILENO)),
               STDOUT_FILENO);
}

void Describe(const absl::StatusOr<ptx::Kernel>& kernel, v1::PtxKernels::Kernel& row) {
  if (!kernel.ok()) return row.add_obstacles(ValidUtf8(kernel.status().message()));
  for (const ptx::Parameter& parameter : kernel->parameters()) {
    v1::PtxKernels::Parameter& added = *row.add_parameters();
    added.set_name(parameter.name);
    added.set_type(parameter.type);
    added.set_size(parameter.size);
    added.set_offset(parameter.offset);
  }
  for (const std::string& obstacle : kernel->obstacles()) row.add_obstacles(ValidUtf8(obstacle));
  row.set_parsed(true);
  row.set_understood(row.obstacles().empty());
}

int List(const PtxOptions& options) {
  v1::PtxKernels list;
  const absl::StatusOr<uint32_t> damaged =
      ptx::ForEachKernel(options.file, [&](absl::string_view name, const code::PtxModule& module) {
        v1::PtxKernels::Kernel& row = *list.add_kernels();
        row.set_name(std::string(name));
        row.set_short_name(ValidUtf8(KernelName::Parse(name).Short()));
        Describe(ptx::Kernel::Parse(module, name), row);
        if (row.understood()) list.set_understood(list.understood() + 1);
      });
  if (!damaged.ok()) return Fail(damaged.status());
  list.set_damaged_modules(*damaged);
  if (*damaged > 0) Warn(options.file + " is damaged, so kernels may be missing");
  return Print(options.json ? ToJson(list) : PtxKernelsText(list, Style::For(STDOUT_FILENO)),
               STDOUT_FILENO);
}

int Ptx(const PtxOptions& options) {
  return options.kernel.empty() ? List(options) : Count(options);
}

}  // namespace

void AddPtx(const Command::Group& group) {
  Command command(group, "ptx", "Count a kernel's FLOPs, bytes and memory conflicts, without a GPU",
                  "scale.ptx --kernel scale --grid 4096 --block 256 --arg ptr --arg 1000000");
  auto options = std::make_shared<PtxOptions>();
  command.Argument("file", options->file, "PTX, a fatbin, a cubin, a program or a library")
      ->required();
  CLI::Option* kernel = command.Option(
      "--kernel", "NAME", options->kernel,
      "The kernel's name, or a part of it. Without this flag, the kernels are listed");
  const auto option = [&](const char* flag, const char* placeholder, auto& value,
                          const char* help) {
    return command.Option(flag, placeholder, value, help)->needs(kernel);
  };
  kernel->needs(option("--grid", "X,Y,Z", options->grid, "Blocks in the grid"));
  kernel->needs(option("--block", "X,Y,Z", options->block, "Threads in a block"));
  option("--cluster", "X,Y,Z", options->cluster, "Blocks in a cluster, if set at launch");
  option("--arg", "VALUE", options->arguments,
         "One for each parameter: ptr, null, 1000, 2.5, {ptr,i32:8} or ?");
  command.Json(options->json);
  command.Does([options] { return Ptx(*options); });
}

}  // namespace brick::cli

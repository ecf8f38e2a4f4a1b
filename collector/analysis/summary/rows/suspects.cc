#include "collector/analysis/summary/rows/suspects.h"

#include <absl/strings/match.h>

#include <map>

#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/names/framework_names.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

// The function that a module's `forward` called, unless it is PyTorch's own.
std::string PythonHelper(const ProcessDetails& details, int64_t stack) {
  std::string helper;
  for (const v1::Frame* frame : details.Stack(stack)) {
    if (!frame->python()) continue;
    if (frame->function() == "forward") return helper;
    const bool is_torchs =
        absl::StartsWith(frame->file(), "torch/") || absl::StrContains(frame->file(), "/torch/");
    helper = frame->file().empty() || is_torchs ? "" : frame->function();
  }
  return "";
}

std::string BrickPlace(const BrickTree& bricks, uint32_t innermost) {
  std::string outermost_operator;
  for (uint32_t brick = innermost; brick != BrickTree::kRoot; brick = bricks.parent(brick)) {
    const std::string& name = bricks.name(brick);
    if (NamesAStep(name)) break;
    if (!NamesAnOperator(name)) return WithoutIndexes(name);
    outermost_operator = name;
  }
  return outermost_operator;
}

}  // namespace

Suspects::Suspects(const SummarisedRun& run, Pattern pattern) : run_(run) {
  for (size_t i = 0; i < run.process_count(); ++i) {
    for (const auto& [suspect, tally] : run.process(i).suspects) {
      if (get<Pattern>(suspect) != pattern) continue;
      total_ += tally;
      rows_.push_back({i, suspect, tally});
    }
  }
}

std::vector<Place> Suspects::Places() const {
  std::map<std::string, int64_t> places;
  absl::flat_hash_map<uint32_t, std::string> brick_places;
  for (const Row& row : rows_) {
    const auto& [pattern, kernel, brick, stack] = row.suspect;
    std::string name = stack != 0 ? ValidUtf8(PythonHelper(run_.details(row.process), stack)) : "";
    if (name.empty() && !brick_places.contains(brick.value))
      brick_places[brick.value] = BrickPlace(run_.names().bricks, brick);
    if (name.empty()) name = brick_places[brick.value];
    if (!name.empty()) Merge(places[name], row.tally.gpu_ns);
  }
  return Ranked(places);
}

std::vector<Place> Suspects::Kernels() const {
  std::map<std::string, int64_t> kernels;
  for (const Row& row : rows_) {
    if (const auto& kernel = get<std::optional<KernelId>>(row.suspect))
      Merge(kernels[ValidUtf8(run_.names().kernels.short_name(*kernel))], row.tally.gpu_ns);
  }
  return Ranked(kernels);
}

Sites Suspects::LaunchSites() const {
  SiteSums sites(run_, SiteSums::kGpu);
  for (const Row& row : rows_) sites.Add({row.process, get<int64_t>(row.suspect)}, row.tally);
  return sites.Longest();
}

std::string Suspects::Longest() const {
  const std::vector<Place> kernels = Kernels();
  return kernels.empty() ? "" : kernels.front().name;
}

}  // namespace brick

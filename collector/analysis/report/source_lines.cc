#include "collector/analysis/report/source_lines.h"

#include <absl/strings/strip.h>

#include <algorithm>
#include <map>

#include "collector/analysis/join/locations.h"
#include "collector/analysis/join/site_table.h"
#include "collector/analysis/join/walk.h"
#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/report/analyze.h"
#include "collector/trace/model/versions.h"

namespace brick {
namespace {

// Adds up the calls of one name, and the calls and work in the bricks of that name.
class LineObserver final : public Observer {
 public:
  struct Sums {
    Tally calls;  // With their host time.
    int64_t gpu_ns = 0;
  };
  using ByStack = std::map<std::pair<size_t, int64_t>, Sums>;

  LineObserver(Walk& walk, absl::string_view name) : walk_(walk), name_(name) {}

  void OnCall(size_t process, const SeenCall& seen) override {
    if (seen.call.nested) return;
    const Tally call{1, DurationNs(seen.call)};
    if (seen.name == name_) of_call[{process, seen.call.stack}].calls += call;
    if (IsInside(seen.brick)) of_brick[{process, seen.call.stack}].calls += call;
  }
  void OnPlaced(size_t process, const PlacedWork& placed) override {
    if (IsInside(placed.brick))
      Merge(of_brick[{process, placed.stack}].gpu_ns, DurationNs(placed.work));
  }

  ByStack of_call;
  ByStack of_brick;

 private:
  bool IsInside(uint32_t brick) {
    const BrickTree& bricks = walk_.bricks();
    // A parent has a lower id.
    for (auto next = static_cast<uint32_t>(is_inside_.size()); next <= brick; ++next) {
      const std::string& name = bricks.name(next);
      is_inside_.push_back(is_inside_[bricks.parent(next)] || name == name_ ||
                           WithoutIndexes(name) == name_);
    }
    return is_inside_[brick];
  }

  Walk& walk_;
  absl::string_view name_;
  std::vector<bool> is_inside_ = {false};
};

// The frames inside the site are a library's.
void AddLine(const v1::Site& site, const ProcessDetails& details, v1::Source& source) {
  v1::Source::Line& line = *source.add_lines();
  *line.mutable_site() = site;
  const Stack stack = StackOf(details, site.stack_id());
  const auto own = std::ranges::find_if(stack, [&](const v1::Location& frame) {
    return frame.file() == site.file() && frame.line() == site.line() &&
           frame.function() == site.function();
  });
  line.mutable_stack()->Add(own != stack.end() ? own : stack.begin(), stack.end());
  if (!site.is_in_kernel()) return;
  v1::Location& frame = *line.add_stack() =
      LocationOf(details, site.file(), site.line(), kContextLines);
  frame.set_function(site.function());
}

void AddLines(Walk& walk, const LineObserver::ByStack& stacks, v1::Source& source) {
  const auto size_of = [](const auto& sums) { return std::pair(sums.gpu_ns, sums.calls.gpu_ns); };
  struct Line {
    LineObserver::Sums all;
    const LineObserver::ByStack::value_type* longest = nullptr;
  };
  SiteTable sites;
  std::map<uint32_t, Line> by_site;
  for (const auto& entry : stacks) {
    const auto& [process, stack] = entry.first;
    const std::optional<uint32_t> site = sites.IdOf(process, walk.details(process), stack);
    if (!site) continue;
    Line& line = by_site[*site];
    line.all.calls += entry.second.calls;
    Merge(line.all.gpu_ns, entry.second.gpu_ns);
    if (line.longest == nullptr || size_of(entry.second) > size_of(line.longest->second))
      line.longest = &entry;
  }
  std::vector<std::pair<uint32_t, Line>> lines(by_site.begin(), by_site.end());
  std::ranges::stable_sort(lines, std::greater(),
                           [&](const auto& one) { return size_of(one.second.all); });
  for (const auto& [id, line] : lines) {
    const auto& [process, stack] = line.longest->first;
    v1::Site site = sites[id];
    site.set_process(static_cast<uint32_t>(process));
    site.set_stack_id(stack);
    if (HasAllStacks(walk.stream(process).process)) {
      site.set_count(line.all.calls.count);
      site.set_host_ns(line.all.calls.gpu_ns);
      if (line.all.gpu_ns > 0) site.set_gpu_ns(line.all.gpu_ns);
    }
    AddLine(site, walk.details(process), source);
  }
}

bool AddFinding(const RunReader& run, const std::string& id, v1::Source& source) {
  const bool may_be_one =
      std::ranges::all_of(id, [](char c) { return (c >= 'a' && c <= 'z') || c == '_'; });
  if (!may_be_one) return false;
  const v1::Report report = Analyze(run);
  const auto finding = std::ranges::find(report.findings(), id, &v1::Report::Finding::id);
  if (finding == report.findings().end()) return false;
  for (const v1::Site& site : finding->sites())
    AddLine(site, run.ReadDetails(site.process()), source);
  return true;
}

}  // namespace

std::optional<v1::Source> FindSourceLines(const RunReader& run, const std::string& query) {
  v1::Source source;
  source.set_schema_version(kSchemaVersion);
  if (AddFinding(run, query, source)) {
    source.set_subject("finding");
    return source;
  }
  absl::string_view name = query;
  const bool is_a_brick = absl::ConsumePrefix(&name, "brick:");
  Walk walk(run);
  LineObserver seen(walk, name);
  walk.Visit({&seen});
  const bool is_a_call = !is_a_brick && !seen.of_call.empty();
  if (!is_a_call && seen.of_brick.empty()) return std::nullopt;
  source.set_subject(is_a_call ? "call" : "brick");
  AddLines(walk, is_a_call ? seen.of_call : seen.of_brick, source);
  return source;
}

}  // namespace brick

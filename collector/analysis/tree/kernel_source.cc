#include "collector/analysis/tree/kernel_source.h"

#include <absl/container/btree_map.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <map>
#include <set>

#include "collector/analysis/join/locations.h"
#include "collector/analysis/join/walk.h"
#include "collector/analysis/names/kernel_names.h"
#include "collector/analysis/roofline/launch_requests.h"
#include "collector/analysis/tree/module_sources.h"
#include "collector/base/utf8.h"
#include "collector/code/bytes.h"
#include "collector/code/ptx_lines.h"
#include "collector/trace/model/versions.h"

namespace brick {
namespace {

constexpr size_t kMaxArgumentSets = 100'000;
constexpr size_t kShortestHash = 6;
constexpr int kSuggestions = 5;

enum class Match { kNone, kPart, kFunction, kWhole };

Match MatchOf(const v1::Report::Kernel& kernel, const std::string& query) {
  const std::string demangled = Demangle(kernel.name());
  const std::string function = KernelName::Parse(kernel.name()).function;
  const bool is_hash =
      query.size() >= kShortestHash &&
      (absl::StartsWith(kernel.ptx_hash(), query) || absl::StartsWith(kernel.cubin_hash(), query));
  if (is_hash || query == kernel.name() || query == kernel.short_name() || query == demangled)
    return Match::kWhole;
  if (query == function || absl::EndsWith(function, "::" + query)) return Match::kFunction;
  const std::string all_forms =
      absl::StrCat(kernel.name(), "\n", kernel.short_name(), "\n", demangled);
  return absl::StrContains(absl::AsciiStrToLower(all_forms), absl::AsciiStrToLower(query))
             ? Match::kPart
             : Match::kNone;
}

// A scalar as one hex number. A struct, or a buffer of unknown layout, as its bytes in order.
std::string Value(absl::string_view bytes) {
  const bool is_scalar = bytes.size() <= sizeof(uint64_t);
  return is_scalar ? absl::StrCat("0x", absl::Hex(code::ReadAt<uint64_t>(bytes, 0)))
                   : absl::BytesToHexString(bytes);
}

v1::Source::Arguments ArgumentsOf(const v1::Shape& shape, const v1::Invocation& invocation) {
  v1::Source::Arguments set;
  *set.mutable_grid() = shape.grid();
  *set.mutable_block() = shape.block();
  const std::string& bytes = invocation.arguments();
  for (int i = 0; i < std::min(invocation.offsets_size(), invocation.sizes_size()); ++i) {
    set.add_values(Value(code::Slice(bytes, invocation.offsets(i), invocation.sizes(i))));
  }
  if (set.values().empty() && !bytes.empty()) set.add_values(absl::BytesToHexString(bytes));
  return set;
}

class SourceObserver final : public Observer {
 public:
  struct Kernel {
    Match match = Match::kNone;
    size_t process = 0;
    KernelTimes times = {};
    std::map<uint32_t, int64_t> gpu_ns = {};                               // By brick.
    std::map<std::pair<size_t, int64_t>, std::set<uint32_t>> bricks = {};  // By process and stack.
    std::vector<v1::Source::Arguments> arguments = {};
    absl::flat_hash_map<std::string, size_t> argument_places = {};
    // For each of `arguments`.
    std::vector<std::pair<v1::Shape, std::string>> launches = {};
  };

  SourceObserver(Walk& walk, const std::string& query) : walk_(walk), query_(query) {}

  void OnPlaced(size_t process, const PlacedWork& placed) override {
    if (!placed.kernel) return;
    const auto [entry, added] = kernels.try_emplace(*placed.kernel);
    Kernel& kernel = entry->second;
    if (added) kernel = {MatchOf(walk_.kernels().Row(*placed.kernel), query_), process};
    if (IsTimed(placed.work)) {
      kernel.times.Count(DurationNs(placed.work), placed.exclusive_ns());
      kernel.times.is_sampled |= placed.is_sampled();
    }
    if (kernel.match == Match::kNone) return;
    kernel.gpu_ns[placed.brick] = WrappingAdd(kernel.gpu_ns[placed.brick], DurationNs(placed.work));
    if (placed.stack != 0) kernel.bricks[{process, placed.stack}].insert(placed.brick);
    if (placed.invoked != nullptr && placed.invoked->content.has_arguments()) {
      AddArguments(placed.shape.shape, placed.invoked->content, kernel);
    }
  }

  absl::btree_map<uint32_t, Kernel> kernels;

 private:
  static void AddArguments(const v1::Shape& shape, const v1::Invocation& invocation,
                           Kernel& kernel) {
    const std::string key =
        absl::StrCat(absl::StrJoin(shape.grid(), ","), " ", absl::StrJoin(shape.block(), ","), " ",
                     invocation.arguments());
    if (kernel.arguments.size() == kMaxArgumentSets && !kernel.argument_places.contains(key))
      return;
    const auto [place, added] = kernel.argument_places.try_emplace(key, kernel.arguments.size());
    if (added) {
      kernel.arguments.push_back(ArgumentsOf(shape, invocation));
      kernel.launches.emplace_back(shape, invocation.arguments());
    }
    v1::Source::Arguments& set = kernel.arguments[place->second];
    set.set_count(set.count() + 1);
  }

  Walk& walk_;
  const std::string& query_;
};

// For a stack with no Python frames, such as autograd's: the modules around the brick stand in for
// them, before the interpreter's own frames if there are any.
Stack WithModules(Stack stack, const BrickTree& bricks, uint32_t brick,
                  const ModuleDefinitions& modules) {
  if (std::ranges::any_of(stack, &v1::Location::python)) return stack;
  const int native_count = stack.size();
  const auto interpreter =
      std::ranges::find_if(stack,
                           [](const v1::Location& frame) {
                             const std::string& path = frame.module();
                             const std::string name = path.substr(path.rfind('/') + 1);
                             return name.starts_with("python") || name.starts_with("libpython");
                           }) -
      stack.begin();
  for (; brick != BrickTree::kRoot; brick = bricks.parent(brick)) {
    if (const auto module = modules.find(bricks.name(brick)); module != modules.end())
      *stack.Add() = module->second;
  }
  std::rotate(stack.pointer_begin() + interpreter, stack.pointer_begin() + native_count,
              stack.pointer_end());
  return stack;
}

// Ranks share their stacks. The site whose bricks have most of the kernel's time comes first.
void AddSites(Walk& walk, const SourceObserver::Kernel& seen, const ModuleDefinitions& modules,
              v1::Source::Kernel& kernel) {
  struct Site {
    v1::Source::Site row;
    std::set<uint32_t> bricks;
    int64_t gpu_ns = 0;
  };
  std::vector<Site> sites;
  std::map<std::string, size_t> places;
  std::set<uint32_t> placed;
  const auto add = [&](const Stack& native, uint32_t brick) {
    v1::Source::Site row;
    *row.mutable_stack() = WithModules(native, walk.bricks(), brick, modules);
    if (row.stack().empty()) return;
    const auto [place, added] = places.try_emplace(row.SerializeAsString(), sites.size());
    if (added) sites.push_back({std::move(row), {}});
    sites[place->second].bricks.insert(brick);
    placed.insert(brick);
  };
  for (const auto& [origin, bricks] : seen.bricks) {
    const Stack native = StackOf(walk.details(origin.first), origin.second);
    for (const uint32_t brick : bricks) add(native, brick);
  }
  for (const auto& [brick, gpu_ns] : seen.gpu_ns) {
    if (!placed.contains(brick)) add({}, brick);
  }
  for (Site& site : sites) {
    for (const uint32_t brick : site.bricks) {
      walk.bricks().WritePath(brick, *site.row.add_bricks()->mutable_path());
      site.gpu_ns = WrappingAdd(site.gpu_ns, seen.gpu_ns.at(brick));
    }
  }
  std::ranges::stable_sort(sites, std::greater(), &Site::gpu_ns);
  for (Site& site : sites) *kernel.add_sites() = std::move(site.row);
}

void MarkWaste(const RunReader& run, const v1::KernelCode& code, const SourceObserver::Kernel& seen,
               v1::Source::Kernel& kernel) {
  const auto usual = std::ranges::max_element(seen.arguments, {}, &v1::Source::Arguments::count);
  if (usual == seen.arguments.end()) return;
  const auto& [shape, arguments] =
      seen.launches[static_cast<size_t>(usual - seen.arguments.begin())];
  const std::optional<LaunchRequests> counted = LaunchRequests::Of(run, code, shape, arguments);
  if (!counted) return;
  std::map<std::pair<std::string, uint32_t>, std::string> wastes;
  for (const ptx::Requests::Row& row : counted->requests.rows) {
    if (std::string waste = DescribeWaste(MessageOf(row)); !waste.empty())
      wastes[{ValidUtf8(row.line.text), row.line.occurrence}] = std::move(waste);
  }
  std::map<std::string, uint32_t> occurrences;
  for (v1::Source::PtxLine& line : *kernel.mutable_ptx()) {
    const std::string text(absl::StripAsciiWhitespace(line.text()));
    if (const auto waste = wastes.find({text, occurrences[text]++}); waste != wastes.end())
      line.set_waste(waste->second);
  }
}

absl::Status NoMatch(Walk& walk, const SourceObserver& seen, const std::string& query) {
  std::set<std::pair<int64_t, std::string>> longest;
  for (const auto& [id, kernel] : seen.kernels)
    longest.emplace(~kernel.times.tally.gpu_ns, ValidUtf8(walk.kernels().short_name(id)));
  std::vector<std::string> names;
  for (const auto& [rank, name] : longest) {
    if (std::ssize(names) < kSuggestions) names.push_back(name);
  }
  return absl::InvalidArgumentError(
      absl::StrCat("no kernel, CUDA call, brick or finding matches '", query, "'",
                   names.empty() ? "" : ". The longest kernels are: ", absl::StrJoin(names, "; ")));
}

}  // namespace

void AddPtx(const RunReader& run, const ProcessDetails& details, const v1::KernelCode& code,
            bool with_lines, v1::Source::Kernel& kernel) {
  if (!code.file().empty()) kernel.set_module(ValidUtf8(code.file()));
  if (code.ptx_hash().empty()) return;
  const std::optional<std::string> ptx = run.ReadPtx(code.ptx_hash());
  if (!ptx)
    return kernel.mutable_summary()->set_no_ptx(
        "it is missing from the file, through damage or a full disk");
  const code::PtxListing listing = code::PtxListing::Parse(*ptx, code.name());
  if (!listing.target.empty()) kernel.set_target(ValidUtf8(listing.target));
  if (const code::SourcePlace& place = listing.definition; place.line != 0) {
    *kernel.mutable_definition() = LocationOf(details, place.file, place.line, kContextLines);
  }
  if (!with_lines) return;
  code::SourcePlace last;
  for (const auto& [text, place, own_place] : listing.lines) {
    if (absl::StripAsciiWhitespace(text).empty()) continue;
    v1::Source::PtxLine& line = *kernel.add_ptx();
    line.set_text(ValidUtf8(text));
    if (place.line != 0 && place != last)
      *line.mutable_source() = LocationOf(details, place.file, place.line, 0);
    last = place;
  }
}

absl::StatusOr<v1::Source> FindSource(const RunReader& run, const std::string& query,
                                      bool with_ptx) {
  Walk walk(run);
  SourceObserver seen(walk, query);
  walk.Visit({&seen});
  Match best = Match::kNone;
  for (const auto& [id, kernel] : seen.kernels) best = std::max(best, kernel.match);
  if (best == Match::kNone) return NoMatch(walk, seen, query);

  const ModuleDefinitions modules = FindModuleDefinitions(run);
  v1::Source source;
  source.set_schema_version(kSchemaVersion);
  for (const auto& [id, found] : seen.kernels) {
    if (found.match != best) continue;
    v1::Source::Kernel& kernel = *source.add_kernels();
    *kernel.mutable_summary() = walk.kernels().Row(id, found.times);
    kernel.mutable_arguments()->Add(found.arguments.begin(), found.arguments.end());
    AddSites(walk, found, modules, kernel);
    if (const v1::KernelCode* code = walk.kernels().code(id)) {
      AddPtx(run, walk.details(found.process), *code, with_ptx, kernel);
      if (with_ptx) MarkWaste(run, *code, found, kernel);
    }
  }
  std::stable_sort(source.mutable_kernels()->pointer_begin(),
                   source.mutable_kernels()->pointer_end(), [](const auto* a, const auto* b) {
                     return a->summary().total_ns() > b->summary().total_ns();
                   });
  return source;
}

}  // namespace brick

// The findings about why a GPU waits.
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <array>

#include "collector/analysis/findings/chosen_idle.h"
#include "collector/analysis/findings/finding.h"
#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/names/call_rules.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/analysis/summary/rows/folded_rows.h"
#include "collector/base/figures.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

using Idle = v1::Report::Idle;
using Weight = ChosenIdle::Weight;
using Gaps = ChosenIdle::Gaps;

// Warm-up with less of the run than this is normal, and skews little.
constexpr double kDominatesPercent = 30;
constexpr int64_t kLongCompilationNs = 1'000'000'000;
constexpr double kStandsOutPercent = 20;
// A step needs one sync for its result. Without steps, a few are normal too.
constexpr int64_t kNeededSyncsPerStep = 1;
constexpr int64_t kFewSyncs = 8;

int64_t Sum(const Case& run, const Weight& weight) {
  Tally sum;
  for (const Idle& row : run.report.idle()) sum += {1, weight(row)};
  return sum.gpu_ns;
}

bool IsInput(const Idle& row) {
  return std::ranges::any_of(row.path(),
                             [](const std::string& name) { return NamesTheInput(name); });
}

// What to do about a host that is not simply busy. Null for one that is.
const char* AdviceFor(const std::string& state) {
  constexpr auto kAdvice = std::to_array<std::pair<HostState, const char*>>({
      {HostState::kCollecting,
       "Python's garbage collector stops the loop: call gc.freeze() after start-up, or "
       "gc.disable() and collect by hand."},
      {HostState::kGil,
       "Other Python threads hold the GIL: move their work to another process, or to native code "
       "that releases it."},
      {HostState::kLock,
       "The launching thread waits for another thread: let that one work ahead, or make it "
       "faster."},
      {HostState::kIo,
       "The launching thread waits for I/O: read ahead and write behind, on another thread."},
      {HostState::kSleep, "The launching thread sleeps: wait on an event instead, or not at all."},
      {HostState::kMpi,
       "The launching thread waits in MPI: launch the work that needs no messages first, or "
       "balance the ranks."},
      {HostState::kNoCore,
       "The launching thread has no core to run on: give the job more CPUs, or run fewer threads "
       "and workers beside it."},
  });
  for (const auto& [own, advice] : kAdvice) {
    if (state == NameOf(own)) return advice;
  }
  return nullptr;
}

std::string AdviceOnALoader(bool has_workers, bool is_pytorchs) {
  if (has_workers) {
    return "The DataLoader's workers cannot keep up: raise num_workers and prefetch_factor, or "
           "make each sample cheaper.";
  }
  return absl::StrCat("Load and prefetch data in other workers",
                      is_pytorchs ? " (for a DataLoader: num_workers>0, pin_memory=True)." : ".");
}

// With no range around it, a DataLoader shows in the stacks. Empty unless it has most of the time.
std::string AdviceOnALoaderInStacks(const Case& run, const Sites& sites) {
  if (sites.empty() || sites[0].is_next_launch() || sites[0].percent() <= 50) return "";
  bool is_loading = false;
  bool has_workers = false;
  for (const v1::Frame* frame : run.source.details(sites[0].process()).Stack(sites[0].stack_id())) {
    if (!absl::EndsWith(frame->file(), "torch/utils/data/dataloader.py")) continue;
    is_loading = is_loading || absl::EndsWith(frame->function(), "__next__");
    has_workers = has_workers || absl::EndsWith(frame->function(), "_get_data");
  }
  return is_loading ? AdviceOnALoader(has_workers, /*is_pytorchs=*/true) : "";
}

// What the host does on its way to the next launch. The rest has findings of its own.
auto IsHostCode(const Case& run) {
  return [has_ranks = run.source.process_count() > 1](const Idle& row) {
    // Such a wait has its cause on another rank.
    if (has_ranks && NamesAHostCollective(row.name())) return false;
    const std::string& cause = row.cause();
    return (cause == Cause::kRange || cause == Cause::kUntraced || cause == Cause::kLaunch ||
            cause == Cause::kCall || cause == Cause::kJit) &&
           !IsInput(row);
  };
}

// "cudaFree (6.5 s), compilation (0.5 s), untraced host code (0.1 s)".
std::string ByCause(const Case& run, const Weight& weight) {
  std::map<std::string, int64_t> causes;
  for (const Idle& row : run.report.idle()) {
    int64_t& ns = causes[row.cause() == Cause::kJit     ? "JIT compilation and loading"
                         : row.cause() == Cause::kRange ? "other host code in ranges"
                                                        : row.name()];
    ns = WrappingAdd(ns, weight(row));
  }
  return ListPlaces(Ranked(causes));
}

// The places, and the one operator that has much of the time, which they may hide.
std::string PlacesOf(const Case& run, const Weight& weight) {
  std::string places = ListPlaces(IdlePlaces(run.report, weight));
  const std::optional<Place> longest = LongestOperator(run.report, weight);
  if (longest && Percent(longest->ns, Sum(run, weight)) >= kStandsOutPercent &&
      !absl::StrContains(places, longest->name))
    absl::StrAppend(&places, "; ", longest->name, " alone has ", FormatDuration(longest->ns));
  return places;
}

// What a framework does on the host, and has a switch for.
std::string Switches(const Case& run, const Weight& weight) {
  struct Switch {
    const char* in_brick;
    const char* advice;
  };
  constexpr auto kSwitches = std::to_array<Switch>({
      {"zero_grad", " Call zero_grad(set_to_none=True)."},
      {"Optimizer.step", " Use a fused optimizer (fused=True)."},
      {"flatten_dense_tensors",
       " If DDP broadcasts buffers before each forward, try broadcast_buffers=False."},
  });
  std::string text;
  for (const Switch& one : kSwitches) {
    const auto is_inside = [&](const std::string& name) {
      return absl::StrContains(name, one.in_brick);
    };
    const int64_t ns = Sum(run, [&](const Idle& row) -> int64_t {
      if (weight(row) == 0) return 0;
      const auto inside = std::ranges::find_if(row.path(), is_inside);
      const bool is_own = inside != row.path().end() &&
                          std::none_of(inside, row.path().end(),
                                       [](const std::string& name) { return NamesAPass(name); });
      return is_own ? weight(row) : 0;
    });
    if (Percent(ns, Sum(run, weight)) >= kStandsOutPercent) text += one.advice;
  }
  return text;
}

// The gaps that begin because a call has waited for the GPU to finish.
struct Drains {
  Tally gaps;
  std::map<std::string, int64_t> places;
  Sites sites;
  Grounds grounds;
};

Drains DrainsOf(const Case& run, bool by_frees) {
  Drains drains;
  SiteSums sites(run.source, SiteSums::kIdle);
  const NameTables& names = run.source.names();
  const BrickTree& bricks = names.bricks;
  for (size_t i = 0; i < run.source.process_count(); ++i) {
    for (const auto& [key, idle] : run.source.process(i).idle) {
      const std::string& call = names.calls[get<CallId>(key)];
      if (idle.after_sync.count == 0 || (KindOfCall(call) == CallKind::kRelease) != by_frees)
        continue;
      drains.gaps += idle.after_sync;
      sites.Add({i, get<Summary::StackId>(key)}, idle.after_sync);
      uint32_t brick = get<BrickId>(key);
      while (brick != BrickTree::kRoot && bricks.parent(brick) != BrickTree::kRoot &&
             NamesAnOperator(bricks.name(bricks.parent(brick)))) {
        brick = bricks.parent(brick);
      }
      Merge(drains.places[ValidUtf8(call) + (brick != BrickTree::kRoot
                                                 ? " in " + WithoutIndexes(bricks.name(brick))
                                                 : "")],
            idle.after_sync.gpu_ns);
    }
  }
  drains.sites = sites.Longest();
  drains.grounds.has_wait = [by_frees](const Grounds::Wait& wait) {
    return wait.drain == (by_frees ? Grounds::Drain::kFree : Grounds::Drain::kSync);
  };
  return drains;
}

std::string PaceOfALayer(const v1::Report& report) {
  const v1::Report::LayerBrick* layer = LongestLayer(report);
  if (layer == nullptr || layer->host_ns() < 2 * layer->gpu_ns()) return "";
  return absl::StrCat(" Each layer takes the host ",
                      FormatDuration(layer->host_ns() / layer->count()), ", and holds ",
                      FormatDuration(layer->gpu_ns() / layer->count()), " of GPU work.");
}

}  // namespace

// For a run whose steady steps, if it has any, are not judged alone.
Found FindWarmUp(const Case& run) {
  int64_t end_ns = 0;  // From the run's first event to the last long wait before new work.
  for (size_t i = 0; i < run.source.process_count(); ++i) {
    const int64_t own_ns = run.source.process(i).first_waits_end_ns.value;
    if (own_ns == INT64_MIN) continue;
    end_ns = std::max(end_ns,
                      WrappingSub(WrappingAdd(own_ns, run.source.stream(i).process.time_base_ns()),
                                  run.source.run().index().OriginNs()));
  }
  const ChosenIdle idle(run.report, Gaps::kWarmUp, [](const Idle& /*row*/) { return true; });
  const Weight weight = idle.weight();
  const int64_t idle_ns = idle.ns();
  if (Percent(idle_ns, run.span_ns) < kDominatesPercent) return std::nullopt;
  const std::vector<Place> places = IdlePlaces(run.report, weight);
  return Finding{"warm_up",
                 idle.grounds(),
                 idle_ns,
                 absl::StrCat("Warm-up dominates: ", run.Cost(idle_ns),
                              " is one-time start-up, before work that runs for the first time. "
                              "The GPU waits there for ",
                              ByCause(run, weight), "."),
                 places.empty() || places[0].owner.empty() ? ListPlaces(places) : places[0].owner,
                 end_ns == 0
                     ? "Most of this is start-up: profile more of the work that follows it."
                     : absl::StrFormat("This is a cold run: warm up first and profile again, or "
                                       "leave the start out with --from %dms.",
                                       end_ns / 1'000'000),
                 idle.sites()};
}

// Most of a start-up cannot be helped, but compiling can.
Found FindCompilation(const Case& run) {
  const ChosenIdle idle(run.report, Gaps::kWarmUp,
                        [](const Idle& row) { return row.cause() == Cause::kJit; });
  const Weight weight = idle.weight();
  const int64_t idle_ns = idle.ns();
  if (idle_ns < kLongCompilationNs || Percent(idle_ns, run.span_ns) < kDominatesPercent)
    return std::nullopt;
  return Finding{"warm_up",
                 idle.grounds(),
                 0,
                 absl::StrCat("Before the steady steps, the GPU waits ", run.Cost(idle_ns),
                              " for code to be compiled and loaded."),
                 ListPlaces(IdlePlaces(run.report, weight)),
                 "To start sooner, keep compiled code between runs" +
                     run.InPyTorch(" (TORCHINDUCTOR_CACHE_DIR, TRITON_CACHE_DIR)") +
                     ", and build for this GPU, so that no PTX is compiled.",
                 idle.sites()};
}

Found FindInputPipeline(const Case& run) {
  const ChosenIdle idle(run.report, Gaps::kSteady, IsInput);
  const Weight weight = idle.weight();
  const int64_t idle_ns = idle.ns();
  std::string evidence =
      absl::StrCat("The GPU waits for the input pipeline for ", run.Cost(idle_ns), ".");
  const v1::Report::Brick* loader = nullptr;
  for (const v1::Report::Brick& brick : run.report.bricks()) {
    if (NamesTheInput(*brick.path().rbegin()) &&
        (loader == nullptr || brick.host_ns() > loader->host_ns()))
      loader = &brick;
  }
  if (loader != nullptr && loader->count() > 0) {
    absl::StrAppend(
        &evidence, " Loading takes ", FormatDuration(loader->host_ns() / loader->count()),
        run.source.process_count() > 1 ? " a call on average over the ranks."
                                       : " a call, on the thread that launches the work.");
  }
  const std::string place = ListPlaces(IdlePlaces(run.report, weight));
  return Finding{"input_pipeline",
                 idle.grounds(),
                 idle_ns,
                 evidence,
                 place,
                 AdviceOnALoader(absl::StrContains(place, "MultiProcessing"),
                                 run.is_pytorch || absl::StrContains(place, "DataLoader")),
                 idle.sites()};
}

// Whether the profiler's own cost comes to half of the host's wait, by brick's measured time for a
// call and what CUPTI adds to one operation on an H100.
std::string ProfilersShare(const Case& run, int64_t idle_ns, int64_t launch_ns) {
  constexpr double kLaunchNs = 1500;
  constexpr double kNodeNs = 1000;
  double own_ns = 0;
  for (size_t i = 0; i < run.source.process_count(); ++i) {
    const v1::OwnCost& cost = run.source.stream(i).progress.cost();
    if (cost.host_events() > 0)
      own_ns = std::max(own_ns, 1e3 * static_cast<double>(cost.calls_us()) /
                                    static_cast<double>(cost.host_events()));
  }
  const double eager_ns = (own_ns + kLaunchNs) * static_cast<double>(run.patterns.eager.count);
  // A graph's nodes cost the host only inside its launch.
  const double nodes_ns = FindIssue(run.report, Issue::kWholeGraphs) != nullptr
                              ? 0
                              : std::min(kNodeNs * static_cast<double>(run.patterns.replayed.count),
                                         static_cast<double>(launch_ns));
  if (2 * (eager_ns + nodes_ns) < static_cast<double>(idle_ns)) return "";
  return absl::StrCat(" The profiler itself could cause ",
                      eager_ns + nodes_ns >= static_cast<double>(idle_ns) ? "all" : "most",
                      " of this wait: confirm it by the step time under --duty",
                      nodes_ns > eager_ns ? " or --graphs whole." : " or with no profiler.");
}

Found FindLaunchBound(const Case& run) {
  const ChosenIdle idle(run.report, Gaps::kShort, IsHostCode(run));
  const Weight weight = idle.weight();
  const int64_t host_ns = WrappingSub(idle.ns(), run.patterns.page_fault_gaps_ns);
  const int64_t launch_ns = idle.NsOf(Cause::kLaunch);
  const Tally& eager = run.patterns.eager;
  const std::string caveat =
      run.patterns.has_python_stacks
          ? " Python stacks were recorded, which slows the host: confirm this without them."
          : ProfilersShare(run, host_ns, launch_ns);
  const std::string place = PlacesOf(run, weight);
  const std::string split =
      absl::StrCat(FormatDuration(WrappingSub(host_ns, launch_ns)), " in host code",
                   run.InPyTorch(", such as Python and operator dispatch,"), " and ",
                   FormatDuration(launch_ns), " in launch calls.");
  if (eager.count == 0 || run.patterns.replayed.gpu_ns > eager.gpu_ns) {
    return Finding{"between_graphs",
                   idle.grounds(),
                   host_ns,
                   absl::StrCat("The GPU waits ", run.Cost(host_ns),
                                " for the host around its graph replays: ", split, caveat),
                   place,
                   "Prepare the next step's inputs while the graph runs, capture more "
                   "of the step, or raise the batch size.",
                   idle.sites()};
  }
  return Finding{
      "launch_bound",
      idle.grounds(),
      host_ns,
      absl::StrCat("Launch-bound: the host cannot feed the GPU, which waits ", run.Cost(host_ns),
                   " between ", Counted(eager.count, "operation", "operations"), " of ",
                   FormatDuration(eager.gpu_ns / eager.count), " on average: ", split,
                   PaceOfALayer(run.report), caveat),
      place,
      "Capture the step in CUDA graphs, or launch fewer and larger kernels (fuse "
      "them, or raise the batch size)." +
          Switches(run, weight),
      idle.sites()};
}

Found FindHostStalls(const Case& run) {
  const ChosenIdle idle(run.report, Gaps::kStalls, IsHostCode(run));
  const Sites sites = idle.sites();
  const bool is_named = !sites.empty() && !sites[0].is_next_launch();
  const char* advice = AdviceFor(idle.MainState());
  const std::string on_loader = AdviceOnALoaderInStacks(run, sites);
  const std::string fix =
      Percent(idle.NsOf(Cause::kJit), idle.ns()) > 50
          ? "Code is compiled or loaded again and again: cache it, or keep shapes from changing."
      : !on_loader.empty() ? on_loader
      : advice != nullptr  ? advice
      : Percent(idle.NsOf(Cause::kUntraced), idle.ns()) > 50 && !is_named
          ? "Overlap this host code with GPU work, or move it to the GPU. NVTX ranges would "
            "show which code it is."
          : "Speed up this host code, or overlap it with GPU work by launching ahead or from "
            "another thread.";
  return Finding{"host_stall",
                 idle.grounds(),
                 idle.ns(),
                 absl::StrCat("The GPU is idle for ", run.Cost(idle.ns()),
                              ", within gaps that each last over 1 ms, while the host ",
                              advice != nullptr ? "is mostly " + DescribeState(idle.MainState())
                                                : "does other work",
                              "."),
                 PlacesOf(run, idle.weight()),
                 fix + Switches(run, idle.weight()),
                 sites};
}

Found FindSyncs(const Case& run) {
  const auto [gaps, places, sites, grounds] = DrainsOf(run, /*by_frees=*/false);
  // Where only the kernels show the steps, a sync is what makes each look like one.
  const bool has_steps =
      run.SteadySteps() > 0 && run.report.steps().source() != StepSource::kKernels;
  if (gaps.count <= (has_steps ? kNeededSyncsPerStep * run.SteadySteps() : kFewSyncs))
    return std::nullopt;
  return Finding{
      "needless_syncs",
      grounds,
      gaps.gpu_ns,
      absl::StrCat(Counted(gaps.count, "sync", "syncs"), " drain the GPU, which then waits ",
                   run.Cost(gaps.gpu_ns), " for its next work."),
      ListPlaces(Ranked(places)),
      "Synchronize only where the host needs a result: keep values on the device" +
          run.InPyTorch(" (no .item() or .cpu() in the loop)") + ", and order streams with events.",
      sites};
}

Found FindAllocations(const Case& run) {
  const ChosenIdle idle(run.report, Gaps::kSteady,
                        [](const Idle& row) { return row.cause() == Cause::kAllocation; });
  const Weight weight = idle.weight();
  const int64_t idle_ns = idle.ns();
  const char* fix = "Allocate once and reuse the buffers, or use a pool (cudaMallocAsync).";
  if (const Drains frees = DrainsOf(run, /*by_frees=*/true);
      frees.gaps.gpu_ns / 2 > idle_ns &&
      frees.gaps.count > std::max(kFewSyncs, run.SteadySteps())) {
    return Finding{
        "steady_allocation",
        frees.grounds,
        frees.gaps.gpu_ns,
        absl::StrCat("Each free waits for the GPU: ", Counted(frees.gaps.count, "free", "frees"),
                     " drain it, and it then waits ", run.Cost(frees.gaps.gpu_ns),
                     " for its next work."),
        ListPlaces(Ranked(frees.places)),
        fix,
        frees.sites};
  }
  return Finding{
      "steady_allocation",
      idle.grounds(),
      idle_ns,
      absl::StrCat("Memory is allocated and freed in the steady state, and the GPU waits ",
                   run.Cost(idle_ns), " for ", ByCause(run, weight), "."),
      ListPlaces(IdlePlaces(run.report, weight)),
      fix,
      idle.sites()};
}

}  // namespace brick

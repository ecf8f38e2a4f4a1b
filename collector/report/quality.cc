#include "collector/report/quality.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <string>
#include <utility>

#include "collector/analysis/figures.h"
#include "collector/analysis/utf8.h"
#include "proto/events.h"

namespace brick {
namespace {

constexpr absl::string_view kLoadEarlier =
    "start it with `brickctl run --`, or with LD_PRELOAD=libbrick.so";

std::string Counted(auto count, absl::string_view one, absl::string_view many) {
  return absl::StrCat(count, " ", count == 1 ? one : many);
}

bool IsCaptured(const v1::Process& process) {
  return process.source() == v1::Process::SOURCE_CAPTURE;
}

void AddProcess(const IndexedStream& stream, const ProcessFacts& facts, v1::Report& report) {
  const v1::Process& process = stream.process;
  v1::Report::Process& row = *report.add_processes();
  row.set_source(IsCaptured(process)                            ? "capture"
                 : process.source() == v1::Process::SOURCE_NSYS ? "nsys"
                                                                : "kineto");
  row.set_compute_ns(facts.compute_ns());
  row.set_communication_ns(facts.kinds[Category::kCommunication].gpu_ns);
  row.set_transfer_ns(facts.kinds[Category::kTransfer].gpu_ns);
  if (!process.host().empty()) row.set_host(ValidUtf8(process.host()));
  if (process.pid() != 0) row.set_pid(process.pid());
  if (!process.command().empty()) row.set_command(ValidUtf8(process.command()));
  if (process.has_rank()) row.set_rank(process.rank());
  if (process.cupti_version() != 0) row.set_cupti_version(process.cupti_version());
  if (stream.progress.has_clock_offset_ns()) {
    row.set_clock_offset_ns(stream.progress.clock_offset_ns());
    row.set_clock_error_ns(stream.progress.clock_error_ns());
  }
  const v1::Progress::State state = stream.progress.state();
  row.set_state(state == v1::Progress::STATE_EXITED     ? "exited"
                : state == v1::Progress::STATE_VANISHED ? "vanished"
                                                        : "running");
}

// Whether records for its last launches should have come by now.
bool IsOverdue(const IndexedStream& stream, const ProcessFacts& facts) {
  // CUPTI is flushed ten times a second.
  constexpr int64_t kLongSilenceNs = 2'000'000'000;
  return stream.progress.state() == v1::Progress::STATE_EXITED ||
         facts.silence.duration_ns() >= kLongSilenceNs;
}

// Its last graph launches that have no work. A graph may be empty, so a few count as none.
int64_t SilentGraphs(const ProcessFacts& facts) {
  constexpr int64_t kManyGraphs = 8;
  return facts.silence.graphs() >= kManyGraphs ? facts.silence.graphs() : 0;
}

// Empty if none is, or if another warning explains it.
std::string WhyWorkIsMissing(const IndexedStream& stream, const ProcessFacts& facts) {
  constexpr absl::string_view kTakeover =
      "a profiler inside the program took CUPTI's buffers through calls that brick cannot see: "
      "start that profiler after CUDA, or run without it";
  if (!stream.process.problems().empty() || stream.missing_batches > 0 ||
      (stream.process.graph_launches_are_suspect() && facts.no_record == 0))
    return "";
  if (!IsOverdue(stream, facts)) return "";
  const bool has_exited = stream.progress.state() == v1::Progress::STATE_EXITED;
  const uint64_t drops = stream.progress.dropped_work() + stream.progress.dropped_by_cupti();
  // Drops explain as many missing kernels as there were drops, and no more.
  if (std::cmp_greater(facts.no_record, drops)) {
    if (has_exited)
      return absl::StrCat("CUPTI stopped delivering kernel records. Most likely ", kTakeover);
    return absl::StrCat("CUPTI delivered no kernel records for its last ",
                        FormatDuration(facts.silence.duration_ns()),
                        " of launches. Either a kernel did not finish, or ", kTakeover);
  }
  const int64_t graphs = SilentGraphs(facts);
  const int64_t mean_work = facts.graph_work / std::max<int64_t>(facts.graph_launches - graphs, 1);
  if (graphs == 0 || std::cmp_greater_equal(drops, graphs * std::max<int64_t>(mean_work, 1)))
    return "";
  return absl::StrCat(graphs, " graph launches have no work on record. Unless the graphs are empty",
                      drops > 0 ? ", or their work was dropped" : "",
                      has_exited ? "" : ", or a kernel did not finish", ", ", kTakeover);
}

void WarnAboutHandovers(const v1::Progress& progress, std::vector<std::string>& warnings) {
  if (progress.handovers() == 0) return;
  const int64_t since_ns = progress.handed_over_since_ns();
  const int64_t open_ns = since_ns != 0 ? WrappingSub(progress.realtime_ns(), since_ns) : 0;
  warnings.push_back(absl::StrCat(
      "capture paused for the program's own profiler, such as torch.profiler, so the run has ",
      Counted(progress.handovers(), "gap", "gaps"), " of ",
      FormatDuration(WrappingAdd(progress.handed_over_ns(), open_ns)), " in all",
      since_ns != 0 ? ", and that profiler still had CUPTI at its end" : ""));
}

// From NVIDIA's release notes. inject/capture/cupti_defects.h has those that capture avoids.
void WarnAboutCuptiDefects(const IndexedStream& stream, std::vector<std::string>& warnings) {
  constexpr uint32_t kFirstWithSteadyCost = 130401;
  // NVIDIA does not say how fast the cost grows. A run of this length is no longer a short test.
  constexpr int64_t kLongTracingNs = 3'600'000'000'000;
  const v1::Process& process = stream.process;
  if (process.graph_launches_are_suspect()) {
    warnings.emplace_back(
        "it launched graphs after a pause, which CUPTI before 13.1 Update 1 may join to the wrong "
        "calls. The totals are right, but the bricks, steps and idle causes of that work may not "
        "be");
  }
  if (process.graph_loops_are_suspect()) {
    warnings.emplace_back(
        "tracing restarted after it built a graph with conditional nodes. CUPTI 13.0 then records "
        "a loop's body once for each launch, so those kernels' counts and times may be too low");
  }
  if (process.cupti_version() != 0 && process.cupti_version() < kFirstWithSteadyCost &&
      process.start_ns() != 0 &&
      WrappingSub(stream.progress.alive_ns(), process.start_ns()) >= kLongTracingNs) {
    warnings.emplace_back(
        "it ran for over an hour with a CUPTI before 13.4 Update 1, whose CPU use keeps growing. "
        "Late host times and idle time may be too high");
  }
}

std::vector<std::string> WarningsAbout(const IndexedStream& stream, const ProcessFacts& facts,
                                       bool is_live) {
  const v1::Process& process = stream.process;
  const v1::Progress& progress = stream.progress;
  std::vector<std::string> warnings(process.problems().begin(), process.problems().end());
  if (progress.state() == v1::Progress::STATE_RUNNING && !is_live) {
    warnings.emplace_back(
        "it has no end in the file: it is still running, or its last events were lost");
  }
  if (!IsCaptured(process)) return warnings;
  if (progress.state() == v1::Progress::STATE_VANISHED) {
    warnings.emplace_back(absl::StrCat("it was killed, or called _exit or exec",
                                       process.cupti_version() != 0
                                           ? ", so GPU work that CUPTI had not delivered is missing"
                                           : ""));
  }
  if (!progress.loss_cause().empty()) {
    warnings.push_back(absl::StrCat(
        Counted(progress.dropped_work() + progress.dropped_host(), "event was", "events were"),
        " dropped (", progress.dropped_work(),
        " on the GPU), so the totals are too low: ", progress.loss_cause()));
  }
  if (const int64_t step_ns = progress.clock_step_ns(); step_ns != 0) {
    warnings.emplace_back(
        absl::StrCat("its wall clock was set ", step_ns > 0 ? "forward" : "back", " by ",
                     FormatDuration(step_ns > 0 ? step_ns : WrappingSub(0, step_ns)),
                     ", so times across that moment are wrong. The counts are right"));
  }
  if (std::string warning = WhyWorkIsMissing(stream, facts); !warning.empty())
    warnings.push_back(std::move(warning));
  WarnAboutHandovers(progress, warnings);
  WarnAboutCuptiDefects(stream, warnings);
  if (process.always_paused())
    warnings.emplace_back(
        "nothing was recorded: BRICK_START is paused, and neither cudaProfilerStart nor `brickctl "
        "start` resumed it");
  if (process.has_paused() && facts.allocates) {
    warnings.emplace_back("its memory figures leave out what it allocated and freed while paused");
  }
  if (progress.unknown_graph_work() > 0) {
    warnings.emplace_back(absl::StrCat(progress.unknown_graph_work(),
                                       " replayed operations are of graph nodes that were not "
                                       "seen, and are under their launch's brick only"));
  }
  if (process.some_devices_only() && facts.work == 0) {
    warnings.emplace_back("nothing ran on the devices in BRICK_DEVICES");
  }
  if (process.cuda_attached_late() && process.cupti_version() == 0 && process.problems().empty()) {
    warnings.emplace_back(
        "no GPU work was recorded. If it has some, it started CUDA before NVTX loaded brick: " +
        std::string(kLoadEarlier));
  }
  if (process.nvtx_attached_late() && facts.ranges == 0 && facts.work > 0) {
    warnings.emplace_back(
        "no NVTX ranges were recorded. If it has some, it used NVTX before CUDA loaded brick: " +
        std::string(kLoadEarlier));
  }
  if (facts.ranges == 0 && facts.work > 0 && IsPython(process.command()) && !process.has_paused()) {
    warnings.emplace_back(
        "it has no ranges, and so no bricks. If it uses PyTorch, start it with `brickctl run "
        "--python --`");
  }
  return warnings;
}

// Eight ranks with one problem get one warning.
void WarnAboutProcesses(const RunReader& run, const std::vector<ProcessFacts>& facts,
                        v1::Report::Quality& quality) {
  constexpr size_t kMaxNamed = 4;
  const RunIndex& index = run.index();
  std::vector<std::pair<std::string, std::vector<std::string>>> groups;
  for (size_t i = 0; i < facts.size(); ++i) {
    const v1::Process& process = index.streams[i].process;
    const std::string who =
        !IsCaptured(process)
            ? (run.names().size() > 1 ? run.names()[index.streams[i].input] : "The trace")
        : process.pid() == 0 ? "A process"
                             : absl::StrCat(process.command(), " (pid ", process.pid(), ")");
    for (const std::string& text : WarningsAbout(index.streams[i], facts[i], index.is_live)) {
      auto group = std::find_if(groups.begin(), groups.end(),
                                [&](const auto& other) { return other.first == text; });
      if (group == groups.end()) group = groups.insert(group, {text, {}});
      if (group->second.empty() || group->second.back() != who) group->second.push_back(who);
    }
  }
  for (auto& [text, names] : groups) {
    if (const size_t count = names.size(); count > kMaxNamed) {
      names.resize(kMaxNamed);
      names.back() = absl::StrCat("and ", count - kMaxNamed + 1, " more");
    }
    quality.add_warnings(ValidUtf8(absl::StrCat(absl::StrJoin(names, ", "), ": ", text, ".")));
  }
}

// Returns whether the file is whole.
bool WarnAboutFile(const RunIndex& index, size_t undecodable_batches,
                   v1::Report::Quality& quality) {
  uint64_t lost_batches = undecodable_batches;
  for (const IndexedStream& stream : index.streams) lost_batches += stream.missing_batches;
  if (index.damaged_bytes > 0) {
    quality.add_warnings(absl::StrCat("The file is damaged: ", index.damaged_bytes,
                                      " bytes were skipped. All that is intact is reported."));
  }
  if (lost_batches > 0) {
    quality.add_warnings(
        absl::StrCat(Counted(lost_batches, "batch of events is", "batches of events are"),
                     " missing from the file."));
  }
  if (index.is_trimmed) {
    quality.add_warnings(
        "The flight recorder has deleted the run's start, and with it the allocations made then.");
  }
  if (index.cut_off_bytes > 0) {
    quality.add_warnings(
        absl::StrCat("The file's last ", index.cut_off_bytes,
                     " bytes are no whole chunk: it was cut off, or is being written."));
  }
  return index.damaged_bytes == 0 && lost_batches == 0 && index.cut_off_bytes == 0;
}

void WarnAboutDrops(const RunIndex& index, v1::Report::Quality& quality) {
  uint64_t work = 0;
  uint64_t host = 0;
  uint64_t by_cupti = 0;
  uint64_t explained = 0;  // By their process's own warning.
  for (const IndexedStream& stream : index.streams) {
    const bool has_cause = !stream.progress.loss_cause().empty();
    (has_cause ? explained : work) += stream.progress.dropped_work();
    (has_cause ? explained : host) += stream.progress.dropped_host();
    by_cupti += stream.progress.dropped_by_cupti();
  }
  quality.set_dropped(static_cast<int64_t>(work + host + by_cupti + explained));
  if (work + host > 0) {
    quality.add_warnings(absl::StrCat(
        Counted(work + host, "event was", "events were"), " dropped (", work, " on the GPU, ", host,
        " on the host) for lack of room, so the totals are too low. Raise BRICK_BUFFER_MB, or set "
        "BRICK_ON_FULL=wait."));
  }
  if (by_cupti > 0) {
    quality.add_warnings(absl::StrCat("CUPTI dropped ", Counted(by_cupti, "record", "records"),
                                      ", so the totals are too low."));
  }
}

void WarnAboutEvents(v1::Report::Quality& quality) {
  const auto warn = [&](int64_t count, absl::string_view text) {
    if (count == 0) return;
    quality.add_warnings(
        absl::StrCat(Counted(count, "GPU operation has ", "GPU operations have "), text));
  };
  warn(quality.untimed(),
       "no valid time, and no part in the totals: still running at exit, or CUPTI could not time "
       "it.");
  warn(quality.no_launch(),
       "no launch on record, which may precede the recording: counted in the totals, but in "
       "no brick.");
  warn(quality.before_launch(),
       "a start before the launch, as the GPU's clock is off. Durations are not affected.");
  if (quality.no_record() > 0) {
    quality.add_warnings(
        absl::StrCat(Counted(quality.no_record(), "kernel launch has", "kernel launches have"),
                     " no kernel on record."));
  }
}

}  // namespace

bool IsPython(absl::string_view command) {
  const absl::string_view name = command.substr(command.rfind('/') + 1);
  return absl::StartsWith(name, "python") || absl::EndsWith(name, ".py") || name == "torchrun";
}

int64_t LostGraphLaunches(const RunIndex& index, const std::vector<ProcessFacts>& facts) {
  int64_t lost = 0;
  for (size_t i = 0; i < facts.size(); ++i) {
    const IndexedStream& stream = index.streams[i];
    const int64_t graphs = SilentGraphs(facts[i]);
    // As for kernels, what is missing matters from a tenth on.
    if (IsCaptured(stream.process) && IsOverdue(stream, facts[i]) &&
        10 * graphs >= facts[i].graph_launches)
      lost += graphs;
  }
  return lost;
}

void AddQuality(const RunReader& run, const std::vector<ProcessFacts>& facts,
                size_t undecodable_batches, v1::Report& report) {
  v1::Report::Quality& quality = *report.mutable_quality();
  const RunIndex& index = run.index();
  bool all_whole = true;
  for (size_t i = 0; i < facts.size(); ++i) {
    AddProcess(index.streams[i], facts[i], report);
    if (run.names().size() > 1)
      report.mutable_processes()->rbegin()->set_file(
          ValidUtf8(run.names()[index.streams[i].input]));
    quality.set_no_record(quality.no_record() + facts[i].no_record);
    const v1::Progress& progress = index.streams[i].progress;
    all_whole = all_whole && progress.state() == v1::Progress::STATE_EXITED &&
                progress.loss_cause().empty();
  }
  quality.set_complete(WarnAboutFile(index, undecodable_batches, quality) && all_whole);
  WarnAboutProcesses(run, facts, quality);
  WarnAboutDrops(index, quality);
  WarnAboutEvents(quality);
  if (const int64_t graphs = report.totals().graph_count(); graphs > 0) {
    quality.add_warnings(absl::StrCat(
        Counted(graphs, "graph launch was", "graph launches were"),
        " traced whole. They count as compute, and their kernels are not known: record again with "
        "nsys profile --cuda-graph-trace=node."));
  }

  const auto used_cuda = [](const IndexedStream& s) { return s.process.cupti_version() != 0; };
  const auto has_work = [](const ProcessFacts& process) { return process.work > 0; };
  if (index.is_live) return;
  if (index.streams.empty() && quality.complete()) {
    quality.add_warnings("Nothing was captured: no process started CUDA or called NVTX.");
  } else if (quality.warnings().empty() && std::none_of(facts.begin(), facts.end(), has_work) &&
             std::any_of(index.streams.begin(), index.streams.end(), used_cuda)) {
    quality.add_warnings("CUDA started, but no kernel, copy or memset ran.");
  }
}

}  // namespace brick

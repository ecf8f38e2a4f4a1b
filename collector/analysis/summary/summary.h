// A Summary is all that a report needs of some events, in a form that adds up.
//
//   events --Summariser--> Summary --Merge--> Summary --Render--> Report
//
// Whatever depends on the order of events, such as an idle gap's cause, is decided by the
// summariser and arrives here as a sum. So a run may be cut anywhere, and its summaries merged in
// any order. Nothing here is formatted, sorted or divided: the files in rows/ do that, once, at the
// end.
//
// Each struct lists its members in `Fields`, from which merging (base/merge.h) and storing
// (report/stored_summary.cc) both follow.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>

#include "collector/analysis/join/name_tables.h"
#include "collector/analysis/names/declared_work.h"
#include "collector/analysis/roofline/known_work.h"
#include "collector/analysis/steps/seams.h"
#include "collector/analysis/summary/facts.h"
#include "collector/analysis/summary/pattern_sums.h"
#include "collector/analysis/summary/step_times.h"
#include "collector/base/merge.h"
#include "collector/base/row_table.h"
#include "collector/trace/model/events.h"

namespace brick {

enum class Phase : uint8_t { kData, kForward, kBackward, kOptimizer, kOther };
inline constexpr std::array kPhaseNames = {"data", "forward", "backward", "optimizer", "other"};

// Why a GPU runs below its highest clock, with the bits of NVML that say so.
inline constexpr auto kThrottleReasons = std::to_array<std::pair<const char*, uint64_t>>({
    {"clock setting", 0x2},
    {"power cap", 0x4},
    {"hardware slowdown", 0x8},
    {"sync boost", 0x10},
    {"temperature", 0x20 | 0x40},
    {"power brake", 0x80},
});

struct Summary {
  using StackId = int64_t;  // Among the details of its process.
  static constexpr size_t kMaxUnfinished = 256;
  // Of markers, and of counters. Later ones share a row.
  static constexpr size_t kMaxNames = 1024;
  static constexpr const char* kMoreNames = "(more)";

  // Timed GPU work with one setup, brick and stack. All tables of GPU time are sums of these.
  using WorkKey = std::tuple<SetupId, BrickId, StackId>;
  struct Work {
    static auto Fields(auto& self) {
      return std::tie(self.all, self.overlapped_ns, self.bytes, self.by_ptx, self.first_ns);
    }

    Tally all;
    int64_t overlapped_ns = 0;
    int64_t bytes = 0;
    Tally by_ptx;  // The kernels whose work no operator gave, in exclusive time.
    Least first_ns;
  };

  // What one process added to a device's time. Each of the last three lies inside the one before.
  struct DeviceTime {
    static auto Fields(auto& self) {
      return std::tie(self.first_ns, self.last_ns, self.idle_ns, self.busy_ns, self.kernels_ns,
                      self.compute_ns);
    }
    bool has_work() const { return first_ns.value != INT64_MAX || last_ns.value != INT64_MIN; }

    Least first_ns;
    Most last_ns;
    int64_t idle_ns = 0;
    int64_t busy_ns = 0;
    int64_t kernels_ns = 0;
    int64_t compute_ns = 0;
  };

  // The thread that launches may be a worker, such as autograd's, which another thread waits for.
  enum class Role : uint8_t { kAlone, kWorker, kWorkersOwner };
  // What the host was in while a GPU stood idle. Outside a call, the stack is that of the launch
  // that ended the gap.
  using IdleKey = std::tuple<BrickId, CallId, StackId, Role>;
  // What was sampled in the parts of gaps that lie outside calls. With the flag, the sample had no
  // stack, and this one is again that of the launch.
  using SampleKey = std::tuple<BrickId, Role, StackId, bool, HostState>;
  // Fewer samples than this say nothing of how short gaps divide. An exact one counts as this many.
  static constexpr int64_t kEnoughSamples = 20;
  struct Idle {
    static auto Fields(auto& self) {
      return std::tie(self.ns, self.stall_ns, self.warm_up_ns, self.after_sync);
    }

    int64_t ns = 0;
    int64_t stall_ns = 0;
    int64_t warm_up_ns = 0;
    Tally after_sync;  // The host's part of the gaps that this call began by blocking.
  };

  struct Calls {
    static auto Fields(auto& self) { return std::tie(self.tally, self.max_ns, self.is_overhead); }

    Tally tally;  // Host time.
    Most max_ns;
    bool is_overhead = false;
  };

  struct Memory {
    static auto Fields(auto& self) {
      return std::tie(self.count, self.allocated_bytes, self.peak_bytes, self.leaked_bytes,
                      self.held_at_peak_bytes);
    }
    bool empty() const { return count == 0 && peak_bytes.value <= 0; }

    int64_t count = 0;
    int64_t allocated_bytes = 0;
    Most peak_bytes;
    int64_t leaked_bytes = 0;
    int64_t held_at_peak_bytes = 0;
  };
  struct Pool {
    static auto Fields(auto& self) { return std::tie(self.reserved_bytes, self.used_bytes); }

    Most reserved_bytes;
    Most used_bytes;
  };
  using Pools = std::map<std::pair<int64_t, int64_t>, Pool>;  // By device and address.

  struct Failure {
    static auto Fields(auto& self) { return std::tie(self.count, self.first_ns); }

    int64_t count = 0;
    Least first_ns;
  };
  // The oldest launches, counted by their time, kernel, being a graph's, brick and stack.
  using Unfinished = std::map<std::tuple<int64_t, std::string, bool, BrickId, int64_t>, int64_t>;

  // A process's calls of one collective, by communicator, name, and size in quarters of an octave.
  // The first is empty and the last is -1 where they are not known.
  using CollectiveKey = std::tuple<std::string, std::string, int64_t>;
  struct Collectives {
    static auto Fields(auto& self) { return std::tie(self.tally, self.bytes, self.durations); }

    Tally tally;
    double bytes = 0;
    Histogram durations;
  };

  // NVML's readings of one GPU. Each tally has those in which its figure was known, and their sum.
  struct Health {
    static auto Fields(auto& self) {
      return std::tie(self.readings, self.sm_mhz, self.memory_mhz, self.power_mw, self.max_sm_mhz,
                      self.power_limit_mw, self.celsius, self.throttled);
    }

    int64_t readings = 0;
    Tally sm_mhz;
    Tally memory_mhz;
    Tally power_mw;
    Most max_sm_mhz;
    Most power_limit_mw;
    Most celsius;
    std::array<int64_t, kThrottleReasons.size()> throttled = {};
  };

  struct Process {
    static auto Fields(auto& self) {
      return std::tie(self.facts, self.steps, self.seams, self.work, self.devices, self.idle,
                      self.samples, self.short_gap_samples, self.stall_samples, self.first_waits,
                      self.first_waits_end_ns, self.suspects, self.phase_ns, self.memory,
                      self.pools, self.failures, self.running, self.running_count, self.unanswered,
                      self.stacks, self.collectives, self.health, self.stalls,
                      self.longest_work_ns);
    }

    ProcessFacts facts;
    StepTimes steps;
    StepSeams seams;
    RowTable<WorkKey, Work> work;
    RowTable<uint32_t, DeviceTime> devices;  // By its own number for each.
    RowTable<IdleKey, Idle> idle;
    RowTable<SampleKey, Idle> samples;  // The time that they stand for.
    int64_t short_gap_samples = 0;  // How many fell in gaps that are neither stalls nor warm-up,
    int64_t stall_samples = 0;      // and how many that are not exact in stalls.
    // Of `idle`, the long waits before work that ran for the first time, by the time of its launch.
    // They are start-up if the run has no steady state to go by. See ApplySteps.
    std::map<std::tuple<std::optional<int64_t>, IdleKey>, Idle> first_waits;
    Most first_waits_end_ns;
    RowTable<Suspect, Tally> suspects;
    std::array<int64_t, kPhaseNames.size()> phase_ns = {};
    // A device's memory is under the first process to have allocated on it.
    RowTable<uint32_t, Memory> memory;
    Pools pools;
    RowTable<std::tuple<std::string, int64_t>, Failure> failures;  // By coded row, and stack.
    Unfinished running;                                            // Seen to start, and not to end.
    int64_t running_count = 0;
    Unfinished unanswered;
    RowTable<std::tuple<std::string, BrickId>, Highest<int64_t, int64_t>> stacks;  // With a time.
    RowTable<CollectiveKey, Collectives> collectives;
    RowTable<uint32_t, Health> health;  // By its own number for each device.
    // After warm-up, by the number of bits in their lengths.
    RowTable<uint32_t, Tally> stalls;
    Most longest_work_ns;  // Apart from collectives.
  };

  struct Counts {
    static auto Fields(auto& self) {
      return std::tie(self.marks, self.launches, self.syncs, self.tensors, self.failed_calls,
                      self.expected_failures, self.gpu_page_faults, self.cpu_page_faults);
    }

    int64_t marks = 0;
    int64_t launches = 0;
    int64_t syncs = 0;
    int64_t tensors = 0;
    int64_t failed_calls = 0;
    int64_t expected_failures = 0;
    int64_t gpu_page_faults = 0;
    int64_t cpu_page_faults = 0;
  };

  struct Marker {
    static auto Fields(auto& self) { return std::tie(self.count, self.last); }

    int64_t count = 0;
    Highest<int64_t, int64_t, std::string> last;  // A note's time, position and text.
  };
  struct Counter {
    static auto Fields(auto& self) {
      return std::tie(self.count, self.total, self.first, self.last_ns);
    }

    int64_t count = 0;
    int64_t total = 0;
    Lowest<int64_t, int64_t> first;  // A time and an amount.
    Most last_ns;
  };
  struct Declared {
    static auto Fields(auto& self) {
      return std::tie(self.count, self.ns, self.elements, self.flops, self.bytes);
    }

    int64_t count = 0;
    double ns = 0;  // Of the host.
    std::optional<double> elements = {};
    std::optional<double> flops = {};
    std::optional<double> bytes = {};
  };

  static auto Fields(auto& self) {
    return std::tie(self.processes, self.facts, self.counts, self.kernels, self.ranges, self.calls,
                    self.syncs, self.patterns, self.known_work, self.unsized_collectives,
                    self.brick_memory, self.pinned_memory, self.markers, self.spans, self.counters,
                    self.declared);
  }
  // If the two have different tables of names, this one's grow.
  void Merge(const Summary& more);
  // Returns whether any of those that it has dropped had work.
  bool KeepProcesses(const std::function<bool(uint64_t stream)>& is_kept);

  std::shared_ptr<NameTables> names = std::make_shared<NameTables>();
  RowTable<uint64_t, Process> processes = {};  // By the id of their streams.
  RunFacts facts = {};
  Counts counts = {};
  RowTable<KernelId, KernelTimes> kernels = {};
  RowTable<BrickId, Tally> ranges = {};  // Host time.
  RowTable<CallId, Calls> calls = {};
  RowTable<std::tuple<bool, CallId, BrickId>, Tally> syncs = {};  // The flag: explicit.
  PatternSums patterns = {};
  KnownWork known_work = {};  // What operators gave. PTX is evaluated only for a report.
  RowTable<KernelId, Tally> unsized_collectives = {};
  RowTable<BrickId, Memory> brick_memory = {};
  Memory pinned_memory = {};
  RowTable<std::string, Marker> markers = {};
  RowTable<std::string, Marker> spans = {};
  RowTable<std::string, Counter> counters = {};
  std::map<std::pair<BrickId, DeclaredWork::Level>, Declared> declared = {};
};

}  // namespace brick

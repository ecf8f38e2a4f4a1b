// Splits each GPU's time: an instant is compute, else communication, else transfer, else idle. And
// it finds why the GPU was idle. The work that ends a gap is followed back to its launch: the time
// after that call returned is queued, and the rest is what the launching thread did.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>
#include <absl/functional/function_ref.h>

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "collector/analysis/join/seen_work.h"
#include "collector/analysis/join/site_cache.h"
#include "collector/analysis/summary/cover.h"
#include "collector/analysis/summary/host_timeline.h"
#include "collector/analysis/summary/scan.h"
#include "collector/base/recent.h"

namespace brick {

// Launching work takes microseconds. A gap of this length is the host doing something else.
inline constexpr int64_t kStallNs = 1'000'000;
// A gap of this length before work that runs for the first time is loading, compiling or tuning.
inline constexpr int64_t kFirstUseNs = 5'000'000;
// Work that has been launched starts well within this, unless it waits for something.
inline constexpr int64_t kLatencyNs = 100'000;

class IdleFinder final : public ColumnReader {
  struct Gpu;
  struct Process;
  // The work that ends last on a GPU.
  struct LastWork {
    size_t process = 0;
    uint32_t number = 0;  // The process's own, for the device.
    bool is_blocking_copy = false;
  };

 public:
  // A part of a gap that has one cause.
  struct Piece {
    size_t process;
    uint32_t device;
    int64_t start_ns;
    int64_t end_ns;
    uint32_t brick;
    uint32_t call;
    absl::FunctionRef<std::string()> cause;
    int64_t stack;  // As in Summary::IdleKey.
    // Those of the thread that the user's code runs on. Null for a piece inside a call.
    const HostSamples* samples;
    // What it adds to its row of Summary::Process::idle, and whether also to `first_waits`.
    Summary::Idle counted;
    bool is_first_wait;
    std::optional<int64_t> launch_ns;
  };
  struct Listener {
    std::function<void(const Piece& piece)> on_piece = {};  // May be empty.
    // By process. `on_piece` gets only the gaps that overlap these times, or all if this is empty.
    std::vector<std::vector<Selection::Window>> times = {};
  };

  struct Site {
    struct Row {
      HostTimeline::Activity activity;
      Summary::Idle* idle = nullptr;
    };

    Process* process = nullptr;
    Gpu* gpu = nullptr;
    Summary::DeviceTime* time = nullptr;
    Most* longest_ns = nullptr;
    LastWork last = {};  // Its copies block only if their calls outlast them.
    Category kind = Category::kOther;
    Summary::Idle* queued = nullptr;  // The row of queued time, once ExplainUsualGap has needed it.
    Summary::DeviceTime* queue_time =
        nullptr;  // Equals `time` if a Queue may take the site's work.
    HostTimeline* thread = nullptr;
    HostTimeline* main_thread = nullptr;
    std::array<Row, 4> rows = {};  // Those of the pieces of its last gap, in their order.
  };

  IdleFinder(Scan& scan, Listener listener);

  void Read(const Columns& columns) override;
  void On(const HostRow& row);
  void On(const MarkRow& row);
  void On(const SampleRow& row);
  void OnEach(std::span<const WorkRow> rows);
  // For routine rows of one thread.
  void AddEach(std::span<const HostRow> rows);
  // For timed work in order of its start, whose shape is not lost.
  void Add(const WorkRow& work, const Stretches::Place& place, Site& site);
  // Must follow the last Add, before any other row and before a summary is read or cut.
  void SettleQueue();

  // Explains the idle time after each device's last work, up to the end of the selection.
  void Finish();

 private:
  using Activity = HostTimeline::Activity;
  // The call that ends a gap.
  struct GapEnd {
    HostTimeline* thread = nullptr;  // Null if there is none.
    HostTimeline* main_thread = nullptr;
    int64_t start_ns = 0;
    int64_t end_ns = 0;
    bool is_graph = false;
    int64_t stack = 0;
  };
  struct Gap {
    size_t process;
    const Gpu* gpu;
    uint32_t device;  // The process's own number for it.
    Stretches::Place place;
    GapEnd launch;
    bool is_stall;
    bool is_warm_up = false;
    bool is_first_wait = false;  // A long one, before work that runs for the first time.
    bool follows_host_function = false;
    bool is_listened_to = false;
  };
  // Where the host runs ahead, nearly all work is a kernel that was launched while the one before
  // it ran, and follows that after a short gap. A series of such kernels, from one thread for one
  // GPU, is added up here, and SettleQueue then adds it to the summary. A default Queue takes no
  // work.
  struct Queue {
    Summary::DeviceTime* time = nullptr;
    HostTimeline* thread = nullptr;
    int64_t until_ns = INT64_MAX;       // The end of its last kernel.
    int64_t first_launch_ns = 0;        // A kernel that was launched earlier is warm-up.
    int64_t last_start_ns = INT64_MIN;  // The listener needs the gap before a later kernel.
    // These two are of the kernels since the last SettleQueue.
    int64_t busy_ns = 0;
    int64_t longest_ns = 0;
    Gpu* gpu = nullptr;
    const Process* process = nullptr;
    Stretches::Place place = {};
  };
  struct Gpu {
    Cover busy;
    Cover kernels;
    Cover compute;
    int64_t idle_to_ns = INT64_MIN;
    bool has_begun = false;  // Its work may be only context.
    bool has_work = false;
    LastWork last = {};
  };
  struct Process {
    absl::flat_hash_map<uint32_t, Gpu*> devices;  // By its number for the device.
    std::vector<const Gpu*> all_devices;
    bool has_one_device = true;
    int64_t from_ns = INT64_MIN;  // See IndexedStream.
    int64_t warm_up_end_ns = INT64_MIN;
    // A gap that starts after this holds neither `from_ns`, nor a pause, nor a host function.
    int64_t eventful_until_ns = INT64_MAX;
    // Else what is new to the walk may have run before.
    bool is_from_the_start = false;
    SeenWork seen;
    std::vector<Selection::Window> listened;  // In order, with no overlap.
    Selection::Window not_listened{0, 0};     // A time that is known to lie outside those.
    int64_t resumed_ns = INT64_MIN;
    HostTimeline* last_thread = nullptr;  // To have made a call.
    // Of the host functions that no work has followed yet.
    std::deque<int64_t> host_function_launches_ns;
    std::deque<int64_t> host_function_ends_ns;
  };

  static bool Computes(Category kind) {
    return kind != Category::kTransfer && kind != Category::kCommunication;
  }

  HostTimeline& TimelineOf(const HostThread& thread);
  void FindTimeline(const HostThread& thread);
  void AddHostFunction(const HostRow& row, Process& process);
  static bool IsListenedTo(Process& process, Selection::Window gap);
  static void ForgetPast(HostTimeline& thread, const Process& process, const Gpu& gpu);
  void AddInAnyCase(const WorkRow& work, const Stretches::Place& place, Site& site);
  static bool CatchUp(Process& process, const WorkRow& work, int64_t& idle_from_ns);
  static int64_t EarliestEndNs(const Process& process);
  // Its time counts from `first_ns`, unless a selection says otherwise.
  Gpu& GpuOf(size_t process, uint32_t number, int64_t first_ns);
  // Returns whether its work runs for the first time.
  bool Describe(const WorkRow& work, const Stretches::Place& place, Site& site);
  static bool TakeHostFunctions(Process& process, const WorkRow& work, int64_t idle_from_ns);
  bool ExplainUsualGap(const WorkRow& work, const Stretches::Place& place, Site& site);

  // These are in idle_gaps.cc.
  void AddUnusualPiece(const WorkRow& work, const Stretches::Place& place, const Site& site,
                       Selection::Window on_host, const Activity& activity,
                       Selection::Window piece);
  Summary::Idle& RowOf(const Stretches::Place& place, uint32_t brick, uint32_t call, int64_t stack);
  static Gap GapBefore(const WorkRow& work, const Stretches::Place& place, const Site& site);
  void ExplainGapBefore(const WorkRow& work, const Stretches::Place& place, Site& site, bool is_new,
                        bool follows_host_function, bool is_listened_to);
  bool FollowsAnotherGpu(const Gap& gap, int64_t to_ns) const;
  void Explain(const Gap& gap, int64_t from_ns, int64_t to_ns);
  void ExplainWarmUp(const Gap& gap, int64_t from_ns, int64_t to_ns);
  void ExplainOnHost(const Gap& gap, int64_t from_ns, int64_t to_ns);
  void AddHostPiece(const Gap& gap, Selection::Window on_host, const Activity& activity,
                    int64_t start_ns, int64_t end_ns);
  void AddPiece(const Gap& gap, const Activity& activity, int64_t start_ns, int64_t end_ns,
                Tally after_sync = {});
  void AddSamples(const Gap& gap, const HostSamples& samples, Summary::Role role, uint32_t brick,
                  int64_t start_ns, int64_t end_ns);
  static Summary::Idle IdleOf(const Gap& gap, int64_t ns, Tally after_sync = {});
  void AddRarely(const Gap& gap, const Summary::IdleKey& key, const Summary::Idle& idle,
                 int64_t start_ns);

  Scan& scan_;
  std::function<void(const Piece& piece)> on_piece_;
  Queue queue_;
  std::vector<std::string> step_names_;
  std::vector<Process> processes_;
  std::vector<std::unique_ptr<HostTimeline>> threads_;  // By number.
  const HostThread* latest_thread_ = nullptr;
  Process* latest_process_ = nullptr;
  HostTimeline* latest_timeline_ = nullptr;
  Summary::DeviceTime uncounted_time_;  // Takes what context would add.
  // Used when no Summariser holds the sites. Each has the serial of the place that it is for.
  SiteCache<std::pair<uint64_t, Site>> sites_;
  Recent<3, Summary::Idle*> rows_;
  absl::node_hash_map<const DeviceTable::Device*, Gpu> gpus_;
};

}  // namespace brick

#include "collector/analysis/analyze.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <optional>

#include "collector/analysis/brick_tree.h"
#include "collector/analysis/call_rules.h"
#include "collector/analysis/device_table.h"
#include "collector/analysis/hotspots.h"
#include "collector/analysis/kernel_table.h"
#include "collector/analysis/quality.h"
#include "collector/trace/launch_join.h"

namespace brick {
namespace {

constexpr uint32_t kSchemaVersion = 1;

// What all processes add to.
struct Tables {
  KernelTable kernels;
  BrickTree bricks;
  DeviceTable devices;
  CategoryTallies kinds;
  CategoryTallies categories;
  Tally kernel_total;
  Tally copy_total;
  Tally memset_total;
  MemoryUse pinned_memory;
  // The processes whose memory is still counted as live, by the time of their last batch.
  std::multimap<int64_t, ProcessMemory*> memory_by_exit;
  v1::Report report;  // For the plain counters.
};

// GPU work on its way to its brick.
struct Unplaced {
  std::optional<uint32_t> kernel;
  Category kind = Category::kOther;
  bool timed = false;
  int64_t start_ns = 0;
  int64_t gpu_ns = 0;
  uint32_t node_path = BrickTree::kRoot;
  int64_t node_opens = 0;
};

// Joins one process's calls and work.
class ProcessAnalysis {
 public:
  ProcessAnalysis(Tables& tables, const IndexedStream& stream, ProcessFacts& facts)
      : tables_(tables),
        process_(stream.process),
        facts_(facts),
        join_([this](const Unplaced& work, const Launch* launch) { Place(work, launch); },
              [this](const Launch& /*launch*/) { ++facts_.no_record; }) {
    tables.memory_by_exit.emplace(stream.progress.realtime_ns(), &memory_);
  }

  bool IsCapturing(int64_t thread) const {
    return !capturing_threads_.empty() && capturing_threads_.contains(thread);
  }

  void AddCall(const Call& call, CallKind kind, uint32_t brick) {
    const bool is_launch = kind == CallKind::kKernelLaunch || kind == CallKind::kGraphLaunch;
    v1::Report::Totals& totals = *tables_.report.mutable_totals();
    if (call.nested != 0) {
      // Either of the pair may be the one whose id the kernel carries.
      if (Launch* outer = join_.Find(outer_calls_[call.thread])) outer->expects_kernel = false;
    } else {
      outer_calls_[call.thread] = call.correlation;
      if (is_launch) totals.set_launch_count(totals.launch_count() + 1);
      if (kind == CallKind::kSynchronize) totals.set_sync_count(totals.sync_count() + 1);
      if (kind == CallKind::kReset && call.result == 0) memory_.Reset();
      if (kind == CallKind::kBeginCapture && call.result == 0)
        capturing_threads_.insert(call.thread);
      if (kind == CallKind::kEndCapture && capturing_threads_.erase(call.thread) == 0) {
        // Another thread began it.
        capturing_threads_.clear();
      }
    }
    join_.AddLaunch({.correlation = call.correlation,
                     .start_ns = call.start_ns,
                     .brick = brick,
                     .starts_work = StartsWork(kind),
                     .is_graph = kind == CallKind::kGraphLaunch,
                     // Not every trace says which launches were captured.
                     .expects_kernel = kind == CallKind::kKernelLaunch && call.nested == 0 &&
                                       call.result == 0 && capturing_threads_.empty() &&
                                       !process_.some_devices_only()});
  }

  void AddWork(const Work& work, const Unplaced& unplaced) {
    ++facts_.work;
    join_.AddWork(unplaced, work.correlation, work.driver_correlation);
  }

  void AddRange() { ++facts_.ranges; }
  // Its time is within its call, so that has been seen.
  void AddMemory(const MemoryEvent& event) {
    auto& exits = tables_.memory_by_exit;
    for (; !exits.empty() && exits.begin()->first < event.start_ns; exits.erase(exits.begin()))
      exits.begin()->second->Exit();
    facts_.allocates = true;
    if (event.pool != 0) memory_.NotePool(event);
    if (event.operation == MemoryEvent::kRelease) memory_.Release(event);
    if (event.operation != MemoryEvent::kAllocation) return;
    const Launch* call = join_.Find(event.correlation);
    const bool on_host =
        event.kind == v1::Shape::MEMORY_PINNED || event.kind == v1::Shape::MEMORY_PAGEABLE;
    memory_.Allocate(
        event,
        {.place = on_host
                      ? &tables_.pinned_memory
                      : &tables_.devices.Get(process_, static_cast<uint32_t>(event.device)).memory,
         .brick = &tables_.bricks.MemoryOf(call != nullptr ? call->brick : BrickTree::kRoot)});
  }

  void Finish() {
    join_.Finish();
    memory_.Exit();
    memory_.WritePools(process_.pid(), tables_.report);
  }

 private:
  void Place(const Unplaced& work, const Launch* launch) {
    if (!work.timed) return;
    v1::Report::Quality& quality = *tables_.report.mutable_quality();
    if (launch == nullptr) {
      quality.set_no_launch(quality.no_launch() + 1);
    } else if (work.start_ns < launch->start_ns) {
      quality.set_before_launch(quality.before_launch() + 1);
    }
    const uint32_t brick = tables_.bricks.FollowNodePath(
        launch != nullptr ? launch->brick : BrickTree::kRoot, work.node_path, work.node_opens);
    const Category category = tables_.bricks.AddWork(brick, work.kernel, work.kind, work.gpu_ns);
    tables_.categories[category] += {1, work.gpu_ns};
  }

  Tables& tables_;
  const v1::Process& process_;
  ProcessFacts& facts_;
  ProcessMemory memory_;
  LaunchJoin<Unplaced> join_;
  absl::flat_hash_map<int64_t, int64_t> outer_calls_;  // Each thread's last, by correlation.
  absl::flat_hash_set<int64_t> capturing_threads_;
};

// Resolves one dictionary's ids, each once.
class Resolver final : public EventSink {
 public:
  Resolver(Tables& tables, ProcessAnalysis& analysis, const v1::Process& process,
           const Dictionary& dictionary)
      : tables_(tables), analysis_(analysis), process_(process), dictionary_(dictionary) {}

  void On(const Range& range) override {
    analysis_.AddRange();
    // Ranges inside a capture become bricks when the graph is replayed.
    if (range.in_graph == 0) {
      tables_.bricks.AddRange(BrickOf(range.scope), DurationNs(range));
    }
    totals().set_range_count(totals().range_count() + 1);
  }

  void On(const Mark& /*mark*/) override { totals().set_mark_count(totals().mark_count() + 1); }

  void On(const MemoryEvent& event) override { analysis_.AddMemory(event); }

  void On(const Call& call) override {
    if (call.captured != 0) return;
    const auto [kind, added] = call_kinds_.try_emplace(call.name);
    if (added) kind->second = KindOfCall(dictionary_.string(call.name));
    const bool needs_brick = kind->second != CallKind::kGraphSetup &&
                             (StartsWork(kind->second) || !analysis_.IsCapturing(call.thread));
    analysis_.AddCall(call, kind->second, needs_brick ? BrickOf(call.scope) : BrickTree::kRoot);
  }

  void On(const Work& work) override {
    const ResolvedShape& shape = ShapeOf(work.shape);
    const Unplaced unplaced{shape.kernel,   shape.kind,       IsTimed(work),
                            work.start_ns,  DurationNs(work), NodePathOf(work.node_scope),
                            work.node_opens};
    if (unplaced.timed) {
      Count(work, shape, unplaced.gpu_ns);
    } else {
      v1::Report::Quality& quality = *tables_.report.mutable_quality();
      quality.set_untimed(quality.untimed() + 1);
    }
    analysis_.AddWork(work, unplaced);
  }

 private:
  struct ResolvedShape {
    std::optional<uint32_t> kernel;
    Category kind = Category::kTransfer;
    Tally* total = nullptr;
    int64_t count = 1;
    Budget* budget = nullptr;  // Null if the shape was lost with a damaged chunk.
  };

  v1::Report::Totals& totals() { return *tables_.report.mutable_totals(); }

  void Count(const Work& work, const ResolvedShape& shape, int64_t gpu_ns) {
    *shape.total += {shape.count, gpu_ns};
    tables_.kinds[shape.kind] += {1, gpu_ns};
    if (shape.budget != nullptr) shape.budget->Add(work.start_ns, work.end_ns, shape.kind);
    if (shape.kernel) tables_.kernels.Add(*shape.kernel, gpu_ns);
    if (shape.total == &tables_.copy_total) {
      totals().set_memcpy_bytes(WrappingAdd(totals().memcpy_bytes(), work.bytes));
    }
  }

  const ResolvedShape& ShapeOf(int64_t id) {
    ResolvedShape& resolved = shapes_[id];
    if (resolved.total != nullptr) return resolved;
    const v1::Shape* shape = dictionary_.shape(id);
    if (shape != nullptr) resolved.budget = &tables_.devices.Get(process_, shape->device()).budget;
    if (shape != nullptr && shape->type() == v1::Shape::TYPE_COPY) {
      resolved.total = &tables_.copy_total;
      resolved.count = std::max(1U, shape->copies());
    } else if (shape != nullptr && shape->type() == v1::Shape::TYPE_MEMSET) {
      resolved.total = &tables_.memset_total;
    } else {
      resolved.total = &tables_.kernel_total;
      resolved.kernel =
          tables_.kernels.IdOf(shape != nullptr ? dictionary_.string(shape->name()) : kLostName);
      resolved.kind = tables_.kernels.kind(*resolved.kernel);
    }
    return resolved;
  }

  using ScopeIds = absl::flat_hash_map<int64_t, uint32_t>;

  uint32_t BrickOf(int64_t scope) { return Resolve(scope, bricks_, &BrickTree::ChildOf); }
  uint32_t NodePathOf(int64_t scope) {
    return scope == 0 ? BrickTree::kRoot : Resolve(scope, node_paths_, &BrickTree::ExtendNodePath);
  }

  uint32_t Resolve(int64_t scope, ScopeIds& ids,
                   uint32_t (BrickTree::*extend)(uint32_t, absl::string_view)) {
    auto known = ids.find(scope);
    for (; known == ids.end(); known = ids.find(scope)) {
      unresolved_.push_back(scope);
      scope = dictionary_.scope(scope).parent;
    }
    uint32_t id = known->second;
    for (; !unresolved_.empty(); unresolved_.pop_back()) {
      const int64_t name = dictionary_.scope(unresolved_.back()).name;
      id = ids[unresolved_.back()] = (tables_.bricks.*extend)(id, dictionary_.string(name));
    }
    return id;
  }

  Tables& tables_;
  ProcessAnalysis& analysis_;
  const v1::Process& process_;
  const Dictionary& dictionary_;
  absl::flat_hash_map<int64_t, CallKind> call_kinds_;
  absl::flat_hash_map<int64_t, ResolvedShape> shapes_;
  ScopeIds bricks_ = {{0, BrickTree::kRoot}};
  ScopeIds node_paths_ = bricks_;
  std::vector<int64_t> unresolved_;
};

void WriteShares(const CategoryTallies& tallies, int64_t summed_ns,
                 google::protobuf::RepeatedPtrField<v1::Report::Share>& shares) {
  tallies.ForEach([&](Category category, const Tally& tally) {
    v1::Report::Share& share = *shares.Add();
    share.set_name(std::string(NameOf(category)));
    share.set_gpu_ns(tally.gpu_ns);
    share.set_percent(Percent(tally.gpu_ns, summed_ns));
    share.set_count(tally.count);
  });
  std::stable_sort(shares.pointer_begin(), shares.pointer_end(),
                   [](const auto* a, const auto* b) { return a->gpu_ns() > b->gpu_ns(); });
}

void WriteTables(Tables& tables) {
  v1::Report& report = tables.report;
  report.set_schema_version(kSchemaVersion);
  v1::Report::Totals& totals = *report.mutable_totals();
  totals.set_kernel_count(tables.kernel_total.count);
  totals.set_kernel_ns(tables.kernel_total.gpu_ns);
  totals.set_memcpy_count(tables.copy_total.count);
  totals.set_memcpy_ns(tables.copy_total.gpu_ns);
  totals.set_memset_count(tables.memset_total.count);
  totals.set_memset_ns(tables.memset_total.gpu_ns);
  tables.devices.Write(report);
  if (!tables.pinned_memory.empty()) tables.pinned_memory.Write(*report.mutable_pinned_memory());
  tables.bricks.Write(tables.kernels.Write(report), report);
  WriteShares(tables.kinds, SummedGpuNs(report), *report.mutable_kinds());
  WriteShares(tables.categories, SummedGpuNs(report), *report.mutable_categories());
  AddHotspots(report);
}

}  // namespace

v1::Report Analyze(const RunReader& run) {
  const std::vector<IndexedStream>& streams = run.index().streams;
  Tables tables;
  std::vector<ProcessFacts> facts(streams.size());
  std::deque<ProcessAnalysis> processes;
  for (size_t i = 0; i < streams.size(); ++i) processes.emplace_back(tables, streams[i], facts[i]);

  const size_t undecodable = run.ReadEvents([&](size_t stream, const Dictionary& dictionary) {
    return std::make_unique<Resolver>(tables, processes[stream], streams[stream].process,
                                      dictionary);
  });
  for (ProcessAnalysis& process : processes) process.Finish();

  WriteTables(tables);
  AddQuality(run.index(), facts, undecodable, tables.report);
  return std::move(tables.report);
}

}  // namespace brick

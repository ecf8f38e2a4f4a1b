#include <absl/container/flat_hash_set.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>

#include "collector/analysis/join/walk.h"
#include "collector/analysis/names/transfers.h"
#include "collector/analysis/steps/steps.h"
#include "collector/export/database.h"
#include "collector/export/formats.h"
#include "collector/export/names.h"
#include "collector/export/process_keys.h"

namespace brick {
namespace {

// docs/inputs.md explains each column, and a test keeps it in step.
constexpr const char* kSchema = R"(
PRAGMA user_version = 1;
CREATE TABLE run (origin_ns INTEGER, complete INTEGER, dropped INTEGER, untimed INTEGER);
CREATE TABLE processes (id INTEGER PRIMARY KEY, host TEXT, pid INTEGER, rank INTEGER, command TEXT,
  key TEXT);
CREATE TABLE devices (process INTEGER, device INTEGER, name TEXT, uuid TEXT, sm_count INTEGER,
  memory_bytes INTEGER);
CREATE TABLE bricks (id INTEGER PRIMARY KEY, parent INTEGER, name TEXT, path TEXT);
CREATE TABLE kernels (id INTEGER PRIMARY KEY, name TEXT, short_name TEXT, ptx_hash TEXT);
CREATE TABLE steps (process INTEGER, step INTEGER, start_ns INTEGER, duration_ns INTEGER);
CREATE TABLE work (process INTEGER, device INTEGER, stream INTEGER, start_ns INTEGER,
  duration_ns INTEGER, type TEXT, kernel INTEGER, kind TEXT, category TEXT, brick INTEGER,
  step INTEGER, correlation INTEGER, launch_ns INTEGER, stack INTEGER, graph_node INTEGER,
  count INTEGER, bytes INTEGER, direction TEXT, source TEXT, destination TEXT,
  grid_x INTEGER, grid_y INTEGER, grid_z INTEGER, block_x INTEGER, block_y INTEGER, block_z INTEGER,
  registers INTEGER, shared_bytes INTEGER);
CREATE TABLE calls (process INTEGER, thread INTEGER, start_ns INTEGER, duration_ns INTEGER,
  name TEXT, brick INTEGER, step INTEGER, correlation INTEGER, result INTEGER, nested INTEGER,
  is_sync INTEGER, stack INTEGER);
CREATE TABLE ranges (process INTEGER, thread INTEGER, start_ns INTEGER, duration_ns INTEGER,
  brick INTEGER, step INTEGER);
CREATE TABLE markers (process INTEGER, thread INTEGER, time_ns INTEGER, name TEXT);
CREATE TABLE texts (process INTEGER, thread INTEGER, time_ns INTEGER, name TEXT, is_span INTEGER,
  brick INTEGER, position INTEGER, text TEXT);
CREATE TABLE counters (process INTEGER, thread INTEGER, time_ns INTEGER, name TEXT, brick INTEGER,
  amount INTEGER);
CREATE TABLE memory (process INTEGER, device INTEGER, time_ns INTEGER, operation TEXT, kind TEXT,
  address INTEGER, bytes INTEGER, brick INTEGER);
CREATE TABLE frames (process INTEGER, stack INTEGER, depth INTEGER, function TEXT, file TEXT,
  line INTEGER);
CREATE VIEW named_work AS
  SELECT coalesce(kernels.short_name, work.type) AS name, bricks.path, work.* FROM work
  LEFT JOIN kernels ON kernels.id = work.kernel LEFT JOIN bricks ON bricks.id = work.brick;
)";

std::optional<uint32_t> Axis(const google::protobuf::RepeatedField<uint32_t>& sizes, int axis) {
  return axis < sizes.size() ? std::optional(sizes[axis]) : std::nullopt;
}

std::optional<std::string> Words(int value, const std::string& (*name_of)(int)) {
  return value != 0 ? std::optional(InWords(name_of(value))) : std::nullopt;
}

class Tables final : public Observer {
 public:
  Tables(Walk& walk, Database& database)
      : walk_(walk),
        database_(database),
        steps_(FindSteps(walk.run())),
        origin_ns_(walk.index().OriginNs()) {}

  void OnPlaced(size_t process, const PlacedWork& placed) override {
    constexpr auto kTypes =
        std::to_array<absl::string_view>({"kernel", "memcpy", "memset", "graph"});
    const Work& work = placed.work;
    if (!IsTimed(work)) {
      ++untimed_;
      return;
    }
    const v1::Shape& shape = placed.shape.shape;
    const Launch* launch = placed.launch;
    const auto type = static_cast<size_t>(shape.type());
    const bool is_transfer = placed.shape.kind == Category::kTransfer;
    const Category category = walk_.bricks().CategoryOf(placed.brick, placed.shape.kind);
    database_.Insert(
        "work", process, shape.device(), shape.stream(), Time(process, work.start_ns),
        DurationNs(work), kTypes[type < kTypes.size() ? type : 0], placed.kernel,
        NameOf(placed.shape.kind), NameOf(category), Known(placed.brick),
        launch != nullptr ? StepAt(process, launch->start_ns) : std::nullopt,
        Known(launch != nullptr ? launch->correlation : work.correlation),
        launch != nullptr ? std::optional(Time(process, launch->start_ns)) : std::nullopt,
        StackId(process, placed.stack), Known(work.graph_node), std::max(1U, shape.copies()),
        If(is_transfer, work.bytes), Words(shape.direction(), v1::Shape::Direction_Name),
        Words(shape.source(), v1::Shape::Memory_Name),
        Words(shape.destination(), v1::Shape::Memory_Name), Axis(shape.grid(), 0),
        Axis(shape.grid(), 1), Axis(shape.grid(), 2), Axis(shape.block(), 0),
        Axis(shape.block(), 1), Axis(shape.block(), 2), Known(shape.registers()),
        If(shape.grid_size() > 0, shape.shared_bytes()));
  }

  void OnCall(size_t process, const SeenCall& seen) override {
    const Call& call = seen.call;
    database_.Insert("calls", process, call.thread, If(IsTimed(call), Time(process, call.start_ns)),
                     If(IsTimed(call), DurationNs(call)), seen.name, Known(seen.brick),
                     StepAt(process, call.start_ns), Known(call.correlation), call.result,
                     call.nested,
                     seen.kind == CallKind::kSynchronize && !call.nested && !call.added,
                     StackId(process, call.stack));
  }

  void OnRange(size_t process, const Range& range, std::optional<uint32_t> brick) override {
    database_.Insert("ranges", process, range.thread,
                     If(IsTimed(range), Time(process, range.start_ns)),
                     If(IsTimed(range), DurationNs(range)), brick, StepAt(process, range.start_ns));
  }

  void OnMark(size_t process, const Mark& mark, absl::string_view name) override {
    database_.Insert("markers", process, mark.thread, Time(process, mark.start_ns), name);
  }

  void OnNote(size_t process, const SeenNote& seen) override {
    const Note& note = seen.note;
    const int64_t time_ns = Time(process, note.start_ns);
    if (note.type == Note::kCounter) {
      database_.Insert("counters", process, note.thread, time_ns, seen.name, Known(seen.brick),
                       note.value);
    } else if (note.type == Note::kText) {
      database_.Insert("texts", process, note.thread, time_ns, seen.owner,
                       note.attached == Note::kToSpan, Known(seen.brick),
                       If(note.position != 0, WrappingSub(note.position, 1)), note.content);
    }
  }

  void OnMemory(size_t process, const MemoryEvent& event, uint32_t brick) override {
    if (!event.allocates_or_releases()) return;
    database_.Insert("memory", process, event.device,
                     If(IsTimed(event), Time(process, event.start_ns)),
                     event.operation == MemoryEvent::kAllocation ? "allocation" : "release",
                     Words(static_cast<int>(event.kind), v1::Shape::Memory_Name), event.address,
                     event.bytes, Known(brick));
  }

  void Finish(size_t undecodable) {
    const RunIndex& index = walk_.index();
    const bool complete = undecodable == 0 && index.IsWhole();
    uint64_t dropped = 0;
    for (size_t process = 0; process < walk_.process_count(); ++process) {
      const IndexedStream& stream = walk_.stream(process);
      const v1::Progress& progress = stream.progress;
      dropped += progress.dropped_work() + progress.dropped_host() + progress.dropped_by_cupti();
      AddProcess(process, stream.process);
    }
    database_.Insert("run", If(!index.batches.empty(), origin_ns_), complete, dropped, untimed_);
    const BrickTree& bricks = walk_.bricks();
    for (uint32_t id = BrickTree::kRoot + 1; id < bricks.size(); ++id) {
      google::protobuf::RepeatedPtrField<std::string> path;
      bricks.WritePath(id, path);
      database_.Insert("bricks", id, Known(bricks.parent(id)), bricks.name(id),
                       absl::StrJoin(path, " > "));
    }
    const KernelTable& kernels = walk_.kernels();
    for (uint32_t id = 0; id < kernels.size(); ++id) {
      const v1::KernelCode* code = kernels.code(id);
      database_.Insert("kernels", id, kernels.name(id), kernels.short_name(id),
                       code != nullptr ? Known(code->ptx_hash()) : std::nullopt);
    }
  }

 private:
  int64_t Time(size_t process, int64_t time_ns) const {
    return WrappingSub(WrappingAdd(time_ns, walk_.stream(process).process.time_base_ns()),
                       origin_ns_);
  }

  std::optional<size_t> StepAt(size_t process, int64_t time_ns) const {
    const std::optional<size_t> position = steps_[process].At(time_ns);
    return position ? std::optional(steps_[process].first_number + *position) : std::nullopt;
  }

  std::optional<int64_t> StackId(size_t process, int64_t stack) {
    if (stack == 0 || !stacks_.emplace(process, stack).second) return Known(stack);
    int depth = 0;
    for (const v1::Frame* frame : walk_.details(process).Stack(stack)) {
      database_.Insert("frames", process, stack, depth++, FrameName(*frame), Known(frame->file()),
                       Known(frame->line()));
    }
    return stack;
  }

  void AddProcess(size_t id, const v1::Process& process) {
    database_.Insert("processes", id, Known(process.host()), Known(process.pid()),
                     If(process.has_rank(), process.rank()), Known(process.command()), keys_[id]);
    for (const v1::Device& device : process.devices()) {
      database_.Insert("devices", id, device.id(), Known(device.name()),
                       Known(absl::BytesToHexString(device.uuid())), Known(device.sm_count()),
                       Known(device.memory_bytes()));
    }
    size_t number = steps_[id].first_number;
    for (const Step& step : steps_[id].list) {
      database_.Insert("steps", id, number++, Time(id, step.start_ns),
                       If(!step.is_cut_short && !step.lacks_work, step.length_ns));
    }
  }

  Walk& walk_;
  Database& database_;
  std::vector<Steps> steps_;
  int64_t origin_ns_;
  const std::vector<std::string> keys_ = ProcessKeys(walk_.index());
  absl::flat_hash_set<std::pair<size_t, int64_t>> stacks_;
  int64_t untimed_ = 0;
};

}  // namespace

absl::Status WriteSqlite(const RunReader& run, Output& output) {
  Database database;
  database.Execute(kSchema);
  Walk walk(run);
  Tables tables(walk, database);
  walk.Visit({&tables});
  tables.Finish(walk.undecodable());
  return database.CopyTo(output);
}

}  // namespace brick

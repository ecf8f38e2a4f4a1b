#include "collector/trace/import/nsys.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "collector/trace/import/nsys_samples.h"
#include "collector/trace/import/sqlite.h"
#include "collector/trace/import/unordered_trace.h"
#include "collector/trace/model/problems.h"

namespace brick {
namespace {

using Row = Sqlite::Row;

constexpr const char* kKernels = "CUPTI_ACTIVITY_KIND_KERNEL";
constexpr const char* kCalls = "CUPTI_ACTIVITY_KIND_RUNTIME";

constexpr size_t kMaxLosses = 4;

// A global id has the machine, the process and the thread, from the top down.
constexpr int kIdBits = 24;
constexpr int64_t kIdMask = (1 << kIdBits) - 1;

// NVTX_EVENTS.eventType.
enum : int64_t { kNvtxMark = 34, kNvtxThreadName = 39, kNvtxPushPop = 59, kNvtxStartEnd = 60 };
// A call is listed a second time under this class if its backtrace was taken.
constexpr int64_t kBacktraceClass = 67;

// Its kinds of memory are CUPTI's less one, and its last means unknown.
v1::Shape::Memory MemoryOf(const Row& row, int column) {
  const int64_t kind = row.Number(column, -1);
  return kind >= 0 && kind < v1::Shape::Memory_MAX ? static_cast<v1::Shape::Memory>(kind + 1)
                                                   : v1::Shape::MEMORY_UNKNOWN;
}

// After CUPTI's own come three for unified memory.
v1::Shape::Direction DirectionOf(int64_t kind) {
  constexpr std::array kUnified = {v1::Shape::DIRECTION_HOST_TO_DEVICE,
                                   v1::Shape::DIRECTION_DEVICE_TO_HOST,
                                   v1::Shape::DIRECTION_DEVICE_TO_DEVICE};
  if (kind >= 0 && kind <= v1::Shape::Direction_MAX) return static_cast<v1::Shape::Direction>(kind);
  const auto unified = static_cast<size_t>(kind) - v1::Shape::Direction_ARRAYSIZE;
  return unified < kUnified.size() ? kUnified[unified] : v1::Shape::DIRECTION_UNKNOWN;
}

class Importer {
 public:
  explicit Importer(Sqlite& database) : database_(database) {}

  void Read(const OnProgress& on_progress) {
    constexpr std::array kParts = {&Importer::ReadStrings, &Importer::ReadGpuIds,
                                   &Importer::ReadWork,    &Importer::ReadCalls,
                                   &Importer::ReadSyncs,   &Importer::ReadMemory,
                                   &Importer::ReadNvtx,    &Importer::ReadGraphNodes,
                                   &Importer::ReadSamples, &Importer::ReadLosses};
    for (size_t i = 0; i < kParts.size(); ++i) {
      if (on_progress) on_progress(static_cast<double>(i) / kParts.size());
      (this->*kParts[i])();
    }
  }

  bool empty() const { return processes_.empty(); }

  void Write(const BatchBuilder::Sink& sink) {
    if (empty()) processes_[0];
    std::vector<v1::Process> descriptions;
    for (const auto& [id, process] : processes_) descriptions.push_back(Describe(id, process));
    auto description = descriptions.begin();
    for (auto& [id, process] : processes_) {
      BatchBuilder builder(sink);
      builder.mutable_process() = *description++;
      const bool is_whole = database_.error().empty();
      if (!is_whole) {
        AddProblem({v1::Process::LOSS_EVENTS, "only part of it was read: " + database_.error()},
                   builder.mutable_process());
      }
      process.trace.WriteTo(builder);
      builder.progress().set_state(is_whole ? v1::Progress::STATE_EXITED
                                            : v1::Progress::STATE_VANISHED);
      builder.Cut();
    }
  }

 private:
  struct Process {
    UnorderedTrace trace;
    std::set<uint32_t> devices;
    absl::flat_hash_set<int64_t> correlations;  // Of its calls.
    int64_t last_ns = 0;
    std::map<std::string, v1::Process::Loss> losses;
  };

  Process& ProcessOf(int64_t global_id) { return processes_[global_id >> kIdBits]; }
  static int64_t ThreadOf(int64_t global_id) { return global_id & kIdMask; }

  absl::string_view String(int64_t id) const {
    const auto entry = strings_.find(id);
    return entry == strings_.end() ? kLostName : entry->second;
  }

  void ReadStrings() {
    database_.ForEachRow("StringIds", {"id", "value"}, [&](const Row& row) {
      strings_[row.Number(0)] = std::string(row.Text(1));
    });
  }

  // A process numbers the GPUs that it sees. Its numbers are kept unless another's clash with them.
  void ReadGpuIds() {
    std::map<uint32_t, uint32_t> gpus;
    database_.ForEachRow(
        "TARGET_INFO_CUDA_DEVICE", {"pid", "cudaId", "gpuId"}, [&](const Row& row) {
          if (!row.Has(2)) return;
          gpu_ids_[{row.Number(0), row.Unsigned(1)}] = row.Unsigned(2);
          ids_clash_ =
              ids_clash_ ||
              gpus.try_emplace(row.Unsigned(1), row.Unsigned(2)).first->second != row.Unsigned(2);
        });
  }

  uint32_t GpuId(int64_t pid, uint32_t own_id) const {
    const auto known = gpu_ids_.find({pid & kIdMask, own_id});
    return known != gpu_ids_.end() ? known->second : own_id;
  }

  uint32_t AddDevice(int64_t global_id, uint32_t own_id) {
    return *ProcessOf(global_id)
                .devices.insert(ids_clash_ ? GpuId(global_id >> kIdBits, own_id) : own_id)
                .first;
  }

  // nsys also reports on what costs no event, such as CPU samples, and on helper processes.
  void ReadLosses() {
    static const auto& loss = *new RE2(
        R"((?i)\b(dropped|lost|overflow|not all .* collected|not been started correctly))");
    static const auto& other = *new RE2(
        R"((?i)\b(sampl|backtrace|perf\b|OS runtime|OSRT|context.switch|schedul|ftrace|metrics|(MPI|ETW|NIC|CPU)\b))");
    static const auto& cuda = *new RE2("CUDA|CUPTI");
    static const auto& its_events = *new RE2(R"((CUDA|CUPTI)( \w+)? (events|records|buffers?)\b)");
    database_.ForEachRow("DIAGNOSTIC_EVENT", {"text", "globalPid"}, [&](const Row& row) {
      const std::string text(row.Text(0));
      if (!RE2::PartialMatch(text, loss) ||
          (RE2::PartialMatch(text, other) && !RE2::PartialMatch(text, its_events)))
        return;
      const bool is_cuda = RE2::PartialMatch(text, cuda);
      if (!is_cuda && !absl::StrContains(text, "NVTX") && absl::StrContains(text, "Not all"))
        return;
      const auto kind = is_cuda || !absl::StrContains(text, "NVTX")
                            ? (absl::StrContains(text, "might") ? v1::Process::LOSS_PERHAPS_EVENTS
                                                                : v1::Process::LOSS_EVENTS)
                            : v1::Process::LOSS_RANGES;
      const int64_t about = row.Number(1) >> kIdBits;
      for (auto& [id, process] : processes_) {
        const bool is_about_it = (about & kIdMask) == 0 || (about & kIdMask) == (id & kIdMask);
        if (is_about_it && process.losses.size() < kMaxLosses &&
            (!is_cuda || !process.devices.empty() || !process.correlations.empty()))
          process.losses.emplace("nsys says: " + text.substr(0, text.find_last_not_of(". ") + 1),
                                 kind);
      }
    });
  }

  // `describe` finds its own columns from kOwn on.
  static constexpr int kOwn = 9;
  void ReadWorkTable(const char* table, v1::Shape::Type type,
                     std::vector<absl::string_view> columns,
                     const std::function<void(const Row&, UnorderedTrace&, v1::Shape&)>& describe) {
    columns.insert(columns.begin(), {"start", "end", "globalPid", "deviceId", "contextId",
                                     "streamId", "correlationId", "bytes", "graphNodeId"});
    database_.ForEachRow(table, columns, [&](const Row& row) {
      Process& process = ProcessOf(row.Number(2));
      v1::Shape shape;
      shape.set_type(type);
      shape.set_device(AddDevice(row.Number(2), row.Unsigned(3)));
      shape.set_context(row.Unsigned(4));
      shape.set_stream(row.Unsigned(5));
      describe(row, process.trace, shape);
      process.last_ns = std::max(process.last_ns, row.Number(1));
      process.trace.Add(Work{.start_ns = row.Number(0),
                             .end_ns = row.Number(1),
                             .shape = process.trace.ShapeId(shape),
                             .correlation = row.Number(6),
                             .bytes = row.Number(7),
                             .graph_node = row.Number(8)});
    });
  }

  void ReadWork() {
    ReadWorkTable(
        kKernels, v1::Shape::TYPE_KERNEL,
        {"demangledName|name|mangledName|shortName", "gridX", "gridY", "gridZ", "blockX", "blockY",
         "blockZ", "staticSharedMemory", "dynamicSharedMemory", "registersPerThread"},
        [&](const Row& row, UnorderedTrace& trace, v1::Shape& shape) {
          shape.set_name(static_cast<uint32_t>(trace.StringId(String(row.Number(kOwn)))));
          for (int axis = 0; axis < 3 && row.Has(kOwn + 1); ++axis) {
            shape.add_grid(row.Unsigned(kOwn + 1 + axis));
            shape.add_block(row.Unsigned(kOwn + 4 + axis));
          }
          shape.set_shared_bytes(row.Unsigned(kOwn + 7) + row.Unsigned(kOwn + 8));
          shape.set_dynamic_shared_bytes(row.Unsigned(kOwn + 8));
          shape.set_registers(row.Unsigned(kOwn + 9));
        });
    ReadWorkTable("CUPTI_ACTIVITY_KIND_MEMCPY", v1::Shape::TYPE_COPY,
                  {"copyKind", "srcKind", "dstKind"},
                  [](const Row& row, UnorderedTrace& /*trace*/, v1::Shape& shape) {
                    shape.set_direction(DirectionOf(row.Number(kOwn)));
                    if (row.Number(kOwn) > v1::Shape::Direction_MAX &&
                        shape.direction() != v1::Shape::DIRECTION_UNKNOWN)
                      shape.set_migration(v1::Shape::MIGRATION_ON_DEMAND);
                    shape.set_source(MemoryOf(row, kOwn + 1));
                    shape.set_destination(MemoryOf(row, kOwn + 2));
                    if (row.Number(kOwn) > v1::Shape::Direction_MAX) {
                      shape.set_source(v1::Shape::MEMORY_MANAGED);
                      shape.set_destination(v1::Shape::MEMORY_MANAGED);
                    }
                  });
    ReadWorkTable("CUPTI_ACTIVITY_KIND_MEMSET", v1::Shape::TYPE_MEMSET, {"memKind"},
                  [](const Row& row, UnorderedTrace& /*trace*/, v1::Shape& shape) {
                    shape.set_destination(MemoryOf(row, kOwn));
                  });
    ReadWorkTable("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", v1::Shape::TYPE_GRAPH, {"graphExecId|graphId"},
                  [](const Row& row, UnorderedTrace& trace, v1::Shape& shape) {
                    shape.set_name(static_cast<uint32_t>(
                        trace.StringId(absl::StrCat("graph ", row.Number(kOwn)))));
                  });
  }

  void AddCall(const Row& row, absl::string_view name, int64_t correlation, int64_t result) {
    Process& process = ProcessOf(row.Number(2));
    callers_.insert(row.Number(2));
    process.last_ns = std::max(process.last_ns, row.Number(1));
    process.trace.Add(Call{.start_ns = row.Number(0),
                           .end_ns = std::max(row.Number(0), row.Number(1)),
                           .thread = ThreadOf(row.Number(2)),
                           .name = process.trace.StringId(name),
                           .correlation = correlation,
                           .result = static_cast<int32_t>(result),
                           .nested = !absl::StartsWith(name, "cuda")});
  }

  void ReadCalls() {
    static const auto& version = *new RE2(R"((_v\d+|_pt[sd][sz])+$)");
    absl::flat_hash_map<int64_t, std::string> names;
    for (const bool of_backtraces : {false, true}) {
      database_.ForEachRow(
          kCalls,
          {"start", "end", "globalTid", "nameId", "correlationId", "returnValue", "eventClass"},
          [&](const Row& row) {
            if ((row.Number(6) == kBacktraceClass) != of_backtraces) return;
            if (!ProcessOf(row.Number(2)).correlations.insert(row.Number(4)).second &&
                of_backtraces)
              return;
            const auto [name, added] = names.try_emplace(row.Number(3), String(row.Number(3)));
            if (added) RE2::Replace(&name->second, version, "");
            // A refusal is a normal answer to a question.
            AddCall(row, name->second, row.Number(4),
                    absl::StrContains(name->second, "Get") ? 0 : row.Number(5));
          });
    }
    // The time that a call spent compiling, loading code or waiting for room in its queue.
    database_.ForEachRow("CUPTI_ACTIVITY_KIND_OVERHEAD", {"start", "end", "globalTid", "nameId"},
                         [&](const Row& row) { AddCall(row, String(row.Number(3)), 0, 0); });
  }

  void ReadSyncs() {
    const auto read = [&](const char* table, int64_t type) {
      database_.ForEachRow(
          table,
          {"start", "end", "globalPid", "syncType", "correlationId", "contextId", "streamId",
           "eventId"},
          [&](const Row& row) {
            Sync sync{row.Number(0),
                      row.Number(1),
                      row.Number(3, type),
                      row.Number(4),
                      row.Number(5),
                      static_cast<int32_t>(row.Number(6, -1)),
                      static_cast<int32_t>(row.Number(7, -1))};
            // Versions 2025.1 to 2025.5 write cudaStreamSynchronize as a wait for no event.
            if (sync.type == Sync::kStreamWaitsForEvent && row.Has(7) && sync.event == -1)
              sync.type = Sync::kStream;
            ProcessOf(row.Number(2)).trace.Add(sync);
          });
    };
    read("CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", 0);
    read("CUPTI_ACTIVITY_KIND_CUDA_EVENT", Sync::kEventRecorded);
  }

  void ReadMemory() {
    database_.ForEachRow(
        "CUDA_GPU_MEMORY_USAGE_EVENTS",
        {"start", "globalPid", "memoryOperationType", "correlationId", "deviceId", "memKind",
         "address", "bytes"},
        [&](const Row& row) {
          Process& process = ProcessOf(row.Number(1));
          process.trace.Add(MemoryEvent{
              .start_ns = row.Number(0),
              .end_ns = row.Number(0),
              .operation = row.Number(2) == 0 ? MemoryEvent::kAllocation : MemoryEvent::kRelease,
              .correlation = row.Number(3),
              .device = AddDevice(row.Number(1), row.Unsigned(4)),
              .kind = MemoryOf(row, 5),
              .address = row.Number(6),
              .bytes = row.Number(7)});
        });
  }

  void ReadGraphNodes() {
    database_.ForEachRow("CUDA_GRAPH_NODE_EVENTS",
                         {"start", "globalTid", "graphNodeId", "originalGraphNodeId"},
                         [&](const Row& row) {
                           ProcessOf(row.Number(1))
                               .trace.Add(UnorderedTrace::NewNode{row.Number(0), row.Number(0),
                                                                  ThreadOf(row.Number(1)),
                                                                  row.Number(2), row.Number(3)});
                         });
  }

  // Only those of threads that call CUDA.
  void ReadSamples() {
    const auto trace_of = [&](int64_t global_id) {
      return std::pair(callers_.contains(global_id) ? &ProcessOf(global_id).trace : nullptr,
                       ThreadOf(global_id));
    };
    ReadNsysSamples(database_, trace_of, [&](int64_t id) { return String(id); });
  }

  void ReadNvtx() {
    database_.ForEachRow(
        "NVTX_EVENTS", {"start", "end", "globalTid", "eventType", "text", "textId"},
        [&](const Row& row) {
          const int64_t type = row.Number(3);
          if (type != kNvtxPushPop && type != kNvtxStartEnd && type != kNvtxMark &&
              type != kNvtxThreadName)
            return;
          const absl::string_view text =
              row.Has(4) || !row.Has(5) ? row.Text(4) : String(row.Number(5));
          const int64_t start_ns = row.Number(0);
          const int64_t thread = ThreadOf(row.Number(2));
          Process& process = ProcessOf(row.Number(2));
          if (type == kNvtxThreadName) return process.trace.NameThread(thread, std::string(text));
          if (type == kNvtxMark)
            return process.trace.Add(
                Mark{start_ns, start_ns, thread, process.trace.StringId(text)});
          // One with no end was still open when the recording stopped.
          process.trace.Add(Range{.start_ns = start_ns,
                                  .end_ns = std::max(start_ns, row.Number(1, process.last_ns)),
                                  .thread = thread,
                                  .scope = process.trace.StringId(text)});
        });
  }

  v1::Process Describe(int64_t id, const Process& content) {
    v1::Process process;
    process.set_source(v1::Process::SOURCE_NSYS);
    process.set_pid(id & kIdMask);
    database_.ForEachRow("TARGET_INFO_SESSION_START_TIME", {"utcEpochNs"},
                         [&](const Row& row) { process.set_time_base_ns(row.Number(0)); });
    database_.ForEachRow("PROCESSES", {"pid", "name"}, [&](const Row& row) {
      if (row.Number(0) == process.pid()) process.set_command(std::string(row.Text(1)));
    });
    for (const auto& [text, loss] : content.losses) AddProblem({loss, text}, process);
    database_.ForEachRow(
        "TARGET_INFO_GPU",
        {"id", "name", "smCount", "totalMemory", "memoryBandwidth", "computeMajor", "computeMinor",
         "clockRate"},
        [&](const Row& row) {
          for (const uint32_t own_id : content.devices) {
            if ((ids_clash_ ? own_id : GpuId(id, own_id)) != row.Number(0)) continue;
            v1::Device& device = *process.add_devices();
            device.set_id(own_id);
            device.set_name(std::string(row.Text(1)));
            device.set_sm_count(row.Unsigned(2));
            device.set_memory_bytes(static_cast<uint64_t>(row.Number(3)));
            device.set_memory_bandwidth_kb_per_s(static_cast<uint64_t>(row.Number(4) / 1000));
            device.set_compute_major(row.Unsigned(5));
            device.set_compute_minor(row.Unsigned(6));
            device.set_clock_khz(static_cast<uint32_t>(row.Number(7) / 1000));
          }
        });
    return process;
  }

  Sqlite& database_;
  absl::flat_hash_map<int64_t, std::string> strings_;
  std::map<int64_t, Process> processes_;
  std::map<std::pair<int64_t, uint32_t>, uint32_t> gpu_ids_;  // By pid and its own number.
  absl::flat_hash_set<int64_t> callers_;                      // Global ids of threads.
  bool ids_clash_ = false;
};

}  // namespace

absl::Status ImportNsys(const std::string& path, const BatchBuilder::Sink& sink,
                        const OnProgress& on_progress) {
  absl::StatusOr<Sqlite> database = Sqlite::Open(path);
  if (!database.ok()) return database.status();
  if (!database->HasTable("StringIds") &&
      (database->HasTable("StringTable") ||
       database->HasTable("CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL"))) {
    return absl::InvalidArgumentError(
        "it is an nvprof file, which brick does not read. Record the program with `brickctl run`, "
        "or "
        "with Nsight Systems");
  }
  Importer importer(*database);
  importer.Read(on_progress);
  if (importer.empty() && !database->error().empty())
    return absl::InvalidArgumentError(database->error());
  if (importer.empty() && !database->HasTable("StringIds")) {
    return absl::NotFoundError("it is an SQLite file, but not an export of Nsight Systems");
  }
  importer.Write(sink);
  return absl::OkStatus();
}

}  // namespace brick

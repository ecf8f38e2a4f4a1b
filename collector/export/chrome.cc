#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <utility>

#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/names/call_rules.h"
#include "collector/analysis/names/framework_names.h"
#include "collector/export/chrome_file.h"
#include "collector/export/formats.h"
#include "collector/export/names.h"
#include "collector/export/record_maker.h"
#include "collector/trace/import/kineto_words.h"
#include "collector/trace/model/event_records.h"

namespace brick {
namespace {

constexpr size_t kEventsPerDefinitions = 16384;
constexpr size_t kMaxCounters = 1024;

template <size_t kSize>
absl::string_view WordAt(const std::array<absl::string_view, kSize>& words, int64_t position) {
  return position > 0 && std::cmp_less(position, kSize) ? words[static_cast<size_t>(position)]
                                                        : "Unknown";
}

std::string Head(absl::string_view phase, absl::string_view category, absl::string_view name) {
  return absl::StrCat(R"("ph":")", phase, R"(","cat":")", category, R"(","name":)", Quoted(name),
                      phase == "i" ? R"(,"s":"t")" : "");
}

// One argument, with the comma after it.
std::string Argument(absl::string_view key, const absl::AlphaNum& json) {
  return absl::StrCat("\"", key, "\":", json, ",");
}

std::string RecordArgument(const std::string& record) {
  return absl::StrCat(R"("brick":")", record, "\"");
}

// What the events of one range, call or shape have in common.
struct Look {
  std::string head;
  std::string arguments = {};
  bool starts_work = false;
};

Look RangeLook(absl::string_view name) {
  const std::string brick = BrickName(name);
  const absl::string_view label = RangeName(name).label();
  Look look{Head("X",
                 absl::StartsWith(brick, "nn.Module: ")         ? "python_function"
                 : NamesAnOperator(brick) && !NamesAStep(brick) ? "cpu_op"
                                                                : "user_annotation",
                 label)};
  if (label != name) look.arguments = Argument("fields", Quoted(name.substr(label.size() + 2)));
  return look;
}

Look CallLook(absl::string_view name) {
  const bool is_driver = absl::StartsWith(name, "cu") && !absl::StartsWith(name, "cuda");
  return {Head("X", is_driver ? "cuda_driver" : "cuda_runtime", name), "",
          StartsWork(KindOfCall(name))};
}

Look WorkLook(const v1::Shape& shape, absl::string_view name) {
  Look look{"", Argument("device", shape.device()) + Argument("context", shape.context()) +
                    Argument("stream", shape.stream())};
  const absl::string_view destination = WordAt(kKinetoMemories, shape.destination());
  if (shape.type() == v1::Shape::TYPE_COPY) {
    look.head =
        Head("X", "gpu_memcpy",
             absl::StrCat("Memcpy ", WordAt(kKinetoDirections, shape.direction()), " (",
                          WordAt(kKinetoMemories, shape.source()), " -> ", destination, ")"));
  } else if (shape.type() == v1::Shape::TYPE_MEMSET) {
    look.head = Head("X", "gpu_memset", absl::StrCat("Memset (", destination, ")"));
  } else if (shape.type() == v1::Shape::TYPE_GRAPH) {
    look.head = Head("X", "gpu_graph", "(a whole graph)");
  } else {
    look.head = Head("X", "kernel", Demangle(std::string(name)));
  }
  if (shape.registers() != 0) look.arguments += Argument("registers per thread", shape.registers());
  if (shape.grid_size() > 0) {
    absl::StrAppend(&look.arguments, Argument("shared memory", shape.shared_bytes()),
                    Argument("grid", "[" + absl::StrJoin(shape.grid(), ",") + "]"),
                    Argument("block", "[" + absl::StrJoin(shape.block(), ",") + "]"));
  }
  return look;
}

// A process's rows, and its running totals.
struct Process {
  Process(const RunReader& run, size_t position) : number(position), details(run, position) {}

  size_t number;
  UsedDetails details;
  std::string name;
  int64_t pid = 0;
  int64_t shift_ns = 0;  // From an event's time to `ts`.
  uint32_t dictionaries = 0;
  // Work from before the first call goes with its launch, if a flight recorder has deleted that.
  bool is_trimmed = false;
  int64_t first_correlation = INT64_MAX;
  std::map<int64_t, ChromeRow> threads;
  std::map<std::pair<uint32_t, uint32_t>, ChromeRow> streams;
  std::optional<ChromeRow> syncs;
  std::map<uint32_t, int64_t> device_pids;
  absl::flat_hash_map<int64_t, int64_t> last_flows;  // By thread.
  absl::flat_hash_map<std::string, int64_t> counters;
  absl::flat_hash_map<std::pair<int64_t, int64_t>, int64_t> allocations;  // By device and address.
  absl::flat_hash_map<int64_t, int64_t> allocated_bytes;                  // By device.
  EventRecords event_records;
};

class ChromeSink final : public EventSink {
 public:
  ChromeSink(ChromeFile& file, Process& process, const Dictionary& dictionary)
      : file_(file),
        process_(process),
        dictionary_(dictionary),
        records_(process.number, ++process.dictionaries, dictionary, process.details) {}
  ChromeSink(const ChromeSink&) = delete;
  ChromeSink& operator=(const ChromeSink&) = delete;
  ~ChromeSink() override { Define(); }

  void On(const Range& range) override {
    if (!IsTimed(range)) return Hide(range);
    const auto [look, added] = ranges_.try_emplace(dictionary_.scope(range.scope).name);
    if (added) look->second = RangeLook(dictionary_.string(look->first));
    Slice(range, Thread(range.thread), look->second,
          range.sequence != 0 ? Argument("Sequence number", WrappingSub(range.sequence, 1)) : "");
  }

  void On(const Call& call) override {
    if (call.correlation != 0 && !call.captured)
      process_.first_correlation = std::min(process_.first_correlation, call.correlation);
    if (!IsTimed(call)) return Hide(call);
    const auto [look, added] = calls_.try_emplace(call.name);
    if (added) look->second = CallLook(dictionary_.string(call.name));
    std::string arguments = Correlation(call.correlation) + StackArgument(call.stack);
    if (call.result != 0) arguments += Argument("error", call.result);
    if (call.captured) arguments += Argument("captured", "true");
    const Track track = Slice(call, Thread(call.thread), look->second, arguments);
    if (look->second.starts_work && !call.captured && call.result == 0 &&
        std::exchange(process_.last_flows[call.thread], call.correlation) != call.correlation)
      Flow(R"("ph":"s")", call, track);
  }

  void On(const Work& work) override {
    if (process_.is_trimmed && work.WasLaunchedBefore(process_.first_correlation)) return;
    if (!IsTimed(work)) return Hide(work);
    const v1::Shape* known = dictionary_.shape(work.shape);
    const v1::Shape& shape = known != nullptr ? *known : v1::Shape::default_instance();
    const auto [look, added] = shapes_.try_emplace(work.shape);
    if (added)
      look->second =
          WorkLook(shape, known != nullptr ? dictionary_.string(shape.name()) : kLostName);
    std::string arguments = Correlation(work.correlation);
    if (shape.type() == v1::Shape::TYPE_COPY || shape.type() == v1::Shape::TYPE_MEMSET) {
      arguments += Argument("bytes", work.bytes);
      if (const auto ns = static_cast<double>(DurationNs(work)); ns > 0)
        arguments += Argument("memory bandwidth (GB/s)", static_cast<double>(work.bytes) / ns);
    }
    if (work.graph_node != 0) arguments += Argument("graph node id", work.graph_node);
    if (work.node_scope != 0) {
      arguments += Argument("ranges in graph",
                            Quoted(absl::StrJoin(dictionary_.Path(work.node_scope), " > ")));
    }
    Flow(R"("ph":"f","bp":"e")", work, Slice(work, Stream(shape), look->second, arguments));
  }

  void On(const Sync& sync) override {
    if (sync.type == Sync::kEventRecorded) process_.event_records.Add(sync);
    if (!IsTimed(sync) || sync.type == Sync::kEventRecorded) return Hide(sync);
    std::string event = sync.event >= 0 ? Argument("wait_on_cuda_event_id", sync.event) : "";
    const bool waits = sync.type == Sync::kEvent || sync.type == Sync::kStreamWaitsForEvent;
    if (const auto record =
            waits ? process_.event_records.Before(sync.event, sync.correlation) : std::nullopt) {
      absl::StrAppend(&event, Argument("wait_on_stream", record->stream),
                      Argument("wait_on_cuda_event_record_corr_id", record->correlation));
    }
    if (!process_.syncs) process_.syncs = file_.AddRow({process_.pid, file_.SpareId()}, "syncs");
    const absl::string_view name = WordAt(kKinetoSyncTypes, sync.type);
    Slice(sync, *process_.syncs, {Head("X", "cuda_sync", name)},
          absl::StrCat(Argument("cuda_sync_kind", Quoted(name)), Argument("context", sync.context),
                       Argument("stream", sync.stream), Correlation(sync.correlation), event));
  }

  void On(const Mark& mark) override {
    if (!IsTimed(mark)) return Hide(mark);
    Instant(mark, Head("i", "marker", NameOf(mark.scope)), "");
  }

  void On(const Note& note) override {
    if (IsTimed(note) && note.type == Note::kText) {
      return Instant(
          note, Head("i", "text", NameOf(note.scope)),
          Argument("text", Quoted(note.content)) +
              (note.position != 0 ? Argument("position", WrappingSub(note.position, 1)) : ""));
    }
    const absl::string_view name = dictionary_.string(note.name);
    if (IsTimed(note) && note.type == Note::kTensor && !name.empty())
      return Instant(note, Head("i", "tensor", name), "");
    Hide(note);
    if (!IsTimed(note) || note.type != Note::kCounter) return;
    const bool has_room =
        process_.counters.size() < kMaxCounters || process_.counters.contains(name);
    auto& [counter, total] = *process_.counters.try_emplace(has_room ? name : "(more)").first;
    total = WrappingAdd(total, note.value);
    Counter(counter, note.start_ns, "total", total);
  }

  void On(const MemoryEvent& event) override {
    Hide(event);
    const bool is_allocation = event.operation == MemoryEvent::kAllocation;
    if (!IsTimed(event) || !event.allocates_or_releases() ||
        event.kind == v1::Shape::MEMORY_PAGEABLE)
      return;
    const bool is_pinned = event.kind == v1::Shape::MEMORY_PINNED;
    const int64_t device = is_pinned ? -1 : event.device;
    int64_t& bytes = process_.allocated_bytes[device];
    if (const auto earlier = process_.allocations.extract({device, event.address}))
      bytes = WrappingSub(bytes, earlier.mapped());
    if (is_allocation)
      bytes = WrappingAdd(bytes, process_.allocations[{device, event.address}] = event.bytes);
    if (event.is_of_a_tensor()) bytes = event.pool_used_bytes;
    Counter(is_pinned ? "Pinned memory" : absl::StrCat("GPU ", device, " memory"), event.start_ns,
            "bytes", bytes);
  }

 private:
  absl::string_view NameOf(int64_t scope) const {
    return dictionary_.string(dictionary_.scope(scope).name);
  }

  int64_t Time(int64_t time_ns) const { return WrappingAdd(time_ns, process_.shift_ns); }

  // Every process counts its own from 1.
  int64_t FileWide(int64_t correlation) const {
    return WrappingAdd(correlation, static_cast<int64_t>(process_.number << 32));
  }

  std::string Correlation(int64_t correlation) const {
    return correlation != 0 ? Argument("correlation", FileWide(correlation)) : "";
  }

  // As in Kineto's "file.py(12): function;...", innermost first. It is given where it first occurs.
  std::string StackArgument(int64_t stack) {
    if (stack == 0 || !shown_stacks_.insert(stack).second) return "";
    std::string text;
    for (const v1::Frame* frame : process_.details.all().Stack(stack)) {
      if (!frame->file().empty()) absl::StrAppend(&text, frame->file(), "(", frame->line(), "): ");
      absl::StrAppend(&text, FrameName(*frame), ";");
    }
    return text.empty() ? "" : Argument("Call stack", Quoted(text));
  }

  ChromeRow& Thread(int64_t thread) {
    const auto [row, added] = process_.threads.try_emplace(thread);
    if (added) {
      const int64_t tid = thread >= 0 && thread <= INT32_MAX ? thread : file_.SpareId();
      row->second = file_.AddRow({process_.pid, tid}, absl::StrCat("thread ", thread));
    }
    return row->second;
  }

  ChromeRow& Stream(const v1::Shape& shape) {
    const auto [row, added] = process_.streams.try_emplace({shape.device(), shape.stream()});
    if (!added) return row->second;
    const auto [pid, is_new] = process_.device_pids.try_emplace(shape.device());
    if (is_new) {
      const std::string label = absl::StrCat("GPU ", shape.device());
      pid->second = file_.AddProcess(shape.device(), label + " of " + process_.name, label);
    }
    return row->second =
               file_.AddRow({pid->second, shape.stream()}, absl::StrCat("stream ", shape.stream()));
  }

  template <typename Row>
  std::string Record(const Row& row, bool with_times) {
    if (++events_ % kEventsPerDefinitions == 0 || process_.details.writer().IsFull()) Define();
    return RecordArgument(records_.RecordOf(row, with_times));
  }

  void Define() {
    file_.AddMetadata("brick", {process_.pid}, RecordArgument(records_.TakeDefinitions()));
  }

  // For what a timeline has no place for.
  template <typename Row>
  void Hide(const Row& row) {
    file_.AddMetadata("brick", {process_.pid}, Record(row, /*with_times=*/true));
  }

  template <typename Row>
  Track Slice(const Row& row, ChromeRow& on, const Look& look, absl::string_view arguments) {
    const Track track = file_.Place(on, row.start_ns, row.end_ns);
    file_.Add(absl::StrCat(look.head, R"(,"dur":)", Microseconds(DurationNs(row))), track,
              Time(row.start_ns),
              absl::StrCat(look.arguments, arguments, Record(row, /*with_times=*/false)));
    return track;
  }

  template <typename Row>
  void Instant(const Row& row, absl::string_view head, absl::string_view arguments) {
    file_.Add(head, Thread(row.thread).track(), Time(row.start_ns),
              absl::StrCat(arguments, Record(row, row.end_ns != row.start_ns)));
  }

  template <typename Row>
  void Flow(absl::string_view phase, const Row& row, Track track) {
    if (row.correlation == 0) return;
    file_.Add(
        absl::StrCat(phase, R"(,"cat":"ac2g","name":"ac2g","id":)", FileWide(row.correlation)),
        track, Time(row.start_ns), "");
  }

  void Counter(absl::string_view name, int64_t time_ns, absl::string_view unit, int64_t value) {
    file_.Add(Head("C", "counter", name), {process_.pid}, Time(time_ns),
              absl::StrCat("\"", unit, "\":", value));
  }

  ChromeFile& file_;
  Process& process_;
  const Dictionary& dictionary_;
  RecordMaker records_;
  size_t events_ = 0;
  absl::flat_hash_map<int64_t, Look> ranges_;  // By name.
  absl::flat_hash_map<int64_t, Look> calls_;
  absl::flat_hash_map<int64_t, Look> shapes_;
  absl::flat_hash_set<int64_t> shown_stacks_;
};

}  // namespace

void WriteChrome(const RunReader& run, Output& output) {
  const RunIndex& index = run.index();
  ChromeFile file(index, output);
  std::deque<Process> processes;
  for (IndexedStream stream : index.streams) {
    Process& process = processes.emplace_back(run, processes.size());
    process.name = ProcessName(stream.process);
    // The low pids are the devices'.
    const int64_t pid = stream.process.pid();
    process.pid =
        file.AddProcess(pid >= 64 && pid <= INT32_MAX ? pid : file.SpareId(), process.name, "CPU");
    process.shift_ns = WrappingSub(stream.process.time_base_ns(), file.base_ns());
    process.is_trimmed = index.is_trimmed;
    if (index.damaged_bytes > 0 || index.cut_off_bytes > 0 || index.lacks_end ||
        std::ranges::any_of(index.left_out, &LeftOutInput::is_unreadable)) {
      AddProblem(
          {v1::Process::LOSS_EVENTS, "it was exported from a file that was damaged or cut off"},
          stream.process);
      stream.progress.set_state(v1::Progress::STATE_RUNNING);
    }
    if (index.is_trimmed) {
      AddProblem({v1::Process::LOSS_ALLOCATIONS,
                  "the flight recorder had deleted its start before the export"},
                 stream.process);
    }
    process.details.UseStacksOf(stream.process);
    file.AddMetadata("brick", {process.pid},
                     RecordArgument(ProcessRecord(process.number, process.shift_ns, stream)));
  }
  const size_t undecodable = run.ReadEvents([&](size_t process, const Dictionary& dictionary) {
    return std::make_unique<ChromeSink>(file, processes[process], dictionary);
  });
  for (const Process& process : processes) {
    // Only the sum of the undecodable ones is known.
    const uint64_t missing =
        index.streams[process.number].missing_batches + (process.number == 0 ? undecodable : 0);
    file.AddMetadata("brick", {process.pid}, RecordArgument(EndRecord(process.number, missing)));
  }
  file.Finish();
}

}  // namespace brick

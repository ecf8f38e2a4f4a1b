#include "collector/trace/import/kineto.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "collector/trace/import/decimal.h"
#include "collector/trace/import/event_pairs.h"
#include "collector/trace/import/exact_records.h"
#include "collector/trace/import/kineto_json.h"
#include "collector/trace/import/kineto_words.h"
#include "collector/trace/import/unordered_trace.h"

namespace brick {
namespace {

using Event = KinetoEvent;

enum class Role {
  kKernel,
  kCopy,
  kMemset,
  kRuntime,
  kDriver,
  kRange,
  kPython,
  kSync,
  kOverhead,
  kCounters
};

// Work is chosen by category alone: annotations and syncs also sit on GPU streams. The capitalised
// names are those of 2021. Other categories are skipped.
constexpr auto kRoles = std::to_array<std::pair<absl::string_view, Role>>({
    {"cpu_op", Role::kRange},
    {"python_function", Role::kPython},
    {"cuda_runtime", Role::kRuntime},
    {"kernel", Role::kKernel},
    {"cuda_driver", Role::kDriver},
    {"gpu_memcpy", Role::kCopy},
    {"gpu_memset", Role::kMemset},
    {"user_annotation", Role::kRange},
    {"cuda_sync", Role::kSync},
    {"overhead", Role::kOverhead},
    {"cuda_profiler_range", Role::kCounters},
    {"Operator", Role::kRange},
    {"Runtime", Role::kRuntime},
    {"Memcpy", Role::kCopy},
    {"Memset", Role::kMemset},
});

template <size_t kSize>
int PositionIn(const std::array<absl::string_view, kSize>& names, absl::string_view name) {
  const auto found = std::ranges::find_if(
      names, [&](absl::string_view known) { return absl::EqualsIgnoreCase(known, name); });
  return found == names.end() ? 0 : static_cast<int>(found - names.begin());
}

std::optional<Role> RoleOf(absl::string_view category) {
  for (const auto& [name, role] : kRoles) {
    if (absl::EqualsIgnoreCase(name, category)) return role;
  }
  return std::nullopt;
}

// What it costs to skip an event.
v1::Process::Loss LossOf(absl::string_view category) {
  const std::optional<Role> role = RoleOf(category);
  if (role == Role::kRange) return v1::Process::LOSS_RANGES;
  const bool is_detail =
      role ? role == Role::kPython || role == Role::kOverhead : !category.empty();
  return is_detail ? v1::Process::LOSS_DETAILS : v1::Process::LOSS_EVENTS;
}

int64_t Number(const Event& event, int field, int64_t missing = 0) {
  return ParseDecimal(event[field]).value_or(missing);
}

uint32_t Unsigned(const Event& event, int field, int64_t missing = 0) {
  return static_cast<uint32_t>(Number(event, field, missing));
}

// The name, with the operands in fields as PyTorch's emit_nvtx writes them.
std::string NameWithFields(const Event& event) {
  constexpr size_t kLongestFields = 2048;
  const absl::string_view name = event[Event::kName];
  if (!event[Event::kCollective].empty() && !event[Event::kElementsIn].empty()) {
    const absl::string_view group = event[Event::kGroupName];
    return absl::StrCat(
        name, AttributeText(Attribute::kCollective, event[Event::kCollective]),
        AttributeText(Attribute::kElements, std::max(Number(event, Event::kElementsIn),
                                                     Number(event, Event::kElementsOut))),
        AttributeText(Attribute::kTypes, absl::StrCat("[", event[Event::kElementType], "]")),
        AttributeText(Attribute::kRanks, Number(event, Event::kGroupSize)),
        group.empty() ? "" : AttributeText(Attribute::kGroup, group));
  }
  const absl::string_view sizes = event[Event::kInputSizes];
  if (sizes.find_first_of("0123456789") == absl::string_view::npos) return std::string(name);
  std::string fields = AttributeText(Attribute::kSizes, sizes);
  if (!event[Event::kInputTypes].empty())
    fields += AttributeText(Attribute::kTypes, event[Event::kInputTypes]);
  // Only a stride of 0 changes how much is read.
  if (const absl::string_view strides = event[Event::kInputStrides];
      absl::StrContains(strides, "[0") || absl::StrContains(strides, " 0"))
    fields += AttributeText(Attribute::kStrides, strides);
  if (!event[Event::kInputValues].empty())
    fields += AttributeText(Attribute::kValues, event[Event::kInputValues]);
  if (fields.size() > kLongestFields) fields = AttributeText(Attribute::kSizes, "[]");
  return absl::StrCat(name, fields);
}

class Converter {
 public:
  void Add(const Event& event) {
    const absl::string_view phase = event[Event::kPhase];
    const auto time_of = [](const Event& of) { return ParseDecimal(of[Event::kTimestamp], 3); };
    if (phase == "X") {
      AddInterval(event, time_of(event), ParseDecimal(event[Event::kDuration], 3));
    } else if (phase == "M") {
      AddMetadata(event);
    } else if (phase == "i" && event[Event::kName] == "[memory]") {
      if (const std::optional<int64_t> time_ns = time_of(event)) AddTensor(event, *time_ns);
    } else if (phase == "B") {
      pairs_.Begin(event);
    } else if (phase == "E") {
      const std::optional<EventPairs::Begun> begun = pairs_.End(event);
      const std::optional<int64_t> start_ns = begun ? time_of(begun->event()) : std::nullopt;
      const std::optional<int64_t> end_ns = time_of(event);
      AddInterval(
          begun ? begun->event() : event, start_ns,
          start_ns && end_ns ? std::optional(WrappingSub(*end_ns, *start_ns)) : std::nullopt);
    }
  }

  void EndOpenPairs() {
    for (const auto& [row, open] : pairs_.open()) {
      for (const EventPairs::Begun& begun : open)
        AddInterval(begun.event(), std::nullopt, std::nullopt);
    }
  }

  bool recognised() const { return recognised_; }

  void WriteTo(BatchBuilder& builder) {
    v1::Process& process = builder.mutable_process();
    process.set_pid(pid_);
    process.set_command(process_names_[pid_]);
    if (counter_ranges_ > 0) {
      AddProblem({v1::Process::LOSS_EVENTS,
                  absl::StrCat("its ", counter_ranges_,
                               " counter ranges are from CUPTI's range profiler, and have no real "
                               "times. For a kernel timeline, record again without that profiler")},
                 process);
    }
    if (untimed_host_events_ > 0) {
      AddProblem(
          {v1::Process::LOSS_RANGES, absl::StrCat(untimed_host_events_,
                                                  " of its host events have no valid time, so some "
                                                  "work may be under the wrong brick")},
          process);
    }
    trace_.WriteTo(builder);
  }

 private:
  void AddInterval(const Event& event, std::optional<int64_t> start_ns,
                   std::optional<int64_t> duration_ns) {
    const std::optional<Role> role = RoleOf(event[Event::kCategory]);
    if (!role) return;
    recognised_ = true;
    // Without both it is untimed, and still counted as such.
    const bool timed = start_ns && duration_ns;
    if (!timed && (role == Role::kRange || role == Role::kRuntime || role == Role::kDriver))
      ++untimed_host_events_;
    Add(event, *role, timed ? *start_ns : 0, timed ? WrappingAdd(*start_ns, *duration_ns) : 0);
  }

  void Add(const Event& event, Role role, int64_t start_ns, int64_t end_ns) {
    const absl::string_view name = event[Event::kName];
    const int64_t correlation = Number(event, Event::kCorrelation);
    switch (role) {
      case Role::kKernel:
      case Role::kCopy:
      case Role::kMemset:
        return trace_.Add(Work{.start_ns = start_ns,
                               .end_ns = end_ns,
                               .shape = trace_.ShapeId(ShapeOf(event, role)),
                               .correlation = correlation,
                               .bytes = role == Role::kKernel ? 0 : Number(event, Event::kBytes),
                               .graph_node = Number(event, Event::kGraphNode)});
      case Role::kRuntime:
      case Role::kDriver:
        return trace_.Add(Call{.start_ns = start_ns,
                               .end_ns = std::max(start_ns, end_ns),
                               .thread = HostThread(event),
                               .name = trace_.StringId(name),
                               .correlation = correlation,
                               .nested = role == Role::kDriver});
      case Role::kPython:
        if (!absl::StartsWith(name, "nn.Module: ")) {
          return trace_.Add(PythonCall{start_ns, end_ns, HostThread(event), trace_.StringId(name)});
        }
        [[fallthrough]];
      case Role::kRange:
        if (const absl::string_view stack = event[Event::kCallStack]; !stack.empty()) {
          trace_.Add(PythonCall{start_ns, end_ns, HostThread(event), trace_.StringId(stack), true});
        }
        return trace_.Add(Range{.start_ns = start_ns,
                                .end_ns = std::max(start_ns, end_ns),
                                .thread = HostThread(event),
                                .scope = trace_.StringId(NameWithFields(event)),
                                .sequence = WrappingAdd(Number(event, Event::kSequence, -1), 1)});
      case Role::kSync:
        return AddSync(event, start_ns, end_ns);
      case Role::kOverhead:
        return trace_.Add(Call{.start_ns = start_ns,
                               .end_ns = std::max(start_ns, end_ns),
                               .thread = UnorderedTrace::kThreadOfEnclosingCall,
                               .name = trace_.StringId(name),
                               .nested = true});
      case Role::kCounters:
        ++counter_ranges_;
    }
  }

  // Traces of 2021 have neither addresses nor totals, without which no peak is known.
  void AddTensor(const Event& event, int64_t time_ns) {
    constexpr int64_t kCuda = 1;
    const int64_t bytes = Number(event, Event::kTensorBytes);
    if (Number(event, Event::kDeviceType) != kCuda || bytes == 0 ||
        event[Event::kAddress].empty() || event[Event::kTotalAllocated].empty())
      return;
    trace_.Add(
        MemoryEvent{.start_ns = time_ns,
                    .end_ns = time_ns,
                    .operation = bytes > 0 ? MemoryEvent::kAllocation : MemoryEvent::kRelease,
                    .device = Number(event, Event::kDeviceId),
                    .kind = v1::Shape::MEMORY_DEVICE,
                    .address = Number(event, Event::kAddress),
                    .bytes = bytes > 0 ? bytes : WrappingSub(0, bytes),
                    .pool = MemoryEvent::kTensorPool,
                    .pool_reserved_bytes = Number(event, Event::kTotalReserved),
                    .pool_used_bytes = Number(event, Event::kTotalAllocated),
                    .thread = HostThread(event)});
  }

  void AddSync(const Event& event, int64_t start_ns, int64_t end_ns) {
    const Sync sync{.start_ns = start_ns,
                    .end_ns = end_ns,
                    .type = PositionIn(kKinetoSyncTypes, event[Event::kName]),
                    .correlation = Number(event, Event::kCorrelation),
                    .context = Number(event, Event::kContext),
                    .stream = static_cast<int32_t>(Number(event, Event::kStream, -1)),
                    .event = static_cast<int32_t>(Number(event, Event::kWaitEvent, -1))};
    // A wait says where its event was recorded. That gets the wait's times, which keeps it just
    // before.
    if (const int64_t record = Number(event, Event::kWaitRecord); record > 0) {
      trace_.Add(Sync{start_ns, end_ns, Sync::kEventRecorded, record, sync.context,
                      Number(event, Event::kWaitStream, -1), sync.event});
    }
    trace_.Add(sync);
  }

  v1::Shape ShapeOf(const Event& event, Role role) {
    v1::Shape shape;
    // GPU rows also have the device as their pid, and the stream as their tid.
    const auto stream = ParseDecimal(absl::StripPrefix(event[Event::kTid], "stream "));
    shape.set_device(Unsigned(event, Event::kDevice, Number(event, Event::kPid)));
    shape.set_stream(Unsigned(event, Event::kStream, stream.value_or(0)));
    shape.set_context(Unsigned(event, Event::kContext));
    if (role == Role::kKernel) {
      shape.set_name(static_cast<uint32_t>(trace_.StringId(event[Event::kName])));
      for (int axis = 0; axis < 3 && !event[Event::kGridX].empty(); ++axis) {
        shape.add_grid(Unsigned(event, Event::kGridX + axis, 1));
        shape.add_block(Unsigned(event, Event::kBlockX + axis, 1));
      }
      shape.set_shared_bytes(Unsigned(event, Event::kSharedMemory));
      shape.set_registers(Unsigned(event, Event::kRegisters));
      return shape;
    }
    // "Memcpy HtoD (Pageable -> Device)" or "Memset (Device)".
    static const auto& pattern =
        *new RE2(R"(Mem(?:cpy|set) ?(\w*) ?(?:\((?:([\w ]+) -> )?([\w ]+)\))?)");
    std::string direction;
    std::string source;
    std::string destination;
    RE2::PartialMatch(std::string(event[Event::kName]), pattern, &direction, &source, &destination);
    // PyTorch's cupti_monitor has them as arguments.
    for (const auto& [word, field] : {std::pair{&direction, Event::kCopyKind},
                                      {&source, Event::kSourceKind},
                                      {&destination, Event::kDestinationKind}}) {
      if (word->empty()) *word = absl::StrReplaceAll(event[field], {{"_", " "}});
    }
    shape.set_type(role == Role::kCopy ? v1::Shape::TYPE_COPY : v1::Shape::TYPE_MEMSET);
    shape.set_direction(
        static_cast<v1::Shape::Direction>(PositionIn(kKinetoDirections, direction)));
    shape.set_source(static_cast<v1::Shape::Memory>(PositionIn(kKinetoMemories, source)));
    shape.set_destination(static_cast<v1::Shape::Memory>(PositionIn(kKinetoMemories, destination)));
    return shape;
  }

  // A tid is a number, a number in a string, or a name. Names get ids above any real thread's.
  int64_t ThreadId(const Event& event) {
    const absl::string_view tid = event[Event::kTid];
    if (const std::optional<int64_t> number = ParseDecimal(tid)) return *number;
    return (int64_t{1} << 32) + trace_.StringId(tid);
  }

  int64_t HostThread(const Event& event) {
    if (pid_ == 0) pid_ = Number(event, Event::kPid);
    return ThreadId(event);
  }

  void AddMetadata(const Event& event) {
    if (event[Event::kName] == "thread_name") {
      trace_.NameThread(ThreadId(event), std::string(event[Event::kArgumentName]));
    } else if (event[Event::kName] == "process_name") {
      process_names_[Number(event, Event::kPid)] = std::string(event[Event::kArgumentName]);
    }
  }

  UnorderedTrace trace_;
  EventPairs pairs_;
  absl::flat_hash_map<int64_t, std::string> process_names_;
  int64_t pid_ = 0;
  int64_t counter_ranges_ = 0;
  int64_t untimed_host_events_ = 0;
  bool recognised_ = false;
};

std::vector<Problem> ProblemsOf(const KinetoDocument& document) {
  std::vector<Problem> problems;
  if (!document.error.empty())
    problems.push_back({v1::Process::LOSS_EVENTS, "only its start was read: " + document.error});
  for (const auto& [skipped, reason] :
       {std::pair{&document.invalid_events, "their JSON is invalid"},
        {&document.long_names, "their names are over 1 MiB"}}) {
    std::map<v1::Process::Loss, int64_t> counts;
    for (const auto& [category, count] : *skipped) counts[LossOf(category)] += count;
    for (const auto& [loss, count] : counts) {
      problems.push_back(
          {loss, absl::StrCat(count, " of its events were skipped, as ", reason,
                              loss == v1::Process::LOSS_DETAILS  ? ". No figure depends on them"
                              : loss == v1::Process::LOSS_RANGES ? ". They were ranges"
                                                                 : "")});
    }
  }
  return problems;
}

}  // namespace

absl::Status ImportKineto(Input& input, const BatchBuilder::Sink& sink) {
  Converter converter;
  ExactReader exact(sink);
  KinetoDocument document = ReadKinetoJson(input, [&](const Event& event) {
    const absl::string_view record = event[Event::kExactRecord];
    // Only brick's own export has records, and it opens with its processes.
    if (record.empty() || (exact.empty() && !absl::StartsWith(record, "process ")))
      return converter.Add(event);
    exact.Add(record, ParseDecimal(event[Event::kTimestamp], 3),
              ParseDecimal(event[Event::kDuration], 3));
  });
  converter.EndOpenPairs();
  const std::vector<Problem> problems = ProblemsOf(document);
  exact.Finish(problems);
  if (!converter.recognised()) {
    if (!exact.empty()) return absl::OkStatus();
    if (!document.error.empty() && !document.is_several_values)
      return absl::InvalidArgumentError(document.error);
    if (!document.invalid_events.empty()) return absl::InvalidArgumentError("its JSON is invalid");
    if (!document.has_schema_version || !document.has_trace_events) {
      return absl::NotFoundError("it is JSON, but not a PyTorch profiler trace");
    }
  }
  BatchBuilder builder(sink);
  builder.mutable_process() = std::move(document.process);
  builder.mutable_process().set_source(v1::Process::SOURCE_KINETO);
  for (const Problem& problem : problems) AddProblem(problem, builder.mutable_process());
  const bool whole = std::ranges::count(problems, v1::Process::LOSS_EVENTS, &Problem::loss) == 0;
  converter.WriteTo(builder);
  builder.progress().set_state(whole ? v1::Progress::STATE_EXITED : v1::Progress::STATE_VANISHED);
  builder.Cut();
  return absl::OkStatus();
}

}  // namespace brick

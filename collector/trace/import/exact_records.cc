#include "collector/trace/import/exact_records.h"

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <array>
#include <tuple>
#include <type_traits>
#include <utility>

#include "collector/trace/model/event_codec.h"

namespace brick {
namespace {

constexpr size_t kEventsPerBatch = 16384;

// A table's word, and its columns besides the times. New columns go at the end.
template <typename Row, typename... Field>
constexpr auto Table(absl::string_view word, Field Row::*... columns) {
  return std::pair(word, std::tuple(columns...));
}

constexpr auto TableOf(const Range& /*row*/) {
  return Table("range", &Range::thread, &Range::scope, &Range::sequence, &Range::in_graph,
               &Range::unclosed, &Range::untraced);
}
constexpr auto TableOf(const Mark& /*row*/) { return Table("mark", &Mark::thread, &Mark::scope); }
constexpr auto TableOf(const Call& /*row*/) {
  return Table("call", &Call::thread, &Call::scope, &Call::name, &Call::correlation,
               &Call::invocation, &Call::stack, &Call::nested, &Call::result, &Call::captured,
               &Call::added);
}
constexpr auto TableOf(const Work& /*row*/) {
  return Table("work", &Work::shape, &Work::correlation, &Work::bytes, &Work::driver_correlation,
               &Work::graph_node, &Work::node_scope, &Work::node_opens, &Work::node_invocation,
               &Work::node_stack);
}
constexpr auto TableOf(const Sync& /*row*/) {
  return Table("sync", &Sync::type, &Sync::correlation, &Sync::context, &Sync::stream,
               &Sync::event);
}
constexpr auto TableOf(const MemoryEvent& /*row*/) {
  using Event = MemoryEvent;
  return Table("memory", &Event::operation, &Event::correlation, &Event::device, &Event::kind,
               &Event::address, &Event::bytes, &Event::pool, &Event::pool_reserved_bytes,
               &Event::pool_used_bytes, &Event::thread, &Event::scope);
}
constexpr auto TableOf(const Note& /*row*/) {
  return Table("note", &Note::thread, &Note::scope, &Note::type, &Note::attached, &Note::name,
               &Note::position, &Note::value, &Note::stack, &Note::state);
}

bool ParseBatch(absl::string_view word, v1::Batch& batch) {
  std::string bytes;
  return absl::Base64Unescape(word, &bytes) && batch.ParseFromString(bytes);
}

template <typename Row>
bool ParseColumns(const std::vector<absl::string_view>& words, size_t next, Row& row) {
  if constexpr (std::is_same_v<Row, Note>) {
    if (next == words.size() ||
        !absl::Base64Unescape(absl::StripPrefix(words[next++], "="), &row.content))
      return false;
  }
  const auto parse = [&]<typename Field>(Field& field) {
    int64_t value = 0;
    if (next < words.size() && !absl::SimpleAtoi(words[next++], &value)) return false;
    field = static_cast<Field>(value);
    return int64_t{field} == value;
  };
  return std::apply([&](auto... columns) { return (parse(row.*columns) && ...); },
                    TableOf(row).second);
}

}  // namespace

std::string ProcessRecord(size_t process, int64_t shift_ns, const IndexedStream& stream) {
  v1::Batch batch;
  *batch.mutable_process() = stream.process;
  *batch.mutable_progress() = stream.progress;
  // The index has added the offset, and will again.
  batch.mutable_process()->set_time_base_ns(
      WrappingSub(stream.process.time_base_ns(), stream.progress.clock_offset_ns()));
  return absl::StrCat("process ", process, " ", shift_ns, " ",
                      absl::Base64Escape(batch.SerializeAsString()));
}

std::string BatchRecord(size_t process, const v1::Batch& batch) {
  return absl::StrCat("batch ", process, " ", absl::Base64Escape(batch.SerializeAsString()));
}

std::string EndRecord(size_t process, uint64_t missing_batches) {
  return absl::StrCat("end ", process, " ", missing_batches);
}

template <typename Row>
std::string RowRecord(size_t process, uint32_t dictionary, const Row& row, bool with_times) {
  const auto [word, columns] = TableOf(row);
  std::string record = absl::StrCat(word, " ", process, " ", dictionary, " ",
                                    with_times ? absl::StrCat(row.start_ns, ":", row.end_ns) : "-");
  if constexpr (std::is_same_v<Row, Note>)
    absl::StrAppend(&record, " =", absl::Base64Escape(row.content));
  const auto values =
      std::apply([&](auto... own) { return std::array{int64_t{row.*own}...}; }, columns);
  size_t count = values.size();
  while (count > 0 && values[count - 1] == 0) --count;
  for (size_t i = 0; i < count; ++i) absl::StrAppend(&record, " ", values[i]);
  return record;
}

template std::string RowRecord(size_t, uint32_t, const Range&, bool);
template std::string RowRecord(size_t, uint32_t, const Mark&, bool);
template std::string RowRecord(size_t, uint32_t, const Call&, bool);
template std::string RowRecord(size_t, uint32_t, const Work&, bool);
template std::string RowRecord(size_t, uint32_t, const Sync&, bool);
template std::string RowRecord(size_t, uint32_t, const MemoryEvent&, bool);
template std::string RowRecord(size_t, uint32_t, const Note&, bool);

void ExactReader::Add(absl::string_view record, std::optional<int64_t> start_ns,
                      std::optional<int64_t> duration_ns) {
  const Words words = absl::StrSplit(record, ' ');
  const auto add = [&] {
    size_t number = 0;
    if (words.size() < 3 || !absl::SimpleAtoi(words[1], &number)) return false;
    if (words[0] == "process") return AddProcess(number, words);
    const auto process = processes_.find(number);
    if (process == processes_.end()) return false;
    if (words[0] == "end") return absl::SimpleAtoi(words[2], &process->second.missing_batches);
    if (words[0] != "batch") return AddRow(process->second, words, start_ns, duration_ns);
    v1::Batch batch;
    if (!ParseBatch(words[2], batch)) return false;
    Send(process->second, std::move(batch));
    return true;
  };
  if (!add()) ++invalid_;
}

bool ExactReader::AddProcess(size_t number, const Words& words) {
  Process process;
  if (words.size() < 4 || processes_.contains(number) ||
      !absl::SimpleAtoi(words[2], &process.shift_ns) || !ParseBatch(words[3], process.header))
    return false;
  Process& added = processes_[number] = std::move(process);
  Send(added, added.header);
  return true;
}

bool ExactReader::AddRow(Process& process, const Words& words, std::optional<int64_t> start_ns,
                         std::optional<int64_t> duration_ns) {
  uint32_t dictionary = 0;
  if (words.size() < 4 || !absl::SimpleAtoi(words[2], &dictionary)) return false;
  int64_t start = WrappingSub(start_ns.value_or(0), process.shift_ns);
  int64_t end = WrappingAdd(start, duration_ns.value_or(0));
  if (words[3] != "-") {
    const std::pair<absl::string_view, absl::string_view> times = absl::StrSplit(words[3], ':');
    if (!absl::SimpleAtoi(times.first, &start) || !absl::SimpleAtoi(times.second, &end))
      return false;
  } else if (!start_ns) {
    return false;
  }
  bool added = false;
  EventTables& tables = process.pending[dictionary];
  tables.ForEachTable([&]<typename Row>(std::vector<Row>& rows) {
    Row row;
    if (TableOf(row).first != words[0] || !ParseColumns(words, 4, row)) return;
    row.start_ns = start;
    row.end_ns = end;
    rows.push_back(std::move(row));
    added = true;
  });
  if (tables.size() >= kEventsPerBatch) {
    v1::Batch batch;
    batch.set_dictionary(dictionary);
    Send(process, std::move(batch));
  }
  return added;
}

void ExactReader::Send(Process& process, v1::Batch batch) {
  batch.set_stream(process.stream);
  batch.set_sequence(++process.sequence);
  *batch.mutable_progress() = process.header.progress();
  EventTables events;
  if (auto pending = process.pending.extract(batch.dictionary())) {
    events = std::move(pending.mapped());
    batch.set_events(EncodeEvents(events));
  }
  const auto [first_ns, last_ns] = TimeSpanOf(events, batch.progress().realtime_ns());
  batch.set_first_ns(first_ns);
  batch.set_last_ns(last_ns);
  sink_(std::move(batch));
}

void ExactReader::Finish(std::vector<Problem> problems) {
  if (invalid_ > 0) {
    problems.push_back(
        {v1::Process::LOSS_EVENTS,
         absl::StrCat(invalid_, " of its events were skipped, as their `brick` value is invalid")});
  }
  for (auto& [number, process] : processes_) {
    while (!process.pending.empty()) {
      v1::Batch batch;
      batch.set_dictionary(process.pending.begin()->first);
      Send(process, std::move(batch));
    }
    // Any of the skipped events may have held a record.
    for (const Problem& problem : problems) {
      AddProblem({v1::Process::LOSS_EVENTS, problem.text}, *process.header.mutable_process());
      process.header.mutable_progress()->set_state(v1::Progress::STATE_RUNNING);
    }
    // A gap in the numbers is how a run says that batches are missing.
    process.sequence += process.missing_batches;
    Send(process, process.header);
  }
}

}  // namespace brick

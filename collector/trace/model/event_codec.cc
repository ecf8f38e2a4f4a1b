// Protobuf's own parser would fill each column and then need a second pass to make rows of it,
// which takes three times as long. So this reads and writes the Events message's packed columns
// itself.
#include "collector/trace/model/event_codec.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>

#include <array>
#include <cstring>
#include <map>
#include <span>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "collector/base/id_map.h"
#include "collector/trace/model/columns.h"
#include "collector/trace/model/compression.h"
#include "events.pb.h"

namespace brick {
namespace {

using google::protobuf::io::CodedOutputStream;
using Wire = google::protobuf::internal::WireFormatLite;

// A byte of a column may take a hundred in memory. BatchBuilder stays far below both limits.
constexpr size_t kMaxColumnBytes = 16 << 20;
constexpr size_t kMaxTableRows = 1 << 19;
constexpr size_t kMaxVarintBytes = 10;
constexpr size_t kBlockRows = 128;  // They stay in the first cache while their columns are filled.
// The same in every table.
constexpr int kTimesNumber = v1::Ranges::kTimesFieldNumber;

template <auto kField, Coding kCoding = Coding::kPlain>
struct CodedColumn {
  int number;
};

// Each table's columns are listed once, for both directions, in the order of their numbers.
constexpr auto ColumnsOf(std::type_identity<Range> /*row*/) {
  using Table = v1::Ranges;
  return std::tuple{
      CodedColumn<&Range::thread, Coding::kDelta>{Table::kThreadFieldNumber},
      CodedColumn<&Range::scope, Coding::kDelta>{Table::kScopeFieldNumber},
      CodedColumn<&Range::unclosed>{Table::kUnclosedFieldNumber},
      CodedColumn<&Range::sequence, Coding::kDelta>{Table::kSequenceFieldNumber},
      CodedColumn<&Range::in_graph>{Table::kInGraphFieldNumber},
      CodedColumn<&Range::untraced>{Table::kUntracedFieldNumber},
  };
}

constexpr auto ColumnsOf(std::type_identity<Mark> /*row*/) {
  using Table = v1::Marks;
  return std::tuple{
      CodedColumn<&Mark::thread, Coding::kDelta>{Table::kThreadFieldNumber},
      CodedColumn<&Mark::scope, Coding::kDelta>{Table::kScopeFieldNumber},
  };
}

constexpr auto ColumnsOf(std::type_identity<Call> /*row*/) {
  using Table = v1::Calls;
  return std::tuple{
      CodedColumn<&Call::thread, Coding::kDelta>{Table::kThreadFieldNumber},
      CodedColumn<&Call::scope, Coding::kDelta>{Table::kScopeFieldNumber},
      CodedColumn<&Call::name>{Table::kNameFieldNumber},
      CodedColumn<&Call::correlation, Coding::kDelta>{Table::kCorrelationFieldNumber},
      CodedColumn<&Call::result>{Table::kResultFieldNumber},
      CodedColumn<&Call::nested>{Table::kNestedFieldNumber},
      CodedColumn<&Call::captured>{Table::kCapturedFieldNumber},
      CodedColumn<&Call::invocation>{Table::kInvocationFieldNumber},
      CodedColumn<&Call::stack>{Table::kStackFieldNumber},
      CodedColumn<&Call::added>{Table::kAddedFieldNumber},
  };
}

constexpr auto ColumnsOf(std::type_identity<Work> /*row*/) {
  using Table = v1::Works;
  return std::tuple{
      CodedColumn<&Work::shape>{Table::kShapeFieldNumber},
      CodedColumn<&Work::correlation, Coding::kDelta>{Table::kCorrelationFieldNumber},
      CodedColumn<&Work::driver_correlation>{Table::kDriverCorrelationFieldNumber},
      CodedColumn<&Work::bytes>{Table::kBytesFieldNumber},
      CodedColumn<&Work::graph_node, Coding::kDelta>{Table::kGraphNodeFieldNumber},
      CodedColumn<&Work::node_scope, Coding::kDelta>{Table::kNodeScopeFieldNumber},
      CodedColumn<&Work::node_opens>{Table::kNodeOpensFieldNumber},
      CodedColumn<&Work::node_invocation>{Table::kNodeInvocationFieldNumber},
      CodedColumn<&Work::node_stack>{Table::kNodeStackFieldNumber},
  };
}

constexpr auto ColumnsOf(std::type_identity<Sync> /*row*/) {
  using Table = v1::Syncs;
  return std::tuple{
      CodedColumn<&Sync::type>{Table::kTypeFieldNumber},
      CodedColumn<&Sync::correlation, Coding::kDelta>{Table::kCorrelationFieldNumber},
      CodedColumn<&Sync::context>{Table::kContextFieldNumber},
      CodedColumn<&Sync::stream>{Table::kStreamFieldNumber},
      CodedColumn<&Sync::event>{Table::kEventFieldNumber},
  };
}

constexpr auto ColumnsOf(std::type_identity<MemoryEvent> /*row*/) {
  using Table = v1::MemoryEvents;
  return std::tuple{
      CodedColumn<&MemoryEvent::operation>{Table::kOperationFieldNumber},
      CodedColumn<&MemoryEvent::correlation, Coding::kDelta>{Table::kCorrelationFieldNumber},
      CodedColumn<&MemoryEvent::device>{Table::kDeviceFieldNumber},
      CodedColumn<&MemoryEvent::kind>{Table::kKindFieldNumber},
      CodedColumn<&MemoryEvent::address, Coding::kDelta>{Table::kAddressFieldNumber},
      CodedColumn<&MemoryEvent::bytes>{Table::kBytesFieldNumber},
      CodedColumn<&MemoryEvent::pool, Coding::kDelta>{Table::kPoolFieldNumber},
      CodedColumn<&MemoryEvent::pool_reserved_bytes>{Table::kPoolReservedBytesFieldNumber},
      CodedColumn<&MemoryEvent::pool_used_bytes>{Table::kPoolUsedBytesFieldNumber},
      CodedColumn<&MemoryEvent::thread, Coding::kDelta>{Table::kThreadFieldNumber},
      CodedColumn<&MemoryEvent::scope, Coding::kDelta>{Table::kScopeFieldNumber},
  };
}

constexpr auto ColumnsOf(std::type_identity<Note> /*row*/) {
  using Table = v1::Notes;
  return std::tuple{
      CodedColumn<&Note::thread, Coding::kDelta>{Table::kThreadFieldNumber},
      CodedColumn<&Note::scope, Coding::kDelta>{Table::kScopeFieldNumber},
      CodedColumn<&Note::type>{Table::kTypeFieldNumber},
      CodedColumn<&Note::attached>{Table::kAttachedFieldNumber},
      CodedColumn<&Note::name>{Table::kNameFieldNumber},
      CodedColumn<&Note::position, Coding::kDelta>{Table::kPositionFieldNumber},
      CodedColumn<&Note::value>{Table::kValueFieldNumber},
      CodedColumn<&Note::stack>{Table::kStackFieldNumber},
      CodedColumn<&Note::state>{Table::kStateFieldNumber},
  };
}

template <typename Row, typename Visitor>
void ForEachColumnOf(Visitor visit) {
  std::apply([&](auto... columns) { (visit(columns), ...); }, ColumnsOf(std::type_identity<Row>()));
}

template <typename Tables, typename Visitor>
void ForEachNumberedTable(Tables& tables, Visitor visit) {
  visit(v1::Events::kRangesFieldNumber, tables.ranges);
  visit(v1::Events::kMarksFieldNumber, tables.marks);
  visit(v1::Events::kCallsFieldNumber, tables.calls);
  visit(v1::Events::kWorksFieldNumber, tables.works);
  visit(v1::Events::kSyncsFieldNumber, tables.syncs);
  visit(v1::Events::kMemoryFieldNumber, tables.memory);
  visit(v1::Events::kNotesFieldNumber, tables.notes);
}

void AppendField(int number, std::string_view content, std::string& message) {
  std::array<uint8_t, 2 * kMaxVarintBytes> head{};
  uint8_t* end = Wire::WriteTagToArray(number, Wire::WIRETYPE_LENGTH_DELIMITED, head.data());
  message.append(head.data(), CodedOutputStream::WriteVarint64ToArray(content.size(), end));
  message.append(content);
}

// `value_of` is called once for each row, in order.
template <typename Row, typename ValueOf>
void AppendColumn(int number, const std::vector<Row>& rows, ValueOf value_of,
                  std::string& message) {
  thread_local std::vector<uint8_t> bytes;
  bytes.resize(std::max(bytes.size(), rows.size() * kMaxVarintBytes));
  uint8_t* end = bytes.data();
  for (const Row& row : rows) end = Wire::WriteSInt64NoTagToArray(value_of(row), end);
  AppendField(
      number,
      {reinterpret_cast<const char*>(bytes.data()), static_cast<size_t>(end - bytes.data())},
      message);
}

template <typename Row>
std::string EncodeTable(const std::vector<Row>& rows) {
  std::string times;
  int64_t previous = 0;
  const auto gap = [&](const Row& row) {
    return WrappingSub(row.start_ns, std::exchange(previous, row.end_ns));
  };
  AppendColumn(v1::Times::kGapNsFieldNumber, rows, gap, times);
  IdMap<int64_t> last_duration_ns;
  const auto duration = [&](const Row& row) {
    const int64_t ns = WrappingSub(row.end_ns, row.start_ns);
    if constexpr (std::is_same_v<Row, Work>)
      return WrappingSub(ns, std::exchange(last_duration_ns[row.shape], ns));
    return ns;
  };
  AppendColumn(v1::Times::kDurationNsFieldNumber, rows, duration, times);
  std::string table;
  AppendField(kTimesNumber, times, table);
  ForEachColumnOf<Row>([&]<auto kField, Coding kCoding>(CodedColumn<kField, kCoding> column) {
    if (std::ranges::all_of(rows, [](const Row& row) { return int64_t{row.*kField} == 0; })) return;
    previous = 0;
    const auto value = [&](const Row& row) {
      const int64_t own{row.*kField};
      return kCoding == Coding::kDelta ? WrappingSub(own, std::exchange(previous, own)) : own;
    };
    AppendColumn(column.number, rows, value, table);
  });
  if constexpr (std::is_same_v<Row, Note>) {
    if (std::ranges::all_of(rows, [](const Note& note) { return note.content.empty(); }))
      return table;
    for (const Note& note : rows) AppendField(v1::Notes::kContentFieldNumber, note.content, table);
  }
  return table;
}

// A message's fields that hold bytes or a varint, by number. As in Protobuf, a field may come in
// several parts, and a column need not be packed.
class WireFields {
 public:
  bool Add(std::string_view message) {
    google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(message.data()),
                                                 static_cast<int>(message.size()));
    while (const uint32_t tag = input.ReadTag()) {
      const Wire::WireType type = Wire::GetTagWireType(tag);
      int size = 0;
      if (type == Wire::WIRETYPE_LENGTH_DELIMITED && !input.ReadVarintSizeAsInt(&size))
        return false;
      const auto start = static_cast<size_t>(input.CurrentPosition());
      if (!(type == Wire::WIRETYPE_LENGTH_DELIMITED ? input.Skip(size)
                                                    : Wire::SkipField(&input, tag)))
        return false;
      if (type != Wire::WIRETYPE_LENGTH_DELIMITED && type != Wire::WIRETYPE_VARINT) continue;
      if (++count_ > kMaxParts) return false;
      parts_[Wire::GetTagFieldNumber(tag)].push_back(
          message.substr(start, static_cast<size_t>(input.CurrentPosition()) - start));
    }
    return input.ConsumedEntireMessage();
  }

  const std::vector<std::string_view>& Parts(int number) { return parts_[number]; }
  // It lasts as long as this and the message.
  std::string_view Joined(int number) {
    const std::vector<std::string_view>& parts = parts_[number];
    if (parts.size() == 1) return parts.front();
    std::string& joined = joined_[number];
    for (const std::string_view part : parts) joined.append(part);
    return joined;
  }

 private:
  static constexpr size_t kMaxParts = 4 * kMaxTableRows;

  std::map<int, std::vector<std::string_view>> parts_;
  std::map<int, std::string> joined_;
  size_t count_ = 0;
};

// The last may be cut off, which the caller finds by the bytes that are left.
size_t CountVarints(std::string_view bytes) {
  // The compiler counts the bytes of a group with vectors, as its size is fixed.
  constexpr size_t kGroup = 128;
  size_t continued = 0;
  size_t i = 0;
  for (; i + kGroup <= bytes.size(); i += kGroup) {
    uint8_t own = 0;
    for (size_t j = 0; j < kGroup; ++j)
      own = static_cast<uint8_t>(own + (static_cast<int8_t>(bytes[i + j]) < 0 ? 1 : 0));
    continued += own;
  }
  for (; i < bytes.size(); ++i) continued += static_cast<uint8_t>(bytes[i]) >> 7;
  return bytes.size() - continued;
}

constexpr std::array<int8_t, 256> kOneByteValues = [] {
  std::array<int8_t, 256> values{};
  for (size_t byte = 0; byte < 128; ++byte)
    values[byte] = static_cast<int8_t>(byte >> 1 ^ -(byte & 1));
  return values;
}();

// Reads signed varints. The caller has made sure that there are enough. One that is too long gives
// some number.
class Varints {
 public:
  explicit Varints(std::string_view bytes)
      : next_(reinterpret_cast<const uint8_t*>(bytes.data())) {}

  // Jitter makes times take one byte or two at random, so that is decided without a branch.
  [[gnu::always_inline]] int64_t Take() {
    const uint64_t low = next_[0];
    const uint64_t high = next_[low >> 7] & -(low >> 7);
    if (high >= 0x80) [[unlikely]]
      return TakeLong();
    next_ += 1 + (low >> 7);
    return Wire::ZigZagDecode64((low & 0x7f) | high << 7);
  }
  int64_t TakeByte() { return kOneByteValues[*next_++]; }
  // What is left of the bytes that it was made of.
  std::string_view Rest(std::string_view bytes) const {
    return bytes.substr(static_cast<size_t>(reinterpret_cast<const char*>(next_) - bytes.data()));
  }

 private:
  [[gnu::always_inline]] int64_t TakeLong() {
    uint64_t bits = *next_ & 0x7fU;
    for (int shift = 7; *next_++ >= 0x80; shift += 7)
      bits |= uint64_t{*next_ & 0x7fU} << (shift & 63);
    return Wire::ZigZagDecode64(bits);
  }

  const uint8_t* next_;
};

// There must be a varint left for each row that is asked for.
struct PackedColumn {
  template <auto kField, Coding kCoding, typename Row>
  void Fill(std::span<Row> rows) {
    int64_t value = last;
    const auto decode = [&](int64_t coded, auto& field) {
      if (kCoding == Coding::kDelta) coded = value = WrappingAdd(value, coded);
      field = static_cast<std::remove_reference_t<decltype(field)>>(coded);
    };
    Varints varints(bytes);
    if (has_only_bytes || CountVarints(bytes.substr(0, rows.size())) == rows.size()) {
#pragma GCC unroll 8
      for (Row& row : rows) decode(varints.TakeByte(), row.*kField);
    } else {
      for (Row& row : rows) decode(varints.Take(), row.*kField);
    }
    last = value;
    bytes = varints.Rest(bytes);
  }

  std::string_view bytes;
  bool has_only_bytes = false;  // Each varint is known to be one byte long.
  int64_t last = 0;
};

// `room` is what is left of the limit on the bytes of all columns. It overwrites what `rows` holds,
// which costs less than clearing them first.
template <typename Row>
bool DecodeTable(std::string_view message, size_t& room, std::vector<Row>& rows) {
  WireFields table;
  WireFields times;
  if (!table.Add(message) || !times.Add(table.Joined(kTimesNumber))) return false;
  const std::string_view gap_bytes = times.Joined(v1::Times::kGapNsFieldNumber);
  const std::string_view duration_bytes = times.Joined(v1::Times::kDurationNsFieldNumber);
  const size_t count = CountVarints(gap_bytes);
  const auto fits = [&](std::string_view bytes) {
    if (bytes.empty()) return true;
    if (count > kMaxTableRows || bytes.size() > room || CountVarints(bytes) != count) return false;
    room -= bytes.size();
    return true;
  };
  if (!fits(gap_bytes) || !fits(duration_bytes)) return false;
  using Fill = void (PackedColumn::*)(std::span<Row>);
  std::vector<std::pair<PackedColumn, Fill>> columns;
  ForEachColumnOf<Row>([&]<auto kField, Coding kCoding>(CodedColumn<kField, kCoding> column) {
    if (const std::string_view bytes = table.Joined(column.number); !bytes.empty())
      columns.push_back(
          {{bytes, bytes.size() == count}, &PackedColumn::Fill<kField, kCoding, Row>});
  });
  if (!std::ranges::all_of(columns, [&](const auto& column) { return fits(column.first.bytes); }))
    return false;
  rows.resize(count);
  Varints gaps(gap_bytes);
  Varints durations(duration_bytes);
  IdMap<int64_t> last_duration_ns;
  int64_t previous_end_ns = 0;
  for (std::span<Row> rest = rows; !rest.empty();) {
    const std::span<Row> block = rest.first(std::min(kBlockRows, rest.size()));
    rest = rest.subspan(block.size());
    // A column of zeros has no bytes.
    if constexpr (std::is_trivially_copyable_v<Row>) {
      std::memset(static_cast<void*>(block.data()), 0, block.size_bytes());
    } else {
      std::ranges::fill(block, Row{});
    }
    for (auto& [column, fill] : columns) (column.*fill)(block);
    for (Row& row : block) {
      int64_t duration_ns = duration_bytes.empty() ? 0 : durations.Take();
      if constexpr (std::is_same_v<Row, Work>) {
        int64_t& last_ns = last_duration_ns[row.shape];
        duration_ns = last_ns = WrappingAdd(last_ns, duration_ns);
      }
      row.start_ns = WrappingAdd(previous_end_ns, gaps.Take());
      previous_end_ns = row.end_ns = WrappingAdd(row.start_ns, duration_ns);
    }
  }
  if (!gaps.Rest(gap_bytes).empty() || !durations.Rest(duration_bytes).empty()) return false;
  if constexpr (std::is_same_v<Row, Note>) {
    const std::vector<std::string_view>& contents = table.Parts(v1::Notes::kContentFieldNumber);
    if (!contents.empty() && contents.size() != count) return false;
    for (size_t i = 0; i < count; ++i) rows[i].content = contents.empty() ? "" : contents[i];
  }
  return std::ranges::all_of(columns,
                             [](const auto& column) { return column.first.bytes.empty(); });
}

Correlations::Span SpanOf(std::string_view message, int number) {
  struct Id {
    int64_t value;
  };
  Correlations::Span span;
  WireFields table;
  if (!table.Add(message)) return span;
  PackedColumn column{table.Joined(number)};
  std::array<Id, kBlockRows> block{};
  for (size_t left = CountVarints(column.bytes); left > 0; left -= std::min(left, kBlockRows)) {
    const std::span<Id> ids = std::span(block).first(std::min(left, kBlockRows));
    column.Fill<&Id::value, Coding::kDelta>(ids);
    for (const auto [id] : ids) {
      if (id != 0) span = {std::min(span.low, id), std::max(span.high, id)};
    }
  }
  return span;
}

}  // namespace

Correlations DecodeCorrelations(const std::string& frame) {
  const std::string plain = Decompress(frame).value_or("");
  WireFields events;
  if (!events.Add(plain)) return {};
  return {SpanOf(events.Joined(v1::Events::kCallsFieldNumber), v1::Calls::kCorrelationFieldNumber),
          SpanOf(events.Joined(v1::Events::kWorksFieldNumber), v1::Works::kCorrelationFieldNumber)};
}

std::string EncodeEvents(const EventTables& tables) {
  if (tables.size() == 0) return "";
  std::string events;
  ForEachNumberedTable(tables, [&](int number, const auto& rows) {
    if (!rows.empty()) AppendField(number, EncodeTable(rows), events);
  });
  return Compress(events);
}

absl::StatusOr<EventTables> DecodeEvents(const std::string& frame, EventTables spare) {
  const absl::StatusOr<std::string> plain = Decompress(frame);
  if (!plain.ok()) return plain.status();
  WireFields events;
  if (!events.Add(*plain)) return absl::DataLossError("a batch's events are corrupt, or too many");
  size_t room = kMaxColumnBytes;
  bool is_whole = true;
  ForEachNumberedTable(spare, [&](int number, auto& rows) {
    is_whole = is_whole && DecodeTable(events.Joined(number), room, rows);
  });
  if (is_whole) return spare;
  return absl::DataLossError("a table's columns are too long, or differ in length");
}

}  // namespace brick

#include "collector/trace/import/kineto_piece.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <span>
#include <utility>

#include "collector/trace/import/decimal.h"
#include "collector/trace/import/json_repair.h"

namespace brick {
namespace {

using Start = KinetoPiece::Start;

constexpr int kNoField = -1;
constexpr int kArguments = -2;  // The key of an event's `args`.

// RapidJSON recurses. Real traces nest less than ten deep.
constexpr size_t kMaxJsonDepth = 128;
constexpr size_t kMaxNameBytes = 1 << 20;

using NamedField = std::pair<absl::string_view, int>;

constexpr auto kEventFields = std::to_array<NamedField>({
    {"ph", KinetoEvent::kPhase},
    {"cat", KinetoEvent::kCategory},
    {"name", KinetoEvent::kName},
    {"pid", KinetoEvent::kPid},
    {"tid", KinetoEvent::kTid},
    {"ts", KinetoEvent::kTimestamp},
    {"dur", KinetoEvent::kDuration},
    {"args", kArguments},
});

constexpr auto kArgumentFields = std::to_array<NamedField>({
    {"name", KinetoEvent::kArgumentName},
    {"device", KinetoEvent::kDevice},
    {"context", KinetoEvent::kContext},
    {"stream", KinetoEvent::kStream},
    {"correlation", KinetoEvent::kCorrelation},
    {"bytes", KinetoEvent::kBytes},
    {"copy kind", KinetoEvent::kCopyKind},
    {"src kind", KinetoEvent::kSourceKind},
    {"dst kind", KinetoEvent::kDestinationKind},
    {"registers per thread", KinetoEvent::kRegisters},
    {"shared memory", KinetoEvent::kSharedMemory},
    {"Sequence number", KinetoEvent::kSequence},
    {"graph node id", KinetoEvent::kGraphNode},
    {"wait_on_cuda_event_id", KinetoEvent::kWaitEvent},
    {"wait_on_stream", KinetoEvent::kWaitStream},
    {"wait_on_cuda_event_record_corr_id", KinetoEvent::kWaitRecord},
    {"Call stack", KinetoEvent::kCallStack},
    {"Collective name", KinetoEvent::kCollective},
    {"In msg nelems", KinetoEvent::kElementsIn},
    {"Out msg nelems", KinetoEvent::kElementsOut},
    {"dtype", KinetoEvent::kElementType},
    {"Group size", KinetoEvent::kGroupSize},
    {"Process Group Name", KinetoEvent::kGroupName},
    {"Device Type", KinetoEvent::kDeviceType},
    {"Device Id", KinetoEvent::kDeviceId},
    {"Addr", KinetoEvent::kAddress},
    {"Bytes", KinetoEvent::kTensorBytes},
    {"Total Allocated", KinetoEvent::kTotalAllocated},
    {"Total Reserved", KinetoEvent::kTotalReserved},
    {"brick", KinetoEvent::kExactRecord},
    {"Input Dims", KinetoEvent::kInputSizes},
    {"Input dims", KinetoEvent::kInputSizes},
    {"Input type", KinetoEvent::kInputTypes},
    {"Concrete Inputs", KinetoEvent::kInputValues},
    {"Input Strides", KinetoEvent::kInputStrides},
    {"grid", KinetoEvent::kGridX},
    {"block", KinetoEvent::kBlockX},
});

// Every key of a trace is looked up, so the search is unrolled into comparisons with constants.
template <const auto& kFields>
int FieldNamed(absl::string_view key) {
#pragma GCC unroll 64
  for (const auto& [name, field] : kFields) {
    if (key.size() == name.size() && std::memcmp(key.data(), name.data(), name.size()) == 0)
      return field;
  }
  return kNoField;
}

// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): RapidJSON calls them statically.
class Handler : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Handler> {
 public:
  // `base` plus a place in the stream is a place in the piece. The stream starts with text that is
  // not in the piece (see OpeningOf), so `base` may have wrapped below zero.
  Handler(const rapidjson::InsituStringStream& stream, size_t base, KinetoPiece& piece)
      : stream_(stream),
        base_(base),
        piece_(piece),
        document_(piece.document),
        kept_bytes_(piece.text.size()) {}

  size_t position() const { return base_ + static_cast<size_t>(stream_.src_ - stream_.head_); }
  // Unlike the piece's, it includes what has been read since the last Accept.
  KinetoDocument& document() { return document_; }

  // Of the event that is being read. Empty if there is none, or if that has not been read yet.
  std::string Category() const {
    constexpr uint32_t kLongestCategory = 32;
    const KinetoEvent::Span span = event_[KinetoEvent::kCategory];
    if (std::ranges::count(Places(), Place::kEvent) == 0 || span.size > kLongestCategory) return "";
    return piece_.text.substr(span.start, span.size);
  }

  bool IsAmongEvents() const {
    return depth_ < kMaxJsonDepth && std::ranges::count(Places(), Place::kEvents) > 0;
  }

  // Lets the piece take all up to `end`, which follows an event, or a list or an object at the
  // root.
  void Accept(size_t end) {
    if (std::exchange(has_changed_document_, false)) piece_.document = document_;
    kept_bytes_ = piece_.text.size();
    piece_.taken = end;
    piece_.start_of_rest = places_[1] == Place::kEvents ? Start::kInBareArray
                           : place() == Place::kRoot    ? Start::kAtTheRoot
                                                        : Start::kInTraceEvents;
  }
  void SkipInvalidEvent(size_t end) {
    ++document_.invalid_events[Category()];
    has_changed_document_ = true;
    Accept(end);
  }

  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    const absl::string_view key(text, size);
    if (place() == Place::kEvent) {
      field_ = FieldNamed<kEventFields>(key);
    } else if (place() == Place::kArguments) {
      field_ = FieldNamed<kArgumentFields>(key);
    } else if (place() != Place::kIgnored) {
      key_ = key;
      has_changed_document_ = true;
    }
    return true;
  }
  bool RawNumber(const char* text, rapidjson::SizeType size, bool copy) {
    return String(text, size, copy);
  }
  bool String(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    OnValue({text, size});
    return true;
  }
  bool StartObject() { return Enter(ObjectPlace()); }
  bool StartArray() { return Enter(ArrayPlace()); }
  bool EndObject(rapidjson::SizeType /*members*/) {
    if (place() == Place::kEvent) {
      if (event_[KinetoEvent::kName].size > kMaxNameBytes) {
        ++document_.long_names[Category()];
        has_changed_document_ = true;
      } else if (!IsAFlow()) {
        piece_.events.push_back(event_);
      }
      Accept(position());
    }
    return EndArray(0);
  }
  bool EndArray(rapidjson::SizeType /*elements*/) {
    if (place() == Place::kList) {
      Extend(list_, "]");
      is_first_ = false;
    }
    --depth_;
    if (place() == Place::kRoot) Accept(position());
    return true;
  }

 private:
  enum class Place : uint8_t {
    kOutside,
    kRoot,
    kEvents,
    kEvent,
    kArguments,
    kDimensions,
    kList,
    kDevices,
    kDevice,
    kDistributed,
    kIgnored,
  };

  Place place() const { return places_[depth_]; }
  std::span<const Place> Places() const { return {places_.data(), depth_ + 1}; }

  // Many of a trace's events are arrows from launches to their work, which add nothing.
  bool IsAFlow() const {
    const absl::string_view phase = KinetoEvent{piece_.text.data(), event_}[KinetoEvent::kPhase];
    return (phase == "s" || phase == "f") && event_[KinetoEvent::kExactRecord].size == 0;
  }

  bool Enter(Place entered) {
    places_[++depth_] = entered;
    return depth_ < kMaxJsonDepth;
  }

  Place ObjectPlace() {
    if (place() == Place::kOutside) return Place::kRoot;
    if (place() == Place::kRoot && key_ == "distributedInfo") return Place::kDistributed;
    if (place() == Place::kEvent && field_ == kArguments) return Place::kArguments;
    if (place() == Place::kEvents) {
      event_ = {};
      piece_.text.resize(kept_bytes_);
      return Place::kEvent;
    }
    if (const int count = document_.process.devices_size();
        place() == Place::kDevices && count < KinetoDocument::kMaxDevices) {
      document_.process.add_devices()->set_id(static_cast<uint32_t>(count));
      return Place::kDevice;
    }
    return Place::kIgnored;
  }

  Place ArrayPlace() {
    if (place() == Place::kOutside) return Place::kEvents;
    if (place() == Place::kRoot && key_ == "traceEvents") {
      document_.has_trace_events = true;
      return Place::kEvents;
    }
    if (place() == Place::kRoot && (key_ == "deviceProperties" || key_ == "computeProperties")) {
      return Place::kDevices;
    }
    if (place() == Place::kArguments && field_ >= KinetoEvent::kGridX) {
      dimension_ = field_;
      dimensions_end_ = dimension_ + 3;
      return Place::kDimensions;
    }
    if (place() == Place::kArguments && field_ >= KinetoEvent::kInputSizes) {
      Set(list_ = field_, "");
      is_first_ = true;
    } else if (place() != Place::kList) {
      return Place::kIgnored;
    }
    AddToList("[");
    is_first_ = true;
    return Place::kList;
  }

  void AddToList(absl::string_view item) {
    if (!std::exchange(is_first_, false)) Extend(list_, ", ");
    Extend(list_, item);
  }

  void Set(int field, absl::string_view value) {
    event_[static_cast<size_t>(field)] = {static_cast<uint32_t>(piece_.text.size()), 0};
    Extend(field, value);
  }

  // The field that was set last.
  void Extend(int field, absl::string_view value) {
    piece_.text.append(value.data(), value.size());
    event_[static_cast<size_t>(field)].size += static_cast<uint32_t>(value.size());
  }

  void OnValue(absl::string_view value) {
    if (place() == Place::kEvent || place() == Place::kArguments) {
      if (field_ >= 0) Set(field_, value);
    } else if (place() == Place::kDimensions && dimension_ < dimensions_end_) {
      Set(dimension_++, value);
    } else if (place() == Place::kList) {
      AddToList(value);
    } else if (place() == Place::kRoot) {
      OnRootValue(value);
    } else if (place() == Place::kDevice) {
      OnDeviceValue(value, *document_.process.mutable_devices()->rbegin());
    } else if (place() == Place::kDistributed && key_ == "rank") {
      if (const auto rank = ParseDecimal(value)) {
        document_.process.set_rank(static_cast<int32_t>(*rank));
      }
    } else if (place() == Place::kDistributed && key_ == "world_size") {
      document_.process.set_world_size(static_cast<uint32_t>(ParseDecimal(value).value_or(0)));
    }
  }

  void OnRootValue(absl::string_view value) {
    v1::Process& process = document_.process;
    const int64_t number = ParseDecimal(value).value_or(0);
    if (key_ == "schemaVersion") document_.has_schema_version = true;
    if (key_ == "baseTimeNanoseconds") process.set_time_base_ns(number);
    if (key_ == "cupti_version") process.set_cupti_version(static_cast<uint32_t>(number));
    if (key_ == "host_name") process.set_host(std::string(value));
  }

  void OnDeviceValue(absl::string_view value, v1::Device& device) const {
    const auto number = static_cast<uint64_t>(ParseDecimal(value).value_or(0));
    if (key_ == "id") device.set_id(static_cast<uint32_t>(number));
    if (key_ == "name") device.set_name(std::string(value));
    if (key_ == "totalGlobalMem") device.set_memory_bytes(number);
    if (key_ == "numSms") device.set_sm_count(static_cast<uint32_t>(number));
    if (key_ == "computeMajor") device.set_compute_major(static_cast<uint32_t>(number));
    if (key_ == "computeMinor") device.set_compute_minor(static_cast<uint32_t>(number));
  }

  const rapidjson::InsituStringStream& stream_;
  const size_t base_;
  KinetoPiece& piece_;
  KinetoDocument document_;
  bool has_changed_document_ = false;
  std::array<Place, kMaxJsonDepth + 1> places_ = {Place::kOutside};
  size_t depth_ = 0;
  absl::string_view key_;  // Outside events.
  int field_ = kNoField;
  size_t kept_bytes_;  // Of the piece's text. The rest is of an event that has not ended.
  KinetoEvent::Spans event_;
  int list_ = kNoField;
  bool is_first_ = true;
  int dimension_ = 0;
  int dimensions_end_ = 0;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

// What leads the parser to where a piece starts. The zero stands for what came before.
absl::string_view OpeningOf(Start start) {
  return start == Start::kInTraceEvents ? R"({"traceEvents":[0)"
         : start == Start::kInBareArray ? "[0"
         : start == Start::kAtTheRoot   ? R"({"":0)"
                                        : "";
}

// Encodings are not validated: names are kept as bytes.
[[gnu::flatten]] rapidjson::ParseResult ParseInPlace(rapidjson::InsituStringStream& stream,
                                                     Handler& handler) {
  constexpr unsigned kFlags = rapidjson::kParseInsituFlag | rapidjson::kParseNumbersAsStringsFlag |
                              rapidjson::kParseTrailingCommasFlag;
  return rapidjson::Reader().Parse<kFlags>(stream, handler);
}

// A crash may leave zeros in place of a file's end.
bool EndsAsADocument(absl::string_view json) {
  json = absl::StripTrailingAsciiWhitespace(json);
  return !json.empty() && (json.back() == '}' || json.back() == ']');
}

std::string DescribeInvalid(const rapidjson::ParseResult& result, uint64_t offset) {
  return absl::StrCat("its JSON is invalid at byte ", offset, ": ",
                      result.Code() == rapidjson::kParseErrorTermination
                          ? "Nested too deeply."
                          : rapidjson::GetParseError_En(result.Code()));
}

}  // namespace

// Most traces are valid JSON, so a piece is repaired only from its first error on.
KinetoPiece KinetoPiece::Parse(absl::string_view json, Start start, uint64_t offset,
                               bool ends_file) {
  // An error this near the end of a piece may come from a word that the next piece completes.
  constexpr size_t kLongestWord = 16;
  constexpr size_t kUsualEventBytes = 200;
  // After an invalid event the next may be near, so the text is copied in portions that double.
  constexpr size_t kFirstPortion = 1024;
  size_t portion = json.size();
  KinetoPiece piece{.start_of_rest = start};
  piece.events.reserve(json.size() / kUsualEventBytes);
  std::string copy;
  for (bool repairs = false;; repairs = true) {
    const absl::string_view opening = OpeningOf(piece.start_of_rest);
    const size_t end = std::min(json.size(), piece.taken + portion);
    copy.assign(opening.data(), opening.size())
        .append(json.data() + piece.taken, end - piece.taken);
    if (repairs) RepairJson(copy);
    rapidjson::InsituStringStream stream(copy.data());
    const size_t base = piece.taken - opening.size();
    Handler handler(stream, base, piece);
    const rapidjson::ParseResult result = ParseInPlace(stream, handler);
    const size_t stop = std::min(handler.position(), end);
    if (end < json.size() && end - stop < kLongestWord) {
      portion *= 2;
      continue;
    }
    if (!ends_file && json.size() - stop < kLongestWord) return piece;
    if (result.IsError() && !repairs) continue;

    KinetoDocument& document = handler.document();
    if (result.IsError() && stop < json.size() && handler.IsAmongEvents()) {
      const std::optional<size_t> next = FindNextEvent(json, stop);
      if (next) {
        handler.SkipInvalidEvent(*next);
        portion = kFirstPortion;
        continue;
      }
      if (!ends_file) return piece;
      EndsAsADocument(json) ? handler.SkipInvalidEvent(json.size())
                            : void(document.error = "it is cut off");
    } else if (result.IsError()) {
      document.is_several_values = result.Code() == rapidjson::kParseErrorDocumentRootNotSingular;
      document.error = stop == json.size()
                           ? "it is cut off"
                           : DescribeInvalid(result, offset + base + result.Offset());
    }
    piece.document = std::move(document);
    piece.is_final = true;
    return piece;
  }
}

}  // namespace brick

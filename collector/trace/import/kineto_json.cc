#include "collector/trace/import/kineto_json.h"

#include <absl/strings/str_cat.h>
#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <algorithm>
#include <new>
#include <utility>
#include <vector>

#include "collector/base/read_ahead.h"
#include "collector/trace/import/decimal.h"
#include "collector/trace/import/repaired_json.h"

namespace brick {

// Bytes that are copied as they are, many at a time.
struct PlainBytes : rapidjson::UTF8<> {};

}  // namespace brick

template <>
struct rapidjson::Transcoder<brick::PlainBytes, rapidjson::UTF8<>> {
  template <typename Output>
  static bool Transcode(brick::RepairedJson& json, Output& output) {
    const absl::string_view text = json.PlainText();
    std::memcpy(output.Push(static_cast<SizeType>(text.size())), text.data(), text.size());
    json.Skip(text.size());
    return true;
  }
  template <typename Output>
  static bool Validate(brick::RepairedJson& json, Output& output) {
    return Transcode(json, output);
  }
};

template <>
inline void rapidjson::SkipWhitespace(brick::RepairedJson& is) {
  is.SkipWhitespace();
}

namespace brick {
namespace {

constexpr int kNoField = -1;

// Every key is looked up, so it is by length first, which mostly settles it.
class Fields {
 public:
  using Entry = std::pair<absl::string_view, KinetoEvent::Field>;

  Fields(std::initializer_list<Entry> entries) {
    for (const Entry& entry : entries) by_length_.at(entry.first.size()).push_back(entry);
  }

  int Find(absl::string_view key) const {
    if (key.size() >= by_length_.size()) return kNoField;
    for (const auto& [name, field] : by_length_[key.size()]) {
      if (name.front() == key.front() && name == key) return field;
    }
    return kNoField;
  }

 private:
  std::array<std::vector<Entry>, 40> by_length_;
};

// Events on their way from the parser's thread.
struct Events {
  std::string text;
  std::vector<KinetoEvent::Spans> spans;
};

constexpr size_t kEventsAtOnce = 512;
constexpr size_t kTextAtOnce = 256 << 10;
constexpr size_t kBatchesAhead = 4;

// RapidJSON recurses. Real traces nest less than ten deep.
constexpr size_t kMaxJsonDepth = 128;
constexpr size_t kMaxNameBytes = 1 << 20;
constexpr int kMaxDevices = 4096;

const Fields& EventFields() {
  static const auto& fields =
      *new Fields{{"ph", KinetoEvent::kPhase},    {"cat", KinetoEvent::kCategory},
                  {"name", KinetoEvent::kName},   {"pid", KinetoEvent::kPid},
                  {"tid", KinetoEvent::kTid},     {"ts", KinetoEvent::kTimestamp},
                  {"dur", KinetoEvent::kDuration}};
  return fields;
}

const Fields& ArgumentFields() {
  static const auto& fields =
      *new Fields{{"name", KinetoEvent::kArgumentName},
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
                  {"block", KinetoEvent::kBlockX}};
  return fields;
}

// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): RapidJSON calls them statically.
class Handler : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Handler> {
 public:
  Handler(RepairedJson& json, KinetoDocument& document, const ReadAhead<Events>::Put& put)
      : json_(json), document_(document), put_(put) {}

  void Flush() {
    put_(std::exchange(events_, {}));
    events_.spans.reserve(kEventsAtOnce);
    kept_bytes_ = 0;
  }

  // Of the event that is being read. Empty if there is none, or if that has not been read yet.
  std::string Category() const {
    constexpr uint32_t kLongestCategory = 32;
    const KinetoEvent::Span span = event_[KinetoEvent::kCategory];
    if (std::ranges::count(places_, Place::kEvent) == 0 || span.size > kLongestCategory) return "";
    return events_.text.substr(span.start, span.size);
  }

  // After an error: the text that leads back into the array of events, if that is where it was.
  absl::string_view Restart() {
    const auto events = std::find(places_.begin(), places_.end(), Place::kEvents);
    const bool recoverable = events != places_.end() && places_.size() <= kMaxJsonDepth;
    const bool in_bare_array = events == places_.begin() + 1;
    places_.resize(1);
    return !recoverable ? "" : in_bare_array ? "[" : R"({"traceEvents":[)";
  }

  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    const absl::string_view key(text, size);
    if (place() == Place::kEvent) {
      field_ = event_fields_.Find(key);
      is_at_arguments_ = key == "args";
    } else if (place() == Place::kArguments) {
      field_ = argument_fields_.Find(key);
    } else if (place() != Place::kIgnored) {
      key_.assign(text, size);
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
    if (place() == Place::kEvent && event_[KinetoEvent::kName].size > kMaxNameBytes) {
      ++document_.long_names[Category()];
    } else if (place() == Place::kEvent) {
      events_.spans.push_back(event_);
      kept_bytes_ = events_.text.size();
      if (events_.spans.size() == kEventsAtOnce || kept_bytes_ > kTextAtOnce) Flush();
    }
    if (std::ranges::count(places_, Place::kEvent) == 0 || place() == Place::kEvent)
      json_.NoteObject();
    return EndArray(0);
  }
  bool EndArray(rapidjson::SizeType /*elements*/) {
    if (place() == Place::kList) {
      Extend(list_, "]");
      is_first_ = false;
    }
    places_.pop_back();
    return true;
  }

 private:
  enum class Place {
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

  Place place() const { return places_.back(); }

  bool Enter(Place entered) {
    places_.push_back(entered);
    return places_.size() <= kMaxJsonDepth;
  }

  Place ObjectPlace() {
    if (place() == Place::kOutside) return Place::kRoot;
    if (place() == Place::kRoot && key_ == "distributedInfo") return Place::kDistributed;
    if (place() == Place::kEvent && is_at_arguments_) return Place::kArguments;
    if (place() == Place::kEvents) {
      event_ = {};
      events_.text.resize(kept_bytes_);
      return Place::kEvent;
    }
    if (const int count = document_.process.devices_size();
        place() == Place::kDevices && count < kMaxDevices) {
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
    event_[static_cast<size_t>(field)] = {static_cast<uint32_t>(events_.text.size()), 0};
    Extend(field, value);
  }

  // The field that was set last.
  void Extend(int field, absl::string_view value) {
    events_.text.append(value.data(), value.size());
    event_[static_cast<size_t>(field)].size += static_cast<uint32_t>(value.size());
  }

  void OnValue(absl::string_view value) {
    if (place() == Place::kEvent || place() == Place::kArguments) {
      if (field_ != kNoField) Set(field_, value);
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

  RepairedJson& json_;
  KinetoDocument& document_;
  const ReadAhead<Events>::Put& put_;
  const Fields& event_fields_ = EventFields();
  const Fields& argument_fields_ = ArgumentFields();
  std::vector<Place> places_ = {Place::kOutside};
  std::string key_;  // Outside events.
  int field_ = kNoField;
  bool is_at_arguments_ = false;
  Events events_;
  size_t kept_bytes_ = 0;  // Of their text. The rest is of an event that has not ended.
  KinetoEvent::Spans event_;
  int list_ = kNoField;
  bool is_first_ = true;
  int dimension_ = 0;
  int dimensions_end_ = 0;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

// RapidJSON would write through a null pointer.
struct CheckedAllocator : rapidjson::CrtAllocator {
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method)
  void* Realloc(void* old, size_t old_bytes, size_t bytes) {
    void* grown = CrtAllocator::Realloc(old, old_bytes, bytes);
    if (grown == nullptr && bytes != 0) throw std::bad_alloc();
    return grown;
  }
};

KinetoDocument Parse(Input& input, const ReadAhead<Events>::Put& put) {
  KinetoDocument document;
  RepairedJson json(input);
  Handler handler(json, document, put);
  // Encodings are not validated: names are kept as bytes.
  constexpr unsigned kFlags =
      rapidjson::kParseNumbersAsStringsFlag | rapidjson::kParseTrailingCommasFlag;
  using Reader = rapidjson::GenericReader<PlainBytes, rapidjson::UTF8<>, CheckedAllocator>;
  rapidjson::ParseResult result;
  bool cut_off = false;
  while ((result = Reader().Parse<kFlags>(json, handler)).IsError()) {
    cut_off = json.at_end();
    const std::string category = handler.Category();
    const absl::string_view opening = handler.Restart();
    if (opening.empty() || cut_off) break;
    const bool has_more = json.SkipToNextEvent(opening);
    // A crash may leave zeros in place of a file's end.
    cut_off = !has_more && !json.skipped_a_closing();
    if (cut_off) break;
    ++document.invalid_events[category];
    result.Clear();
    if (!has_more) break;
  }
  handler.Flush();
  if (!input.error().empty()) {
    document.error = "it cannot be read to its end: " + input.error();
  } else if (json.is_too_large()) {
    document.error = absl::StrCat("its JSON has an event or a value of over ",
                                  RepairedJson::kMaxObjectBytes >> 20, " MiB");
  } else if (result.IsError() && cut_off) {
    document.error = "it is cut off";
  } else if (result.IsError()) {
    document.is_several_values = result.Code() == rapidjson::kParseErrorDocumentRootNotSingular;
    document.error = absl::StrCat("its JSON is invalid at byte ", result.Offset(), ": ",
                                  result.Code() == rapidjson::kParseErrorTermination
                                      ? "Nested too deeply."
                                      : rapidjson::GetParseError_En(result.Code()));
  }
  return document;
}

}  // namespace

KinetoDocument ReadKinetoJson(Input& input,
                              const std::function<void(const KinetoEvent&)>& on_event) {
  KinetoDocument document;
  ReadAhead<Events> parsed(kBatchesAhead, [&](const auto& put) { document = Parse(input, put); });
  while (const std::optional<Events> events = parsed.Next()) {
    for (const KinetoEvent::Spans& spans : events->spans) on_event({events->text.data(), spans});
  }
  return document;
}

}  // namespace brick

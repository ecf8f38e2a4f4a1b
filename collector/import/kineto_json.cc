#include "collector/import/kineto_json.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>
#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "collector/import/decimal.h"
#include "collector/import/repaired_json.h"

namespace brick {
namespace {

using Fields = absl::flat_hash_map<absl::string_view, KinetoEvent::Field>;

// RapidJSON recurses. Real traces nest less than ten deep.
constexpr size_t kMaxDepth = 128;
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
  Handler(RepairedJson& json, KinetoDocument& document,
          const std::function<void(const KinetoEvent&)>& on_event)
      : json_(json), document_(document), on_event_(on_event) {}

  // After an error: the text that leads back into the array of events, if that is where it was.
  absl::string_view Restart() {
    const auto events = std::find(places_.begin(), places_.end(), Place::kEvents);
    const bool recoverable = events != places_.end() && places_.size() <= kMaxDepth;
    const bool in_bare_array = events == places_.begin() + 1;
    places_.resize(1);
    return !recoverable ? "" : in_bare_array ? "[" : R"({"traceEvents":[)";
  }

  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    if (place() != Place::kIgnored) key_.assign(text, size);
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
    if (place() == Place::kEvent && event_[KinetoEvent::kName].size() > kMaxNameBytes) {
      ++document_.long_names;
    } else if (place() == Place::kEvent) {
      on_event_(event_);
    }
    if (std::ranges::count(places_, Place::kArguments) == 0) json_.NoteObject();
    return EndArray(0);
  }
  bool EndArray(rapidjson::SizeType /*elements*/) {
    if (place() == Place::kList) {
      list_->push_back(']');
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
    return places_.size() <= kMaxDepth;
  }

  Place ObjectPlace() {
    if (place() == Place::kOutside) return Place::kRoot;
    if (place() == Place::kRoot && key_ == "distributedInfo") return Place::kDistributed;
    if (place() == Place::kEvent && key_ == "args") return Place::kArguments;
    if (place() == Place::kEvents) {
      for (std::string& field : event_.fields) field.clear();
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
    if (place() == Place::kArguments && (key_ == "grid" || key_ == "block")) {
      dimension_ = ArgumentFields().at(key_);
      dimensions_end_ = dimension_ + 3;
      return Place::kDimensions;
    }
    const auto field =
        place() == Place::kArguments ? ArgumentFields().find(key_) : ArgumentFields().end();
    if (field != ArgumentFields().end() && field->second >= KinetoEvent::kInputSizes) {
      list_ = &event_.fields[field->second];
      is_first_ = true;
    } else if (place() != Place::kList) {
      return Place::kIgnored;
    }
    AddToList("[");
    is_first_ = true;
    return Place::kList;
  }

  void AddToList(absl::string_view item) {
    absl::StrAppend(list_, std::exchange(is_first_, false) ? "" : ", ", item);
  }

  void OnValue(absl::string_view value) {
    if (place() == Place::kEvent || place() == Place::kArguments) {
      const Fields& fields = place() == Place::kEvent ? EventFields() : ArgumentFields();
      if (const auto field = fields.find(key_); field != fields.end()) {
        event_.fields[field->second].assign(value.data(), value.size());
      }
    } else if (place() == Place::kDimensions && dimension_ < dimensions_end_) {
      event_.fields[dimension_++].assign(value.data(), value.size());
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
  const std::function<void(const KinetoEvent&)>& on_event_;
  std::vector<Place> places_ = {Place::kOutside};
  std::string key_;
  KinetoEvent event_;
  std::string* list_ = nullptr;
  bool is_first_ = true;
  size_t dimension_ = 0;
  size_t dimensions_end_ = 0;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

}  // namespace

KinetoDocument ReadKinetoJson(Input& input,
                              const std::function<void(const KinetoEvent&)>& on_event) {
  KinetoDocument document;
  RepairedJson json(input);
  Handler handler(json, document, on_event);
  // Encodings are not validated: names are kept as bytes.
  constexpr unsigned kFlags =
      rapidjson::kParseNumbersAsStringsFlag | rapidjson::kParseTrailingCommasFlag;
  rapidjson::ParseResult result;
  bool cut_off = false;
  while ((result = rapidjson::Reader().Parse<kFlags>(json, handler)).IsError()) {
    cut_off = json.at_end();
    const absl::string_view opening = handler.Restart();
    if (opening.empty() || cut_off) break;
    const bool has_more = json.SkipToNextEvent(opening);
    // A crash may leave zeros in place of a file's end.
    cut_off = !has_more && !json.skipped_a_closing();
    if (cut_off) break;
    ++document.invalid_events;
    result.Clear();
    if (!has_more) break;
  }
  if (!input.error().empty()) {
    document.error = "it cannot be read to its end: " + input.error();
  } else if (json.is_too_large()) {
    document.error = absl::StrCat("its JSON has an event or a value of over ",
                                  RepairedJson::kMaxObjectBytes >> 20, " MiB");
  } else if (result.IsError() && cut_off) {
    document.error = "it is cut off";
  } else if (result.IsError()) {
    document.error = absl::StrCat("its JSON is invalid at byte ", result.Offset(), ": ",
                                  result.Code() == rapidjson::kParseErrorTermination
                                      ? "Nested too deeply."
                                      : rapidjson::GetParseError_En(result.Code()));
  }
  return document;
}

}  // namespace brick

// The text is cut into pieces where one event seems to follow another, and the pieces are parsed on
// several threads, each on the guess that its cut lies between two events. The guess is checked
// when the piece before has been parsed. If it was wrong, the piece is parsed again, together with
// the unfinished end of the one before.
#include "collector/trace/import/kineto_json.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "collector/base/merge.h"
#include "collector/base/turns.h"
#include "collector/trace/import/json_repair.h"
#include "collector/trace/import/kineto_piece.h"

namespace brick {
namespace {

constexpr size_t kMostParsers = 4;  // More would only wait for the file to be unpacked.
constexpr size_t kMaxValueBytes = 64 << 20;

struct JsonText {
  KinetoPiece Parse() const { return KinetoPiece::Parse(bytes, start, offset, ends_file); }

  std::string bytes = {};
  KinetoPiece::Start start = KinetoPiece::Start::kAtTheStart;
  uint64_t offset = 0;
  bool ends_file = false;
  std::string input_error = {};  // Why the file ends early.
};

class Cutter {
 public:
  explicit Cutter(Input& input)
      : input_(input),
        later_start_(absl::StartsWith(absl::StripLeadingAsciiWhitespace(input.buffered()), "[")
                         ? KinetoPiece::Start::kInBareArray
                         : KinetoPiece::Start::kInTraceEvents),
        next_{.offset = input.Tell()} {}

  std::optional<JsonText> Next() {
    if (next_.ends_file) return std::nullopt;
    JsonText text = std::move(next_);
    text.bytes.append(input_.buffered().data(), input_.buffered().size());
    input_.Skip(input_.buffered().size());
    text.ends_file = input_.buffered().empty();
    if (text.ends_file) text.input_error = input_.error();
    const size_t cut =
        text.ends_file ? text.bytes.size() : FindLastCut(text.bytes).value_or(text.bytes.size());
    next_ = {text.bytes.substr(cut), later_start_, text.offset + cut, text.ends_file};
    text.bytes.resize(cut);
    return text;
  }

 private:
  Input& input_;
  const KinetoPiece::Start later_start_;
  JsonText next_;
};

// Takes the pieces in order.
class Assembler {
 public:
  explicit Assembler(const std::function<void(const KinetoEvent&)>& on_event)
      : on_event_(on_event) {}

  void Add(JsonText text, KinetoPiece piece) {
    if (is_over) return;
    if (!rest_.empty() || text.start != start_) {
      text.offset -= rest_.size();
      text.start = start_;
      rest_ += text.bytes;
      // A long value is tried only each time that it has doubled.
      if (!text.ends_file && rest_.size() < std::min(2 * tried_bytes_, kMaxValueBytes)) return;
      text.bytes = std::move(rest_);
      piece = text.Parse();
    }
    for (const KinetoEvent::Spans& spans : piece.events) on_event_({piece.text.data(), spans});
    AddToDocument(piece.document);
    rest_ = std::move(text.bytes.erase(0, piece.taken));
    start_ = piece.start_of_rest;
    tried_bytes_ = rest_.size();
    if (!text.input_error.empty()) {
      document.error = "it cannot be read to its end: " + text.input_error;
    } else if (!piece.is_final && rest_.size() >= kMaxValueBytes) {
      document.error =
          absl::StrCat("its JSON has an event or a value of over ", kMaxValueBytes >> 20, " MiB");
    }
    is_over = piece.is_final || !document.error.empty();
  }

  KinetoDocument document;
  std::atomic<bool> is_over = false;

 private:
  void AddToDocument(const KinetoDocument& more) {
    if (document.process.devices_size() < KinetoDocument::kMaxDevices)
      document.process.MergeFrom(more.process);
    document.has_schema_version |= more.has_schema_version;
    document.has_trace_events |= more.has_trace_events;
    document.is_several_values = more.is_several_values;
    Merge(document.invalid_events, more.invalid_events);
    Merge(document.long_names, more.long_names);
    document.error = more.error;
  }

  const std::function<void(const KinetoEvent&)>& on_event_;
  std::string rest_;  // What the last piece did not take.
  KinetoPiece::Start start_ = KinetoPiece::Start::kAtTheStart;
  size_t tried_bytes_ = 0;
};

}  // namespace

KinetoDocument ReadKinetoJson(Input& input,
                              const std::function<void(const KinetoEvent&)>& on_event) {
  Cutter cutter(input);
  Assembler assembler(on_event);
  Turn::TakeAll(CoresUpTo(kMostParsers), [&](Turn& turn) {
    std::optional<JsonText> text;
    turn.Stage([&] {
      if (!assembler.is_over) text = cutter.Next();
    });
    if (!text) return false;
    KinetoPiece piece = text->Parse();
    turn.Stage([&] { assembler.Add(*std::move(text), std::move(piece)); });
    return true;
  });
  return std::move(assembler.document);
}

}  // namespace brick

#include "inject/capture/nvtx/annotations.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <string>

#include "inject/capture/cupti/cupti_client.h"
#include "inject/capture/nvtx/tensor_log.h"
#include "inject/capture/nvtx/torch_allocator.h"
#include "inject/capture/session/guest.h"
#include "inject/capture/session/thread_recorder.h"

namespace brick::capture {
namespace {

using ring::Note;

// Once for each verb, since it is likely to be in a loop.
template <char kVerb>
void Refuse(Session& session, const char* why) {
  static constinit std::atomic<bool> said = false;
  if (!said.exchange(true)) session.WriteControl(ring::Problem{}, why);
}

Note AttachedNote(const Directive& directive, uint8_t type, bool to_mark) {
  const std::optional<uint64_t> span = directive.Number("span");
  return {.span = span.value_or(0),
          .type = type,
          .attached = span      ? uint8_t{Note::kToSpan}
                      : to_mark ? uint8_t{Note::kToMark}
                                : uint8_t{0}};
}

void SetPosition(Session& session, const Directive& directive) {
  const std::optional<uint64_t> position = directive.Value();
  if (!position) return Refuse<'p'>(session, "a `position` mark had no value, and was ignored");
  ThreadRecorder::With([&](ThreadRecorder& r) { r.SetPosition(*position); });
}

void Count(Session& session, const Directive& directive) {
  if (directive.has_value() && !directive.Value())
    return Refuse<'c'>(session, "a `count` mark's value was not an integer, and it was ignored");
  const Note note{.value = static_cast<int64_t>(directive.Value().value_or(1)),
                  .type = Note::kCounter};
  ThreadRecorder::With([&](ThreadRecorder& r) { r.RecordNote(note, directive.rest()); });
}

void SetText(Session& /*session*/, const Directive& directive) {
  const Note note = AttachedNote(directive, Note::kText, /*to_mark=*/true);
  ThreadRecorder::With([&](ThreadRecorder& r) { r.RecordNote(note, directive.rest()); });
}

void Log(Session& session, const Directive& directive) {
  LogTensor(session, directive,
            AttachedNote(directive, Note::kTensor, directive.Word("marker").has_value()));
}

// It becomes a field of the range's name, as the shapes of an operator are.
void Declare(Session& session, const Directive& directive) {
  constexpr std::array<std::string_view, 4> kLevels = {"brick", "macro", "midi", "micro"};
  const std::string_view level = directive.Word("level").value_or("brick");
  const std::string_view dtype = directive.Word("dtype").value_or("f32");
  bool is_valid =
      std::ranges::count(kLevels, level) == 1 && std::ranges::count(ring::kDtypeNames, dtype) == 1;
  std::string field;
  field.reserve(128);
  field.append(", work = [").append(level).append(", ").append(dtype);
  for (const char* key : {"elements", "flops", "bytes"}) {
    const std::string_view word = directive.Word(key).value_or("unknown");
    is_valid = is_valid &&
               (word == "unknown" || (!word.empty() && word.find_first_not_of("0123456789.e+") ==
                                                           std::string_view::npos));
    field.append(", ").append(word);
  }
  if (!is_valid) return Refuse<'w'>(session, "a `work` mark was malformed, and was ignored");
  ThreadRecorder::With([&](ThreadRecorder& r) { r.DeclareWork(field += ']'); });
}

// Returns whether that changed anything.
bool Switch(Session& session, bool paused) {
  const Undisturbed undisturbed;
  if (!session.SetPaused(paused)) return false;
  FollowPauseInCupti();
  return true;
}

// Scoped pauses nest, and the last to end resumes only if one of them had paused.
constinit std::atomic<int64_t> open_pauses = 0;
constinit std::atomic<bool> is_paused_by_scope = false;

void Pause(Session& session, const Directive& directive) {
  const bool is_scoped = directive.Word("scoped").has_value();
  if (is_scoped) ++open_pauses;
  if (Switch(session, true) || !is_scoped) is_paused_by_scope = is_scoped;
}

void Resume(Session& session, const Directive& directive) {
  if (!directive.Word("scoped")) {
    is_paused_by_scope = false;
    Switch(session, false);
  } else if (--open_pauses == 0 && is_paused_by_scope.exchange(false)) {
    Switch(session, false);
    // Another thread may have begun one meanwhile, and found capture paused.
    if (open_pauses > 0 && Switch(session, true)) is_paused_by_scope = true;
  }
}

struct Verb {
  std::string_view name;
  void (*obey)(Session& session, const Directive& directive);
  std::array<std::string_view, 6> keys;
};

constexpr auto kVerbs = std::to_array<Verb>({
    {"work", Declare, {"level", "dtype", "elements", "flops", "bytes"}},
    {"position", SetPosition, {"value"}},
    {"count", Count, {"value"}},
    {"text", SetText, {"span"}},
    {"tensor", Log, {"value", "dtype", "shape", "stream", "span", "marker"}},
    {"pause", Pause, {"scoped"}},
    {"resume", Resume, {"scoped"}},
    {"torch_allocator",
     [](Session& session, const Directive&) { WatchTorchAllocator(session); },
     {}},
});

}  // namespace

bool Obey(const Directive& directive) {
  const auto* verb = std::ranges::find(kVerbs, directive.verb(), &Verb::name);
  if (verb == kVerbs.end()) return false;
  Session* session = Session::Get();
  if (session == nullptr) return true;
  if (!directive.HasOnly(verb->keys))
    Refuse<'k'>(*session, "a mark in the domain `brick` had an unknown field, which was ignored");
  if (directive.Word("span") && !directive.Number("span"))
    Refuse<'s'>(*session, "a mark's `span` was not an integer, and was ignored");
  verb->obey(*session, directive);
  return true;
}

}  // namespace brick::capture

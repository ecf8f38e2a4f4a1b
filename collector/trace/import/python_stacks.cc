#include "collector/trace/import/python_stacks.h"

#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <algorithm>
#include <string>

#include "collector/trace/model/user_code.h"

namespace brick {
namespace {

constexpr size_t kMaxFrames = 256;

v1::Frame ParseFrame(absl::string_view text) {
  static const auto& line_number = *new RE2(R"((\((\d+)\): ))");
  // As in "<built-in method linear of type object at 0x7f3c2a1b>".
  static const auto& address = *new RE2(R"( at 0x[0-9a-f]+)");
  v1::Frame frame;
  frame.set_python(true);
  std::string function(text);
  // A search for the middle alone is many times faster than a match of the whole text.
  re2::StringPiece rest(text.data(), text.size());
  re2::StringPiece middle;
  if (uint32_t line = 0; RE2::FindAndConsume(&rest, line_number, &middle, &line)) {
    frame.set_file(text.data(), static_cast<size_t>(middle.data() - text.data()));
    function.assign(rest.data(), rest.size());
    frame.set_line(line);
  }
  RE2::Replace(&function, address, "");
  frame.set_function(function);
  return frame;
}

}  // namespace

std::vector<PythonStacks::Open>& PythonStacks::OpenAround(int64_t thread, int64_t start_ns,
                                                          int64_t end_ns) {
  std::vector<Open>& open = threads_[thread];
  // As for ranges, what starts just as a call ends is inside it only if it ends there too.
  while (!open.empty() && (open.back().call.end_ns < start_ns ||
                           (open.back().call.end_ns == start_ns && end_ns > start_ns))) {
    const Open ended = open.back();
    open.pop_back();
    if (ended.frames->is_users) AddSample(thread, ended.call.end_ns, open);
  }
  return open;
}

void PythonStacks::Enter(const PythonCall& call, absl::string_view text) {
  std::vector<Open>& open = OpenAround(call.thread, call.start_ns, call.end_ns);
  const Frames& frames = FramesOf(call, text);
  const auto [path, added] = paths_.try_emplace(
      {open.empty() ? 0 : open.back().path, call.text, call.is_whole_stack}, path_stacks_.size());
  if (added) path_stacks_.emplace_back();
  open.push_back(
      {call, &frames, path->second, frames.is_users || (!open.empty() && open.back().is_in_users)});
  if (frames.is_users) AddSample(call.thread, call.start_ns, open);
}

void PythonStacks::Finish() {
  for (const auto& [thread, open] : threads_) OpenAround(thread, INT64_MAX, INT64_MAX);
}

// It lasts until the next. The trace does not say whether the thread runs or waits.
void PythonStacks::AddSample(int64_t thread, int64_t time_ns, const std::vector<Open>& open) {
  const bool is_users = !open.empty() && open.back().is_in_users;
  builder_.events().notes.push_back(
      {.start_ns = time_ns,
       .end_ns = time_ns,
       .thread = thread,
       .type = Note::kSample,
       .stack = is_users ? IdOf(open) : 0,
       .state = static_cast<int64_t>(is_users ? HostState::kUnknown : HostState::kNotSampled),
       .content = {}});
}

const PythonStacks::Frames& PythonStacks::FramesOf(const PythonCall& call, absl::string_view text) {
  const auto [entry, added] = frames_.try_emplace(call.text);
  Frames& frames = entry->second;
  const auto add = [&](absl::string_view one) {
    const v1::Frame frame = ParseFrame(one);
    frames.is_users = frames.is_users || IsUserCode(frame);
    frames.ids.push_back(builder_.details().FrameId(frame));
  };
  if (added && !call.is_whole_stack) add(text);
  if (added && call.is_whole_stack) {
    for (const absl::string_view one : absl::StrSplit(text, ';', absl::SkipWhitespace())) add(one);
  }
  return frames;
}

EntryId PythonStacks::StackAround(int64_t thread, int64_t start_ns, int64_t end_ns) {
  return IdOf(OpenAround(thread, start_ns, end_ns));
}

EntryId PythonStacks::IdOf(const std::vector<Open>& open) {
  std::optional<EntryId>& stack = path_stacks_[open.empty() ? 0 : open.back().path];
  if (stack) return *stack;
  std::vector<uint32_t> frames;
  for (auto call = open.rbegin(); call != open.rend() && frames.size() < kMaxFrames; ++call) {
    frames.insert(frames.end(), call->frames->ids.begin(), call->frames->ids.end());
    if (call->call.is_whole_stack) break;
  }
  return stack.emplace(IdOf(frames));
}

EntryId PythonStacks::IdOf(const std::vector<v1::Frame>& frames) {
  std::vector<uint32_t> ids;
  ids.reserve(frames.size());
  for (const v1::Frame& frame : frames) ids.push_back(builder_.details().FrameId(frame));
  return IdOf(ids);
}

EntryId PythonStacks::IdOf(const std::vector<uint32_t>& frames) {
  if (frames.empty()) return 0;
  const auto [entry, added] = stacks_.try_emplace(frames, stacks_.size() + 1);
  if (added) builder_.details().AddStack(static_cast<uint32_t>(entry->second), frames);
  return entry->second;
}

}  // namespace brick

#include "collector/service/relay/stack_table.h"

#include <algorithm>
#include <utility>

namespace brick::relay {
namespace {

constexpr size_t kMaxCallStacks = 1 << 16;
constexpr size_t kMaxSampleStacks = 1 << 15;
constexpr size_t kMaxPythonFrames = 1 << 18;

std::vector<uint64_t> WordsOf(std::string_view text) {
  std::vector<uint64_t> words(text.size() / sizeof(uint64_t));
  text.copy(reinterpret_cast<char*>(words.data()), words.size() * sizeof(uint64_t));
  return words;
}

}  // namespace

void StackTable::AddObject(const ring::Object& object, std::string_view path) {
  const code::LoadedObject loaded{
      std::string(path), {object.build_id.data(), object.build_id.size()},
      object.start,      object.end,
      object.bias,       object.loads};
  objects_.Add(loaded);
  worker_.AddObject(loaded);
}

void StackTable::AddPythonFrame(const ring::PythonFrame& frame, std::string_view text) {
  if (python_frames_.size() == kMaxPythonFrames || python_frames_.contains(frame.word)) return;
  const size_t end = std::min(text.find('\0'), text.size());
  auto made = std::make_shared<v1::Frame>();
  made->set_python(true);
  made->set_function(std::string(text.substr(0, end)));
  made->set_file(std::string(text.substr(std::min(end + 1, text.size()))));
  made->set_line(static_cast<uint32_t>(frame.line));
  python_frames_[frame.word] = std::move(made);
}

EntryId StackTable::Add(const std::vector<uint64_t>& words, uint64_t loads, uint64_t interpreter) {
  code::RawStack stack{{}, loads, interpreter};
  for (const uint64_t word : words) {
    if ((word & ring::PythonFrame::kMark) == 0) {
      stack.entries.emplace_back(word);
    } else if (const auto frame = python_frames_.find(word); frame != python_frames_.end()) {
      stack.entries.emplace_back(frame->second);
    }
  }
  worker_.Symbolize(static_cast<uint32_t>(++last_id_), std::move(stack));
  return last_id_;
}

void StackTable::AddStack(const ring::Stack& stack, std::string_view text) {
  if (of_calls_.contains(stack.id)) return;
  if (of_calls_.size() == kMaxCallStacks) {
    is_full_ = true;
    return;
  }
  of_calls_[stack.id] = Add(WordsOf(text), stack.loads, stack.interpreter);
}

EntryId StackTable::IdOf(uint64_t host_id) const {
  const auto stack = host_id != 0 ? of_calls_.find(host_id) : of_calls_.end();
  return stack == of_calls_.end() ? 0 : stack->second;
}

EntryId StackTable::IdOf(const ring::Sample& sample, std::string_view text) {
  if (sample.stack != 0) return IdOf(sample.stack);
  const std::string_view python = text.substr(0, sample.python_frames * sizeof(uint64_t));
  text.remove_prefix(python.size());
  std::vector<uint64_t> words = unwinder_.Unwind(
      {sample.program_counter, sample.stack_pointer, {text.data(), text.size()}}, sample.loads);
  // Only the native frames inside the innermost Python frame have a known place among those.
  if (const code::LoadedObject* interpreter = objects_.At(sample.interpreter, sample.loads);
      interpreter != nullptr && !python.empty()) {
    words.erase(std::ranges::find_if(words, [&](uint64_t at) { return interpreter->Holds(at); }),
                words.end());
  }
  std::ranges::copy(WordsOf(python), std::back_inserter(words));
  if (words.empty()) return 0;
  const size_t key = absl::Hash<std::vector<uint64_t>>()(words);
  if (const auto known = of_samples_.find(key); known != of_samples_.end()) return known->second;
  if (of_samples_.size() == kMaxSampleStacks) {
    is_full_ = true;
    return 0;
  }
  return of_samples_[key] = Add(words, sample.loads, sample.interpreter);
}

}  // namespace brick::relay

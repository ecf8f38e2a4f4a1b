#include "collector/code/symbolizer.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include <algorithm>

namespace brick::code {
namespace {

// The profiler, and CUDA as shared libraries.
bool IsPlumbing(const std::string& path) {
  static const auto& pattern =
      *new RE2(R"(/lib(brick|cupti|cuda|cudart|[at]san)(-\w+)?\.so[.\d]*$)");
  return RE2::PartialMatch(path, pattern);
}

// It only starts threads, and its debug information takes long to load.
bool IsCLibrary(const std::string& path) { return absl::StrContains(path, "/libc.so"); }

// CPython as a program or a library, its own modules, and what ctypes calls through.
bool IsPythons(const std::string& path) {
  static const auto& pattern =
      *new RE2(R"(/((lib)?python[.\d]*\w?(\.so[.\d]*)?|lib-dynload/[^/]*|libffi[^/]*)$)");
  return RE2::PartialMatch(path, pattern);
}

// For a program of another name that has the interpreter linked in.
bool IsPythons(const v1::Frame& frame) {
  static const auto& function = *new RE2("^(_?Py|pymain_|$)");
  static const auto& file = *new RE2(R"((^|/)(Objects|Python|Modules|Include)/.*\.[ch]$)");
  return RE2::PartialMatch(frame.function(), function) || RE2::PartialMatch(frame.file(), file);
}

// Without its namespaces, template arguments and parameters.
std::string BareName(const v1::Frame& frame) {
  static const auto& size_first = *new RE2(R"(L?(\d+))");
  absl::string_view name = frame.function();
  const bool is_nested = absl::ConsumePrefix(&name, "_ZN");
  if (!is_nested && !absl::ConsumePrefix(&name, "_Z"))
    return std::string(name.substr(0, name.find('<')));
  re2::StringPiece rest(name.data(), name.size());
  std::string last;
  for (size_t size = 0; (last.empty() || is_nested) && RE2::Consume(&rest, size_first, &size) &&
                        size <= rest.size();) {
    last.assign(rest.data(), size);
    rest.remove_prefix(size);
  }
  return last;
}

// A static CUDA runtime, its inline wrappers, and the stubs that nvcc writes.
bool IsPlumbing(const v1::Frame& frame) {
  static const auto& pattern = *new RE2(
      "^(__cuda|libcudart_static|__device_stub_|__wrapper__device_stub_|"
      "cuda(Launch|Mem|Malloc|Free|Stream|Event|Graph|Device|Func|Host|Set))");
  return RE2::PartialMatch(BareName(frame), pattern) ||
         absl::StartsWith(frame.function(), "_ZN6cudart");
}

// nvcc also writes a host function with the kernel's own name. It calls __device_stub__Z7rmsnormPf,
// or __wrapper__device_stub_gemv for a template.
bool IsHostSideOfKernel(const v1::Frame& frame, const v1::Frame& callee) {
  const std::string name = BareName(frame);
  const std::string stub = BareName(callee);
  return !name.empty() && absl::StrContains(stub, "__device_stub_") &&
         (absl::EndsWith(stub, "stub_" + name) ||
          absl::StrContains(stub, absl::StrCat(name.size(), name)));
}

void DropPlumbing(std::vector<v1::Frame>& frames) {
  size_t first = 0;
  while (first < frames.size() && !frames[first].python() && IsPlumbing(frames[first])) ++first;
  if (first > 0 && first < frames.size() && IsHostSideOfKernel(frames[first], frames[first - 1]))
    ++first;
  frames.erase(frames.begin(), frames.begin() + static_cast<ptrdiff_t>(first));
}

}  // namespace

std::vector<v1::Frame> Symbolizer::FramesAt(const LoadedObject* object, uint64_t address,
                                            bool by_name) {
  if (object != nullptr && by_name && !IsCLibrary(object->path)) {
    return files_.try_emplace({object->path, object->build_id}, object->path, object->build_id)
        .first->second.FramesAt(address - object->bias);
  }
  v1::Frame frame;
  frame.set_object(object != nullptr ? object->path : "");
  frame.set_offset(address - (object != nullptr ? object->bias : 0));
  return {frame};
}

std::vector<v1::Frame> Symbolizer::Symbolize(const RawStack& stack, bool by_name) {
  const bool has_python = std::ranges::any_of(
      stack.entries, [](const auto& entry) { return !std::holds_alternative<uint64_t>(entry); });
  std::vector<v1::Frame> frames;
  for (const auto& entry : stack.entries) {
    const uint64_t* address = std::get_if<uint64_t>(&entry);
    if (address == nullptr) {
      frames.push_back(*std::get<1>(entry));
      continue;
    }
    const LoadedObject* object = objects_.At(*address, stack.loads);
    if (object != nullptr &&
        ((frames.empty() && IsPlumbing(object->path)) || (has_python && IsPythons(object->path))))
      continue;
    const bool has_interpreter =
        has_python && object != nullptr && object->Holds(stack.interpreter);
    for (v1::Frame& frame : FramesAt(object, *address, by_name)) {
      if (!has_interpreter || !IsPythons(frame)) frames.push_back(std::move(frame));
    }
    if (!frames.empty() && !frames.back().python() && frames.back().function() == "main") break;
  }
  DropPlumbing(frames);
  // Where `main` has no name: the program's entry point, and the C library that it calls.
  const auto is_in_c = [](const v1::Frame& frame) { return IsCLibrary(frame.object()); };
  if (frames.size() > 2 && frames.back().function() != "main" && !frames.back().python() &&
      is_in_c(frames[frames.size() - 2]) && !std::all_of(frames.begin(), frames.end() - 1, is_in_c))
    frames.pop_back();
  while (frames.size() > 1 && IsCLibrary(frames.back().object())) frames.pop_back();
  return frames;
}

int64_t Symbolizer::ModifiedSeconds(const std::string& object) const {
  const auto file = files_.lower_bound({object, ""});
  return file == files_.end() || file->first.first != object ? 0 : file->second.modified_s();
}

}  // namespace brick::code

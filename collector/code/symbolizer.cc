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
      *new RE2(R"(/lib(brick|cupti|cuda|cudart|unwind|[at]san)(-\w+)?\.so[.\d]*$)");
  return RE2::PartialMatch(path, pattern);
}

// It only starts threads, and its debug information takes long to load.
bool IsCLibrary(const std::string& path) { return absl::StrContains(path, "/libc.so"); }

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
  while (first < frames.size() && IsPlumbing(frames[first])) ++first;
  if (first > 0 && first < frames.size() && IsHostSideOfKernel(frames[first], frames[first - 1]))
    ++first;
  frames.erase(frames.begin(), frames.begin() + static_cast<ptrdiff_t>(first));
}

}  // namespace

const Symbolizer::Object* Symbolizer::ObjectAt(uint64_t address, uint64_t loads) const {
  const auto object = std::find_if(objects_.rbegin(), objects_.rend(), [&](const Object& other) {
    return other.start <= address && address < other.end && other.loads <= loads;
  });
  return object != objects_.rend() ? &*object : nullptr;
}

std::vector<v1::Frame> Symbolizer::Symbolize(std::span<const uint64_t> addresses, uint64_t loads,
                                             bool by_name) {
  std::vector<v1::Frame> frames;
  for (const uint64_t address : addresses) {
    const Object* object = ObjectAt(address, loads);
    if (object != nullptr && frames.empty() && IsPlumbing(object->path)) continue;
    if (object == nullptr || !by_name || IsCLibrary(object->path)) {
      v1::Frame& frame = frames.emplace_back();
      frame.set_object(object != nullptr ? object->path : "");
      frame.set_offset(address - (object != nullptr ? object->bias : 0));
      continue;
    }
    SymbolFile& file =
        files_.try_emplace({object->path, object->build_id}, object->path, object->build_id)
            .first->second;
    std::ranges::copy(file.FramesAt(address - object->bias), std::back_inserter(frames));
    if (frames.back().function() == "main") break;
  }
  DropPlumbing(frames);
  // Where `main` has no name: the program's entry point, and the C library that it calls.
  if (frames.size() > 2 && frames.back().function() != "main" &&
      IsCLibrary(frames[frames.size() - 2].object()))
    frames.pop_back();
  while (frames.size() > 1 && IsCLibrary(frames.back().object())) frames.pop_back();
  return frames;
}

int64_t Symbolizer::ModifiedSeconds(const std::string& object) const {
  const auto file = files_.lower_bound({object, ""});
  return file == files_.end() || file->first.first != object ? 0 : file->second.modified_s();
}

}  // namespace brick::code

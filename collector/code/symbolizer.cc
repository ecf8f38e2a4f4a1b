#include "collector/code/symbolizer.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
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

// A static CUDA runtime, its inline wrappers, and the stubs that nvcc writes.
bool IsPlumbing(const v1::Frame& frame) {
  static const auto& pattern = *new RE2(
      R"((_ZL?\d+)?(__cuda|libcudart_static|__device_stub_|__wrapper__device_stub_|)"
      R"(cuda(Launch|Mem|Malloc|Free|Stream|Event|Graph|Device|Func|Host|Set)).*|_ZN6cudart.*)");
  return RE2::FullMatch(frame.function(), pattern);
}

// nvcc also writes a host function with the kernel's own name. It calls __device_stub__Z7rmsnormPf,
// or __wrapper__device_stub_gemv for a template.
bool IsHostSideOfKernel(const v1::Frame& frame, const v1::Frame& callee) {
  static const auto& stub_pattern = *new RE2(R"((?:__wrapper)?__device_stub_(\w+))");
  static const auto& sized_name = *new RE2(R"(^_ZN?L?(\d+)(\w+))");
  std::string stub;
  if (!RE2::PartialMatch(callee.function(), stub_pattern, &stub)) return false;
  std::string name = frame.function().substr(0, frame.function().find('<'));
  std::string rest;
  if (size_t size = 0; RE2::PartialMatch(name, sized_name, &size, &rest))
    name = rest.substr(0, size);
  return !name.empty() &&
         (absl::StartsWith(stub, name) || absl::StrContains(stub, absl::StrCat(name.size(), name)));
}

void DropPlumbing(std::vector<v1::Frame>& frames) {
  size_t first = 0;
  while (first < frames.size() && IsPlumbing(frames[first])) ++first;
  if (first > 0 && first < frames.size() && IsHostSideOfKernel(frames[first], frames[first - 1]))
    ++first;
  frames.erase(frames.begin(), frames.begin() + static_cast<ptrdiff_t>(first));
}

}  // namespace

void Symbolizer::AddObject(const Object& object) {
  auto old = objects_.upper_bound(object.start);
  while (old != objects_.end() && old->second.start < object.end) old = objects_.erase(old);
  objects_[object.end] = object;
}

const Symbolizer::Object* Symbolizer::ObjectAt(uint64_t address) const {
  const auto entry = objects_.upper_bound(address);
  return entry != objects_.end() && entry->second.start <= address ? &entry->second : nullptr;
}

std::vector<v1::Frame> Symbolizer::Symbolize(std::span<const uint64_t> addresses, bool by_name) {
  std::vector<v1::Frame> frames;
  for (const uint64_t address : addresses) {
    const Object* object = ObjectAt(address);
    if (object != nullptr && frames.empty() && IsPlumbing(object->path)) continue;
    if (object == nullptr || !by_name || IsCLibrary(object->path)) {
      v1::Frame& frame = frames.emplace_back();
      frame.set_object(object != nullptr ? object->path : "");
      frame.set_offset(address - (object != nullptr ? object->bias : 0));
      continue;
    }
    SymbolFile& file =
        files_.try_emplace(object->path, object->path, object->build_id).first->second;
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
  const auto file = files_.find(object);
  return file == files_.end() ? 0 : file->second.modified_s();
}

}  // namespace brick::code

#include "inject/capture/stacks/origin_recorder.h"

#include <cstring>
#include <utility>

namespace brick::capture {
namespace {

constexpr size_t kMaxPackedBytes = 32 << 10;

// `extra` is a list of keys and values that ends with a null key.
std::optional<std::string_view> PackedBuffer(void* const* extra) {
  const char* buffer = nullptr;
  const size_t* size = nullptr;
  for (; extra != nullptr && extra[0] != nullptr; extra += 2) {
    const auto key = reinterpret_cast<uintptr_t>(extra[0]);
    if (key == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT) {
      buffer = static_cast<const char*>(extra[1]);
    } else if (key == CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT) {
      size = static_cast<const size_t*>(extra[1]);
    } else {
      break;
    }
  }
  if (buffer == nullptr || size == nullptr || *size > kMaxPackedBytes) return std::nullopt;
  return std::string_view(buffer, *size);
}

}  // namespace

const Function* OriginRecorder::Cached(const FunctionTable& table, const void* handle) {
  if (const uint32_t generation = table.generation(); generation != generation_) {
    generation_ = generation;
    functions_.Clear();
  }
  const auto* function = functions_.Find(reinterpret_cast<uintptr_t>(handle));
  return function != nullptr ? function->get() : nullptr;
}

void OriginRecorder::Cache(const void* handle, std::shared_ptr<const Function> function) {
  functions_.Set(reinterpret_cast<uintptr_t>(handle), std::move(function));
}

bool OriginRecorder::Pack(const Function& function, const Launch& launch,
                          std::string_view& arguments) {
  if (const std::optional<std::string_view> buffer = PackedBuffer(launch.extra)) {
    arguments = *buffer;
    return true;
  }
  if (!function.parameters) return false;
  if (launch.arguments == nullptr) return function.parameters->empty();
  if (packed_.size() < function.argument_bytes) packed_.resize(function.argument_bytes);
  size_t end = 0;
  void* const* argument = launch.arguments;
  for (const auto [offset, size] : *function.parameters) {
    if (*argument == nullptr) return false;
    if (offset > end) std::memset(&packed_[end], 0, offset - end);
    // Nearly all have one of two sizes, which need no call.
    if (size == sizeof(uint64_t)) {
      std::memcpy(&packed_[offset], *argument, sizeof(uint64_t));
    } else if (size == sizeof(uint32_t)) {
      std::memcpy(&packed_[offset], *argument, sizeof(uint32_t));
    } else {
      std::memcpy(&packed_[offset], *argument, size);
    }
    end = offset + size;
    ++argument;
  }
  arguments = {packed_.data(), function.argument_bytes};
  return true;
}

bool OriginRecorder::Write(ring::Origin origin, const Function* function, const Launch* launch) {
  std::string_view arguments;
  if (function != nullptr) origin.function = function->id;
  if (function != nullptr && launch != nullptr && session_.settings().arguments != Sampling::kOff &&
      Pack(*function, *launch, arguments)) {
    origin.has_arguments = 1;
    origin.shape = launch->shape & 0x7fffffff;
  }
  return writer_.WriteWhole(origin, arguments);
}

}  // namespace brick::capture

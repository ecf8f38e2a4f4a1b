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

uint16_t WidthsOf(const Function& function) {
  if (!function.parameters || function.parameters->size() >= 16) return 0;
  uint32_t widths = 1;
  for (auto one = function.parameters->rbegin(); one != function.parameters->rend(); ++one) {
    if (one->size != sizeof(uint32_t) && one->size != sizeof(uint64_t)) return 0;
    widths = widths << 1 | (one->size == sizeof(uint64_t) ? 1 : 0);
  }
  return static_cast<uint16_t>(widths);
}

}  // namespace

const Function* OriginRecorder::Cached(const FunctionTable& table, const void* handle) {
  if (const uint32_t generation = table.generation(); generation != generation_) {
    generation_ = generation;
    functions_.Clear();
    DistrustPlaces();
  }
  const auto* function = functions_.Find(reinterpret_cast<uintptr_t>(handle));
  return function != nullptr ? function->get() : nullptr;
}

void OriginRecorder::Cache(const void* handle, std::shared_ptr<const Function> function) {
  functions_.Set(reinterpret_cast<uintptr_t>(handle), std::move(function));
  DistrustPlaces();
}

uint64_t OriginRecorder::FoldBytes(uint64_t hash, std::string_view bytes) {
  for (; bytes.size() >= sizeof(uint64_t); bytes.remove_prefix(sizeof(uint64_t)))
    hash = Fold(hash, Word<uint64_t>(bytes.data()));
  if (bytes.empty()) return hash;
  if (bytes.size() == sizeof(uint32_t)) return Fold(hash, Word<uint32_t>(bytes.data()));
  uint64_t rest = 0;
  for (const char byte : bytes) rest = rest << 8 | static_cast<unsigned char>(byte);
  return Fold(hash, rest);
}

[[gnu::noinline]] uint64_t OriginRecorder::ContentOfAny(const Function& function, uint64_t shape,
                                                        void* const* arguments,
                                                        void* const* extra) const {
  if (const std::optional<std::string_view> buffer = PackedBuffer(extra))
    return session_.settings().arguments != Sampling::kOff ? FoldBytes(shape, *buffer) : shape;
  if (!function.parameters || arguments == nullptr) return shape;
  uint64_t hash = shape;
  for (const ring::Parameter& parameter : *function.parameters) {
    const auto* bytes = static_cast<const char*>(*arguments++);
    if (bytes == nullptr) return ~shape;
    hash = FoldBytes(hash, {bytes, parameter.size});
  }
  return hash;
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

uint16_t OriginRecorder::Write(ring::Origin origin, const Function* function,
                               const Launch* launch) {
  std::string_view arguments;
  if (function != nullptr) origin.function = function->id;
  if (function != nullptr && launch != nullptr && session_.settings().arguments != Sampling::kOff &&
      Pack(*function, *launch, arguments)) {
    origin.has_arguments = 1;
    origin.shape = Mix(0, launch->shape) & 0x7fffffff;
  }
  return writer_.WriteWhole(origin, arguments) ? origin.number : 0;
}

// It counts a set that it has not seen. The relay keeps no more than any one thread has counted.
bool OriginRecorder::IsOverLimit(const Function& function, uint64_t shape, uint64_t content) {
  if (content == shape || session_.settings().arguments != Sampling::kSome) return false;
  const uint64_t shape_key = Mix(function.id, shape) | 1;
  uint16_t* count = set_counts_.Find(shape_key);
  if (count == nullptr) count = &set_counts_.Set(shape_key, 0);
  const uint64_t set_key = Mix(function.id, content) | 1;
  if (*count <= ring::Origin::kSetsPerShape && sets_.Find(set_key) == nullptr) {
    sets_.Set(set_key, true);
    ++*count;
  }
  return *count > ring::Origin::kSetsPerShape;
}

uint16_t OriginRecorder::Number(ring::Origin origin, const Function& function, const Launch& launch,
                                LastLaunch& last) {
  if (last_number_ + 1 == ring::Origin::kNumbers) {
    last_number_ = ring::Origin::kPassing;
    numbers_.Clear();
    DistrustPlaces();
  }
  last = {.key = Mix(function.id, origin.stack),
          .symbol = launch.symbol != nullptr ? launch.symbol : function.symbol_address,
          .function = &function,
          .widths = WidthsOf(function),
          .has_full_shapes = last.has_full_shapes};
  uint64_t content = ContentOf(launch, last);
  origin.is_over_limit = IsOverLimit(function, launch.shape, content);
  if (origin.is_over_limit) {
    content = launch.shape;
    last.has_full_shapes = 1;
  }
  if (!Recall(content, last)) {
    origin.number = ++last_number_;
    if (Write(origin, &function, origin.is_over_limit ? nullptr : &launch) == 0) return 0;
    numbers_.Set(Fold(last.key, content) | 1, origin.number);
    Recall(content, last);
  }
  last.era = era_;
  return last.number;
}

}  // namespace brick::capture

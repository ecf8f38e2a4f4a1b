// Records what one thread's calls launch: the kernel and its arguments.
//
// Each distinct launch is written once, under a number. It is known again by a hash of its kernel,
// stack, shape and arguments. Once a kernel has had all the sets that are kept of a shape, the
// arguments of that shape are not read any more.
#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>

#include "inject/capture/code/function_table.h"
#include "inject/capture/cupti/launch_parameters.h"
#include "inject/capture/session/key_map.h"
#include "inject/capture/session/session.h"

namespace brick::capture {

class OriginRecorder {
 public:
  // What one place in the program has launched last.
  struct LastLaunch {
    uint64_t content = 0;  // The hash of its shape, and of its arguments if those were read.
    uint64_t key = 0;      // Of its kernel and stack.
    const char* symbol = nullptr;
    const Function* function = nullptr;
    uint32_t era = 0;
    // If all its parameters have 4 or 8 bytes, a bit for each that says which, below one that is
    // set.
    uint16_t widths = 0;
    uint16_t number : 15 = 0;
    uint16_t has_full_shapes : 1 = 0;
  };

  OriginRecorder(Session& session, ring::Writer& writer) : session_(session), writer_(writer) {}

  // This thread's own copy of the table. Null if it lacks the handle.
  const Function* Cached(const FunctionTable& table, const void* handle);
  void Cache(const void* handle, std::shared_ptr<const Function> function);
  // Each place's next launch must go through Number.
  void DistrustPlaces() { ++era_; }

  // Adds the arguments, unless `launch` is null. Returns the origin's number, or 0 for lack of
  // room.
  uint16_t Write(ring::Origin origin, const Function* function, const Launch* launch);
  // The same, but one that the relay knows is not written again. `function` must be a cached one.
  uint16_t Number(ring::Origin origin, const Function& function, const Launch& launch,
                  LastLaunch& last);

  // The number of a launch that has been made from this place before, or 0.
  [[gnu::always_inline]] uint16_t Recognise(const Launch& launch, LastLaunch& last) {
    if (last.era != era_ || (launch.symbol != last.symbol && launch.symbol != nullptr)) return 0;
    if (last.content == launch.shape || (last.has_full_shapes != 0 && Recall(launch.shape, last)))
      return last.number;
    const uint64_t content = ContentOf(launch, last);
    return content == last.content || Recall(content, last) ? last.number : 0;
  }

 private:
  [[gnu::always_inline]] uint64_t ContentOf(const Launch& launch, const LastLaunch& last) const {
    if (last.widths == 0 || launch.extra != nullptr || launch.arguments == nullptr)
      return ContentOfAny(*last.function, launch.shape, launch.arguments, launch.extra);
    uint64_t hash = launch.shape;
    void* const* argument = launch.arguments;
    for (uint32_t widths = last.widths; widths != 1; widths >>= 1) {
      const auto* bytes = static_cast<const char*>(*argument++);
      if (bytes == nullptr) [[unlikely]]
        return ~launch.shape;
      hash = Diffuse(hash ^ ((widths & 1) != 0 ? Word<uint64_t>(bytes) : Word<uint32_t>(bytes)));
    }
    return hash;
  }
  template <typename Value>
  static Value Word(const char* bytes) {
    Value value = 0;
    std::memcpy(&value, bytes, sizeof(value));
    return value;
  }
  static uint64_t FoldBytes(uint64_t hash, std::string_view bytes);
  uint64_t ContentOfAny(const Function& function, uint64_t shape, void* const* arguments,
                        void* const* extra) const;

  bool Recall(uint64_t content, LastLaunch& last) {
    const uint16_t* number = numbers_.Find(Fold(last.key, content) | 1);
    if (number == nullptr) return false;
    last.content = content;
    last.number = *number & (ring::Origin::kNumbers - 1);
    return true;
  }
  bool IsOverLimit(const Function& function, uint64_t shape, uint64_t content);
  bool Pack(const Function& function, const Launch& launch, std::string_view& arguments);

  Session& session_;
  ring::Writer& writer_;
  uint32_t generation_ = 0;
  KeyMap<std::shared_ptr<const Function>> functions_;
  uint32_t era_ = 1;
  KeyMap<uint16_t> numbers_;
  uint16_t last_number_ = ring::Origin::kPassing;
  KeyMap<bool> sets_;
  KeyMap<uint16_t> set_counts_;  // By kernel and shape.
  std::string packed_;
};

}  // namespace brick::capture

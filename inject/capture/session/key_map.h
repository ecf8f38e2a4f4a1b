// The hash and the table of the launch path, where std::unordered_map's division would be felt.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <utility>
#include <vector>

namespace brick::capture {

inline constexpr uint64_t kSpread = 0x9e3779b97f4a7c15;

inline uint64_t Mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * kSpread;
  return hash ^ hash >> 32;
}

// Each bit of the result depends on all bits of `value`.
inline uint64_t Diffuse(uint64_t value) {
  __extension__ const auto product = static_cast<unsigned __int128>(value) * kSpread;
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

// For a long run of values: their multiplications do not wait for each other.
inline uint64_t Fold(uint64_t hash, uint64_t value) { return std::rotl(hash, 23) + Diffuse(value); }

inline uint64_t Mix(uint64_t hash, std::string_view bytes) {
  hash = Mix(hash, bytes.size());
  uint64_t word = 0;
  for (; bytes.size() >= sizeof(word); bytes.remove_prefix(sizeof(word))) {
    std::memcpy(&word, bytes.data(), sizeof(word));
    hash = Mix(hash, word);
  }
  for (const char byte : bytes) word = word << 8 | static_cast<unsigned char>(byte);
  return Mix(hash, word);
}

// Keys are never 0. When it is full, it forgets everything.
template <typename Value>
class KeyMap {
 public:
  Value* Find(uint64_t key) {
    Slot& slot = SlotOf(key);
    return slot.first != 0 ? &slot.second : nullptr;
  }

  Value& Set(uint64_t key, Value value) {
    if (2 * size_ >= kMaxSlots) Clear();
    // A small table is kept emptier, as a second probe is a mispredicted branch.
    if ((slots_.size() < kSparseSlots ? 8 : 2) * size_ >= slots_.size()) {
      mask_ = 2 * slots_.size() - 1;
      for (Slot& slot : std::exchange(slots_, std::vector<Slot>(mask_ + 1))) {
        if (slot.first != 0) SlotOf(slot.first) = std::move(slot);
      }
    }
    Slot& slot = SlotOf(key);
    if (slot.first == 0) ++size_;
    slot = {key, std::move(value)};
    return slot.second;
  }

  void Clear() { *this = {}; }

 private:
  using Slot = std::pair<uint64_t, Value>;
  static constexpr size_t kMaxSlots = 1 << 17;
  static constexpr size_t kSparseSlots = 1 << 12;

  Slot& SlotOf(uint64_t key) {
    for (uint64_t at = key * kSpread >> 40;; ++at) {
      Slot& slot = slots_[at & mask_];
      if (slot.first == key || slot.first == 0) return slot;
    }
  }

  size_t mask_ = 15;
  std::vector<Slot> slots_ = std::vector<Slot>(mask_ + 1);
  size_t size_ = 0;
};

}  // namespace brick::capture

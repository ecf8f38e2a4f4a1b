// A map from a dictionary's ids. They count from 1, but a file may hold any number.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <vector>

namespace brick {

template <typename Value>
class IdMap {
 public:
  // A new one is value-initialised. The reference lasts until the next call.
  Value& operator[](int64_t id) {
    const auto index = static_cast<uint64_t>(id);
    if (index < low_size_) [[likely]]
      return low_[index];
    return Add(id);
  }
  Value Get(int64_t id) const {
    if (static_cast<uint64_t>(id) < low_size_) return low_[static_cast<uint64_t>(id)];
    const auto entry = high_.find(id);
    return entry != high_.end() ? entry->second : Value();
  }

 private:
  static constexpr uint64_t kLowIds = 1 << 14;

  [[gnu::noinline]] Value& Add(int64_t id) {
    const auto index = static_cast<uint64_t>(id);
    if (index >= kLowIds) return high_[id];
    low_.resize(low_size_ = index + 1);
    return low_.back();
  }

  std::vector<Value> low_;
  size_t low_size_ = 0;  // The vector's own would cost a division.
  absl::flat_hash_map<int64_t, Value> high_;
};

}  // namespace brick

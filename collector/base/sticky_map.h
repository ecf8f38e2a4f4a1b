// A map for keys that mostly repeat from one event to the next: a thread, a stream or a device.
#pragma once

#include <absl/container/node_hash_map.h>

#include <utility>

namespace brick {

template <typename Key, typename Value>
class StickyMap {
 public:
  StickyMap() = default;
  StickyMap(StickyMap&& other) noexcept : map_(std::move(other.map_)) { other.last_ = nullptr; }
  StickyMap& operator=(StickyMap&& other) noexcept {
    map_ = std::move(other.map_);
    last_ = other.last_ = nullptr;
    return *this;
  }
  ~StickyMap() = default;

  // The reference stays valid.
  Value& operator[](const Key& key) {
    if (last_ != nullptr && key == last_key_) [[likely]]
      return *last_;
    return LookUp(key);
  }

  const absl::node_hash_map<Key, Value>& all() const { return map_; }

 private:
  [[gnu::noinline]] Value& LookUp(Key key) {
    last_key_ = key;
    return *(last_ = &map_[key]);
  }

  Key last_key_{};
  Value* last_ = nullptr;
  absl::node_hash_map<Key, Value> map_;
};

}  // namespace brick

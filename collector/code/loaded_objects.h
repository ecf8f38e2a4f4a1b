// The program and the libraries that a process has had in memory.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <string>

namespace brick::code {

struct LoadedObject {
  bool Holds(uint64_t address) const { return start <= address && address < end; }

  std::string path;
  std::string build_id;
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t bias = 0;
  uint64_t loads = 0;  // How many objects the process had loaded when it was seen.
};

class LoadedObjects {
 public:
  void Add(const LoadedObject& object) { objects_.push_back(object); }

  // The latest object up to `loads` that holds the address, or null. It stays where it is.
  const LoadedObject* At(uint64_t address, uint64_t loads) const {
    const auto object = std::find_if(objects_.rbegin(), objects_.rend(), [&](const auto& other) {
      return other.Holds(address) && other.loads <= loads;
    });
    return object != objects_.rend() ? &*object : nullptr;
  }

 private:
  std::deque<LoadedObject> objects_;
};

}  // namespace brick::code

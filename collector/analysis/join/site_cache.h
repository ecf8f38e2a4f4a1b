// What a reader of columns has worked out about each site.
#pragma once

#include <cstdint>
#include <vector>

#include "collector/analysis/join/columns.h"

namespace brick {

template <typename Value>
class SiteCache {
 public:
  // `make` returns the value for a new site. The reference lasts until the next call.
  template <typename Make>
  Value& Get(const WorkSite& site, Make make) {
    if (site.number < size_) [[likely]] {
      if (Entry& entry = entries_[site.number]; entry.site == site.id) [[likely]]
        return entry.value;
    }
    return Add(site, make);
  }
  Value& Get(const WorkSite& site) {
    return Get(site, [] { return Value{}; });
  }
  // Numbers are reused, so this is the value of whichever site had the number last.
  Value& ByNumber(uint32_t number) { return entries_[number].value; }

 private:
  struct Entry {
    uint64_t site = 0;
    Value value = {};
  };

  template <typename Make>
  [[gnu::noinline]] Value& Add(const WorkSite& site, Make make) {
    if (site.number >= size_) entries_.resize(size_ = site.number + 1);
    return (entries_[site.number] = {site.id, make()}).value;
  }

  std::vector<Entry> entries_;
  size_t size_ = 0;  // The vector's own would cost a division.
};

}  // namespace brick

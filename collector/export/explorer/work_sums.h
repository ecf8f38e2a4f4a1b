// The GPU time that the report's tables count, by name, brick, stack and process. Each piece of
// work in the page knows its sum, so a row or a frame that is made of sums knows its events.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <tuple>

#include "collector/analysis/summary/subset.h"
#include "collector/export/explorer/catalog.h"

namespace brick::explorer {

class WorkSums {
 public:
  WorkSums(Walk& walk, const Subset::Filter& filter, Catalog& catalog, v1::Explorer& data)
      : walk_(walk), subset_(walk, filter), catalog_(catalog), data_(data) {}

  // For timed work. Returns the position of its sum, unless the filter leaves it out.
  std::optional<uint32_t> Add(size_t process, const PlacedWork& placed,
                              std::optional<uint32_t> stack);

 private:
  Walk& walk_;
  Subset subset_;
  Catalog& catalog_;
  v1::Explorer& data_;
  // By stack, kernel, the work's serial and brick.
  absl::flat_hash_map<
      std::tuple<std::optional<uint32_t>, std::optional<uint32_t>, uint32_t, uint32_t>, int>
      positions_;
};

}  // namespace brick::explorer

#pragma once

#include <utility>

#include "collector/base/turns.h"

namespace brick {

// Calls `make` for each item on up to `most_threads` threads, and `take` for each result in the
// items' order. No more results are in memory than there are threads.
template <typename Items, typename Make, typename Take>
void MapInOrder(const Items& items, size_t most_threads, Make make, Take take) {
  auto next = items.begin();
  Turn::TakeAll(CoresUpTo(most_threads), [&](Turn& turn) {
    auto item = items.end();
    turn.Stage([&] { item = next != items.end() ? next++ : next; });
    if (item == items.end()) return false;
    auto result = make(*item);
    turn.Stage([&] { take(std::move(result)); });
    return true;
  });
}

}  // namespace brick

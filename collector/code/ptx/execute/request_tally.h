// Counts what each of a warp's requests costs: sectors of global memory, or passes over the banks
// of shared memory.
//
// A request's addresses all move together along an axis of the sweep, so its cost depends only on
// where they fall within a sector. It is worked out for each such phase that the slopes can reach,
// and when an axis closes, the phases that it passes through are added up.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "collector/code/ptx/execute/value.h"

namespace brick::ptx {

struct RequestSums {
  void Add(const RequestSums& more, double times);

  double requests = 0;
  double transactions = 0;  // Sectors, or passes over the banks.
  double fewest = 0;        // The transactions that the same bytes need at best.
  double ways = 0;          // The sum of each request's transactions over its fewest.
};

class RequestTally {
 public:
  // A position in Program::requests, and the space that it has reached.
  using Key = std::pair<uint32_t, Space>;

  // `address` is known in all of `lanes`. Returns the steps that it took.
  uint64_t Add(const RequestSite& site, uint32_t index, const Value& address, uint64_t offset,
               Mask lanes, Axes live);
  // Its addresses, its lanes or how often it runs depend on data.
  void AddUnknown(uint32_t index) { unknown_.insert(index); }

  size_t size() const { return entries_.size(); }
  // Makes the entries from `first` on stand for the whole of an axis.
  void Fold(size_t first, size_t axis, uint64_t length);
  // Joins those from `first` on that are alike, if there are many.
  void Tidy(size_t first);

  // Once every axis has been folded.
  void AddTo(std::map<Key, RequestSums>& sums, std::set<uint32_t>& unknown, double times) const;

 private:
  static constexpr size_t kSectorBytes = 32;

  struct Entry {
    Key key;
    std::array<uint8_t, kAxes> shifts;  // The slopes, modulo a sector.
    // For each multiple of the largest power of two that divides the shifts it began with.
    std::vector<RequestSums> phases;
  };

  void Join(size_t first);

  std::vector<Entry> entries_;
  size_t tidy_size_ = 0;
  std::set<uint32_t> unknown_;
};

}  // namespace brick::ptx

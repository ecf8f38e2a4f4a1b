// Which write each byte of memory holds.
//
// An exact write hides the writes before it. One that may not happen hides nothing, unless its
// kernel also reads those bytes: it then carries what they held, and stands for other such writes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <vector>

#include "collector/analysis/dataflow/uses.h"

namespace brick::dataflow {

struct Write {
  size_t operation = 0;
  const Use* use = nullptr;
  bool carries = false;
};

struct Source {
  std::optional<size_t> write;  // None for what was there before the first.
  double bytes = 0;
  UseBasis basis = UseBasis::kExact;
  Span span = {};
};

class LastWriters {
 public:
  void Add(const Write& write);
  // Latest first. An address that is freed and allocated again has no writer.
  std::vector<Source> SourcesOf(const Use& read);

  const std::vector<Write>& writes() const { return writes_; }
  // Of their union. Nothing if it takes too long to measure.
  std::optional<double> Measure(std::initializer_list<const ByteSet*> sets);

 private:
  bool Covers(const ByteSet& outer, const ByteSet& inner);
  // Nothing if it is not known.
  std::optional<double> Shared(const ByteSet& a, const ByteSet& b, const ByteSet& hidden);

  std::vector<Write> writes_;
  std::map<uint32_t, std::vector<size_t>> live_;  // By allocation, earliest first.
  uint64_t spent_ = 0;
};

}  // namespace brick::dataflow

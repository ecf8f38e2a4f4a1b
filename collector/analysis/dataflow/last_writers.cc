#include "collector/analysis/dataflow/last_writers.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace brick::dataflow {
namespace {

// In the evaluator's steps, for one union and for all. Past that, only simple ones are measured.
constexpr uint64_t kUnionBudget = 2'000'000;
constexpr uint64_t kAllUnionsBudget = 200'000'000;
constexpr uint64_t kLeastUnionBudget = 200;

// Of the writes that may not happen and lie within a later one, the latest are kept.
constexpr size_t kMaxInexactWrites = 16;

bool IsExact(const Write& write) { return write.use->basis == UseBasis::kExact; }

bool Hides(const Write& later, bool earlier_is_exact) {
  return IsExact(later) || (later.carries && !earlier_is_exact);
}

}  // namespace

std::optional<double> LastWriters::Measure(std::initializer_list<const ByteSet*> sets) {
  std::vector<ptx::Box> boxes;
  for (const ByteSet* set : sets)
    boxes.insert(boxes.end(), set->boxes().begin(), set->boxes().end());
  ptx::Budget budget(spent_ < kAllUnionsBudget ? kUnionBudget : kLeastUnionBudget);
  const std::optional<double> bytes = ptx::UnionBytes(std::move(boxes), budget);
  spent_ += budget.spent();
  return bytes;
}

bool LastWriters::Covers(const ByteSet& outer, const ByteSet& inner) {
  if (inner.span().Within(outer.span()).size() < inner.span().size()) return false;
  const std::optional<double> both = Measure({&outer, &inner});
  return both && both == Measure({&outer});
}

// The bytes in both `a` and `b` and not in `hidden`, by inclusion and exclusion.
std::optional<double> LastWriters::Shared(const ByteSet& a, const ByteSet& b,
                                          const ByteSet& hidden) {
  const std::optional<double> with_a = Measure({&a, &hidden});
  const std::optional<double> with_b = Measure({&b, &hidden});
  const std::optional<double> with_both = Measure({&a, &b, &hidden});
  const std::optional<double> alone = Measure({&hidden});
  if (!with_a || !with_b || !with_both || !alone) return std::nullopt;
  return *with_a + *with_b - *with_both - *alone;
}

void LastWriters::Add(const Write& write) {
  std::vector<size_t>& live = live_[write.use->allocation.number];
  size_t inexact = 0;
  for (size_t i = live.size(); i-- > 0;) {
    const Write& earlier = writes_[live[i]];
    if (!Covers(write.use->bytes, earlier.use->bytes)) continue;
    if (Hides(write, IsExact(earlier)) || (!IsExact(earlier) && ++inexact == kMaxInexactWrites))
      live.erase(live.begin() + static_cast<ptrdiff_t>(i));
  }
  live.push_back(writes_.size());
  writes_.push_back(write);
}

std::vector<Source> LastWriters::SourcesOf(const Use& read) {
  std::vector<Source> sources;
  std::vector<const Write*> later;
  const auto add = [&](std::optional<size_t> id, const ByteSet& bytes, UseBasis basis) {
    Source source{id, 0, std::max(read.basis, basis), bytes.span().Within(read.bytes.span())};
    if (read.allocation.number != 0) source.span = source.span.Within(read.allocation.span);
    ByteSet hidden;
    ByteSet doubted;
    UseBasis doubt = UseBasis::kConditional;
    for (const Write* write : later) {
      if (!write->use->bytes.span().Meets(source.span)) continue;
      const bool hides = Hides(*write, id && basis == UseBasis::kExact);
      (hides ? hidden : doubted).Add(write->use->bytes);
      if (!hides && write->use->basis == UseBasis::kUncertain) doubt = UseBasis::kUncertain;
    }
    const std::optional<double> shared = Shared(read.bytes, bytes, hidden);
    source.span = hidden.Trim(source.span);
    if (shared == 0 || source.span.is_empty()) return false;
    source.bytes = shared.value_or(static_cast<double>(source.span.size()));
    if (!doubted.is_empty()) doubted.Add(hidden);
    if (!shared || (!doubted.is_empty() && Shared(read.bytes, bytes, doubted) != shared))
      source.basis = std::max(source.basis, doubt);
    sources.push_back(source);
    return true;
  };
  for (const size_t id : std::views::reverse(live_[read.allocation.number])) {
    const Write& write = writes_[id];
    if (!write.use->bytes.span().Meets(read.bytes.span())) continue;
    if (add(id, write.use->bytes, write.use->basis) || IsExact(write)) later.push_back(&write);
  }
  add(std::nullopt, read.bytes, UseBasis::kExact);
  return sources;
}

}  // namespace brick::dataflow

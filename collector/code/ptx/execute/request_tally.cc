#include "collector/code/ptx/execute/request_tally.h"

#include <algorithm>
#include <bit>
#include <span>
#include <tuple>

namespace brick::ptx {
namespace {

constexpr uint64_t kSector = 32;
constexpr uint64_t kBanks = 32;
constexpr uint64_t kBankBytes = 4;
constexpr uint32_t kWidestAccessBytes = 32;

RequestSums CostOf(double transactions, double fewest) {
  return {1, transactions, fewest, transactions / fewest};
}

RequestSums GlobalCost(const Lanes& addresses, Mask lanes, uint64_t shift, uint32_t bytes) {
  std::vector<uint64_t> starts;
  for (const size_t lane : Bits(lanes)) starts.push_back(addresses[lane] + shift);
  std::ranges::sort(starts);
  uint64_t sectors = 0;
  uint64_t used_bytes = 0;
  uint64_t end = 0;
  for (const uint64_t start : starts) {
    used_bytes += start + bytes - std::max(start, end);
    sectors += (start + bytes + kSector - 1) / kSector -
               std::max(start / kSector, (end + kSector - 1) / kSector);
    end = start + bytes;
  }
  const uint64_t fewest = std::max<uint64_t>(1, (used_bytes + kSector - 1) / kSector);
  return CostOf(static_cast<double>(sectors), static_cast<double>(fewest));
}

// One pass serves 128 bytes: a warp's 32-bit accesses, half a warp's 64-bit ones, or a quarter's
// 128-bit ones. Within such a group, each further word in a bank takes another pass. Lanes that
// read or write one word share it. Atomics on one word may wait for each other, but no layout of
// the banks would change that.
RequestSums SharedCost(const Lanes& addresses, Mask lanes, uint64_t shift, uint32_t bytes) {
  const uint64_t words = (bytes + kBankBytes - 1) / kBankBytes;
  const size_t group_lanes = kBanks / words;
  int passes = 0;
  int groups = 0;
  std::vector<uint64_t> touched;
  for (size_t first = 0; first < kWarpSize; first += group_lanes) {
    touched.clear();
    for (size_t lane = first; lane < std::min(first + group_lanes, kWarpSize); ++lane) {
      for (uint64_t i = 0; i < words && (lanes >> lane & 1) != 0; ++i)
        touched.push_back((addresses[lane] + shift) / kBankBytes + i);
    }
    if (touched.empty()) continue;
    std::ranges::sort(touched);
    touched.erase(std::unique(touched.begin(), touched.end()), touched.end());
    std::array<int, kBanks> in_bank{};
    for (const uint64_t word : touched) ++in_bank[word % kBanks];
    passes += std::ranges::max(in_bank);
    ++groups;
  }
  return CostOf(passes, groups);
}

}  // namespace

void RequestSums::Add(const RequestSums& more, double times) {
  requests += more.requests * times;
  transactions += more.transactions * times;
  fewest += more.fewest * times;
  ways += more.ways * times;
}

uint64_t RequestTally::Add(const RequestSite& site, uint32_t index, const Value& address,
                           uint64_t offset, Mask lanes, Axes live) {
  const uint32_t bytes = std::min(site.bytes, kWidestAccessBytes);
  // A shared address has 32 bits, whatever its register holds above them.
  Lanes addresses = address.lanes;
  std::array<Mask, 2> in_space{};
  constexpr std::array kSpaces = {Space::kGlobal, Space::kShared};
  for (const size_t lane : Bits(lanes)) {
    addresses[lane] += offset;
    const Space space = site.space != Space::kGeneric ? site.space : SpaceAt(addresses[lane]);
    if (space == Space::kShared) addresses[lane] &= UINT32_MAX;
    for (size_t i = 0; i < kSpaces.size(); ++i)
      in_space[i] |= (space == kSpaces[i] ? 1U : 0) << lane;
  }
  uint64_t steps = 0;
  for (size_t i = 0; i < kSpaces.size(); ++i) {
    if (in_space[i] == 0) continue;
    const bool is_shared = kSpaces[i] == Space::kShared;
    Entry& entry = entries_.emplace_back(Entry{{index, kSpaces[i]}, {}, {}});
    uint64_t all_shifts = kSectorBytes;
    for (const size_t axis : Bits(address.moving & live)) {
      // A move by whole words only turns the banks round.
      entry.shifts[axis] = static_cast<uint8_t>(static_cast<uint64_t>(address.slopes[axis]) %
                                                (is_shared ? kBankBytes : kSectorBytes));
      all_shifts |= entry.shifts[axis];
    }
    for (uint64_t shift = 0; shift < kSectorBytes;
         shift += uint64_t{1} << std::countr_zero(all_shifts)) {
      entry.phases.push_back(is_shared ? SharedCost(addresses, in_space[i], shift, bytes)
                                       : GlobalCost(addresses, in_space[i], shift, bytes));
      steps += 16;
    }
  }
  return steps;
}

void RequestTally::Fold(size_t first, size_t axis, uint64_t length) {
  for (Entry& entry : std::span(entries_).subspan(first)) {
    const size_t count = entry.phases.size();
    const size_t step = std::exchange(entry.shifts[axis], 0) * count / kSectorBytes;
    if (length == 1) continue;
    std::vector<RequestSums> folded(count);
    // The phases repeat after `count` steps.
    for (uint64_t i = 0; i < std::min<uint64_t>(count, length); ++i) {
      const uint64_t times = (length - i + count - 1) / count;
      for (size_t phase = 0; phase < count; ++phase)
        folded[phase].Add(entry.phases[(phase + i * step) % count], static_cast<double>(times));
    }
    entry.phases = std::move(folded);
  }
  Tidy(first);
}

void RequestTally::Tidy(size_t first) {
  constexpr size_t kFewEntries = 1024;
  if (entries_.size() - first < std::max(kFewEntries, 2 * tidy_size_)) return;
  Join(first);
  tidy_size_ = entries_.size() - first;
}

void RequestTally::Join(size_t first) {
  const auto kind = [](const Entry& one) {
    return std::tuple(one.key, one.shifts, one.phases.size());
  };
  std::ranges::sort(std::span(entries_).subspan(first), {}, kind);
  size_t last = first;
  for (size_t i = first + 1; i < entries_.size(); ++i) {
    if (kind(entries_[i]) != kind(entries_[last])) {
      std::swap(entries_[++last], entries_[i]);
      continue;
    }
    for (size_t phase = 0; phase < entries_[i].phases.size(); ++phase)
      entries_[last].phases[phase].Add(entries_[i].phases[phase], 1);
  }
  entries_.resize(last + 1);
}

void RequestTally::AddTo(std::map<Key, RequestSums>& sums, std::set<uint32_t>& unknown,
                         double times) const {
  for (const Entry& entry : entries_) sums[entry.key].Add(entry.phases.front(), times);
  unknown.insert(unknown_.begin(), unknown_.end());
}

}  // namespace brick::ptx

#include "inject/ring/reader.h"

#include <algorithm>
#include <bit>

namespace brick::ring {

EventCounts CountWritten(Header& header) {
  EventCounts counts{header.sealed_work, header.sealed_host};
  for (size_t index = 0; index < header.block_count; ++index) {
    if ((header.taken[index / 64].load() >> index % 64 & 1) == 0) continue;
    const Block& block = BlockAt(header, index);
    const uint32_t fill = block.fill.load(std::memory_order_acquire);
    if (fill > Block::kCapacity) continue;  // It is sealed.
    const Piece piece{block.lane, block.writer, block.thread, std::span(block.data).first(fill)};
    piece.ForEachRecord([&](const Record& record) { counts.Add(record.type); });
  }
  return counts;
}

Reader::Reader(Header& header, size_t block_count) : header_(header), read_bytes_(block_count) {}

size_t Reader::Drain(const std::function<void(const Piece&)>& visit,
                     const std::function<void(uint64_t)>& after_threads) {
  const std::vector<Snapshot> activity = TakeSnapshots(Lane::kActivity);
  const uint64_t serial = header_.last_serial.load();
  const std::vector<Snapshot> threads = TakeSnapshots(Lane::kThread);
  size_t bytes = 0;
  for (const Snapshot& snapshot : TakeSnapshots(Lane::kControl)) bytes += Read(snapshot, visit);
  for (const Snapshot& snapshot : threads) bytes += Read(snapshot, visit);
  if (after_threads) after_threads(serial);
  for (const Snapshot& snapshot : activity) bytes += Read(snapshot, visit);
  return bytes;
}

std::vector<Reader::Snapshot> Reader::TakeSnapshots(Lane lane) const {
  // A writer seals a block before it draws its next ticket. Leaving out later tickets therefore
  // means that the scan never finds a block without its writer's earlier ones, whole.
  const uint64_t last_ticket = header_.last_ticket.load();
  std::vector<Snapshot> snapshots;
  for (size_t word = 0; word < read_bytes_.size() / 64; ++word) {
    for (uint64_t bits = header_.taken[word].load(); bits != 0; bits &= bits - 1) {
      const size_t index = word * 64 + static_cast<size_t>(std::countr_zero(bits));
      const Block& block = BlockAt(header_, index);
      const uint64_t ticket = block.ticket.load(std::memory_order_acquire);
      if (ticket == 0 || ticket > last_ticket) continue;
      if (block.lane != lane) continue;
      snapshots.push_back({ticket, index, block.fill.load(std::memory_order_acquire)});
    }
  }
  std::sort(snapshots.begin(), snapshots.end(),
            [](const Snapshot& a, const Snapshot& b) { return a.ticket < b.ticket; });
  return snapshots;
}

size_t Reader::Read(const Snapshot& snapshot, const std::function<void(const Piece&)>& visit) {
  Block& block = BlockAt(header_, snapshot.index);
  uint32_t& read_bytes = read_bytes_[snapshot.index];
  const uint32_t fill =
      std::clamp<uint32_t>(snapshot.fill & ~Block::kSealed, read_bytes, Block::kCapacity);
  const size_t size = fill - read_bytes;
  if (size > 0) {
    visit(
        {block.lane, block.writer, block.thread, std::span(block.data).subspan(read_bytes, size)});
  }
  read_bytes = fill;
  if ((snapshot.fill & Block::kSealed) != 0) {
    read_bytes = 0;
    block.ticket.store(0, std::memory_order_relaxed);
    block.fill.store(0, std::memory_order_relaxed);
    header_.taken[snapshot.index / 64].fetch_and(~(uint64_t{1} << snapshot.index % 64));
  }
  return size;
}

}  // namespace brick::ring

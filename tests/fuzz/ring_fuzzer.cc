// The blocks of a ring that the host has scribbled over. Each is a byte for its lane, one for its
// writer, two for its fill, and its records.
#include <cstring>

#include "collector/service/relay/translator.h"
#include "fuzz.h"

namespace brick::fuzz {
namespace {

constexpr size_t kBlocks = 64;

struct Ring {
  ring::Header header;
  std::array<ring::Block, kBlocks> blocks;
};

void Scribble(absl::string_view input, Ring& memory) {
  memory.header.taken[0] = 0;
  memory.header.last_ticket = memory.header.last_serial = kBlocks;
  for (size_t i = 0; i < kBlocks && input.size() >= 4; ++i) {
    ring::Block& block = memory.blocks[i];
    uint16_t fill = 0;
    std::memcpy(&fill, input.data() + 2, sizeof(fill));
    block.ticket = i + 1;
    block.fill = fill | ring::Block::kSealed;
    block.lane = static_cast<ring::Lane>(input[0] & 3);
    block.writer = block.thread = input[1] & 3;
    block.data = {};
    input.remove_prefix(4);
    input.remove_prefix(input.copy(reinterpret_cast<char*>(block.data.data()),
                                   std::min<size_t>(fill, block.data.size())));
    memory.header.taken[0] |= uint64_t{1} << i;
  }
}

}  // namespace

void TestOneInput(absl::string_view input) {
  static Ring memory;
  alignas(4096) static std::array<char, 1 << 16> spool;
  static auto& worker = *new relay::DetailWorker(memory.header, spool);
  worker.SetArch(90);
  Scribble(input, memory);

  std::vector<v1::Batch> batches;
  std::optional<relay::Translator> translator;
  BatchBuilder builder([&](v1::Batch batch) { batches.push_back(std::move(batch)); },
                       [&](EventTables& events) { translator->BeforeCut(events); });
  translator.emplace(builder, worker, memory.header);
  ring::Reader(memory.header, kBlocks)
      .Drain([&](const ring::Piece& piece) { translator->Read(piece); },
             [&](uint64_t serial) { translator->graphs().ApplyUpTo(serial); });
  translator->notes().PlaceWaiting(/*is_last=*/true);
  translator->ranges().CloseAll(1000);
  worker.MoveResultsTo(builder);
  builder.Cut();
  AnalyzeBatches(batches);
}

}  // namespace brick::fuzz

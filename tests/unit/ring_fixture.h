// A small ring in this process's own memory.
#pragma once

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <map>
#include <vector>

#include "inject/ring/reader.h"
#include "inject/ring/writer.h"

namespace brick::ring {

class Ring : public testing::Test {
 protected:
  static constexpr size_t kBlocks = 64;

  Ring() { header_.block_count = kBlocks; }
  ~Ring() override { munmap(&header_, RingBytes(kBlocks)); }

  // The `keep` of every Unwind record, by writer.
  void DrainInto(std::map<uint32_t, std::vector<uint64_t>>& values) {
    reader_.Drain([&](const Piece& piece) {
      EXPECT_TRUE(piece.ForEachRecord(
          [&](const Record& record) { values[piece.writer].push_back(record.As<Unwind>().keep); }));
    });
  }

  Header& header_ = *static_cast<Header*>(mmap(nullptr, RingBytes(kBlocks), PROT_READ | PROT_WRITE,
                                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  Reader reader_{header_, kBlocks};
};

}  // namespace brick::ring

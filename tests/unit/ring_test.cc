#include <gtest/gtest.h>

#include <atomic>
#include <map>
#include <thread>

#include "inject/ring/system.h"
#include "ring_fixture.h"

namespace brick::ring {
namespace {

TEST_F(Ring, ManyWritersLoseAndReorderNothing) {
  constexpr uint32_t kWriters = 8;
  constexpr uint64_t kRecords = 200'000;
  std::atomic<uint32_t> finished = 0;
  std::vector<std::jthread> threads;
  for (uint32_t id = 1; id <= kWriters; ++id) {
    threads.emplace_back([&, id] {
      Writer writer(header_, Lane::kThread, id, id, OnFull::kWait);
      for (uint64_t i = 0; i < kRecords; ++i)
        EXPECT_TRUE(writer.Write(Unwind{i}, std::string(i % 40, 'x')));
      writer.Seal();
      ++finished;
    });
  }
  std::map<uint32_t, std::vector<uint64_t>> values;
  while (finished < kWriters) DrainInto(values);
  DrainInto(values);

  ASSERT_EQ(values.size(), kWriters);
  for (const auto& [id, sequence] : values) {
    ASSERT_EQ(sequence.size(), kRecords);
    for (uint64_t i = 0; i < kRecords; ++i) ASSERT_EQ(sequence[i], i);
  }
  EXPECT_EQ(header_.taken[0], 0);
}

TEST_F(Ring, AFullRingStillTakesControlRecordsAndGivesThemFirst) {
  Writer thread(header_, Lane::kThread, 1, 1, OnFull::kDrop);
  Writer control(header_, Lane::kControl, 2, 1, OnFull::kDrop);
  while (thread.Write(Unwind{0})) {
  }
  EXPECT_TRUE(control.Write(Unwind{0}));
  std::vector<Lane> lanes;
  reader_.Drain([&](const Piece& piece) { lanes.push_back(piece.lane); });
  ASSERT_EQ(lanes.size(), kBlocks - kReservedBlocks + 1);
  EXPECT_EQ(lanes.front(), Lane::kControl);
  EXPECT_TRUE(thread.Write(Unwind{0}));
}

TEST_F(Ring, AWriterThatStopsInMidRecordLeavesOnlyWholeOnes) {
  struct Killed {};
  Writer writer(header_, Lane::kThread, 1, 1, OnFull::kDrop);
  ASSERT_TRUE(writer.Write(Unwind{7}));
  EXPECT_THROW(std::ignore = writer.Emplace([]() -> Unwind { throw Killed(); }), Killed);
  std::map<uint32_t, std::vector<uint64_t>> values;
  DrainInto(values);
  EXPECT_EQ(values[1], std::vector<uint64_t>{7});
}

TEST_F(Ring, OnceAWriterHasWaitedInVainOthersDropUntilThereIsRoom) {
  Writer first(header_, Lane::kThread, 1, 1, OnFull::kDrop);
  while (first.Write(Unwind{0})) {
  }
  header_.is_stuck = true;
  Writer second(header_, Lane::kThread, 2, 2, OnFull::kWait);
  std::map<uint32_t, std::vector<uint64_t>> values;
  {
    // A writer that waited would get this room.
    std::atomic<bool> has_returned = false;
    const std::jthread relay([&] {
      const int64_t end_ns = MonotonicNs() + 5 * kSecondNs;
      while (!has_returned && MonotonicNs() < end_ns) std::this_thread::yield();
      DrainInto(values);
    });
    EXPECT_FALSE(second.Write(Unwind{0}));
    has_returned = true;
  }
  EXPECT_TRUE(second.Write(Unwind{0}));
  EXPECT_FALSE(header_.is_stuck);
}

}  // namespace
}  // namespace brick::ring

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <atomic>
#include <map>
#include <thread>

#include "inject/relay/translator.h"
#include "inject/ring/event_clock.h"
#include "inject/ring/writer.h"

namespace brick::ring {
namespace {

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

TEST_F(Ring, ScribblingIsReportedAndReadsNothingOutsideTheBlock) {
  Writer writer(header_, Lane::kThread, 1, 1, OnFull::kDrop);
  ASSERT_TRUE(writer.Write(Unwind{0}));
  Block& block = BlockAt(header_, kReservedBlocks);
  block.data.fill(std::byte{0xff});
  block.fill = 0x7fffffff;
  BatchBuilder builder([](const v1::Batch&) {});
  static auto& worker = *new relay::DetailWorker(header_, {});
  relay::Translator translator(builder, worker, /*all_arguments=*/false);
  EXPECT_EQ(reader_.Drain([&](const Piece& piece) { translator.Read(piece); }), Block::kCapacity);
  EXPECT_EQ(builder.process().problems_size(), 1);
}

TEST(EventClock, FollowsTheRealtimeClockAndNeverGoesBack) {
  EventClock clock;
  int64_t previous_ns = 0;
  for (const int64_t end_ns = MonotonicNs() + 100 * kMillisecondNs; MonotonicNs() < end_ns;) {
    const int64_t before_ns = RealtimeNs();
    const int64_t now_ns = clock.NowNs();
    ASSERT_GE(now_ns, previous_ns);
    ASSERT_GE(now_ns, before_ns - 2000);
    ASSERT_LE(now_ns, RealtimeNs() + 2000);
    previous_ns = now_ns;
  }
}

TEST(Pauses, HoldTheWorkThatIsLaunchedBeforeTheCallbacksAreBack) {
  relay::Pauses pauses;
  pauses.NoteCall({.start_ns = 10, .end_ns = 11, .correlation = 1}, /*is_pausable=*/true);
  pauses.Set(true, 100);
  pauses.Set(false, 200);
  EventTables events;
  events.works = {{.start_ns = 20, .end_ns = 21, .correlation = 1},
                  {.start_ns = 300, .end_ns = 301, .correlation = 7}};
  pauses.Filter(events);
  ASSERT_EQ(events.works.size(), 1);

  pauses.NoteCall({.start_ns = 400, .end_ns = 401, .correlation = 8}, /*is_pausable=*/true);
  events.works.push_back({.start_ns = 410, .end_ns = 411, .correlation = 8});
  pauses.Filter(events);
  EXPECT_EQ(events.works.size(), 2);
}

TEST(CorrelationUnwrapper, FollowsAWrapInEitherOrder) {
  relay::CorrelationUnwrapper ids;
  EXPECT_EQ(ids.Unwrap(0xfffffffe), 0xfffffffe);
  EXPECT_EQ(ids.Unwrap(2), 0x100000002);
  EXPECT_EQ(ids.Unwrap(0), 0);
  EXPECT_EQ(ids.Unwrap(0xfffffffe), 0xfffffffe);
  EXPECT_EQ(ids.Unwrap(3), 0x100000003);
}

}  // namespace
}  // namespace brick::ring

#include <gtest/gtest.h>

#include "collector/service/relay/translator.h"
#include "ring_fixture.h"

namespace brick::ring {
namespace {

TEST_F(Ring, ScribblingIsReportedAndReadsNothingOutsideTheBlock) {
  Writer writer(header_, Lane::kThread, 1, 1, OnFull::kDrop);
  ASSERT_TRUE(writer.Write(Unwind{0}));
  Block& block = BlockAt(header_, kReservedBlocks);
  block.data.fill(std::byte{0xff});
  block.fill = 0x7fffffff;
  BatchBuilder builder([](const v1::Batch&) {});
  static auto& worker = *new relay::DetailWorker(header_, {});
  relay::Translator translator(builder, worker, header_);
  EXPECT_EQ(reader_.Drain([&](const Piece& piece) { translator.Read(piece); }), Block::kCapacity);
  EXPECT_EQ(builder.process().problems_size(), 1);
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

#include <gmock/gmock.h>

#include <array>
#include <bit>
#include <random>

#include "collector/trace/model/compression.h"
#include "collector/trace/model/event_codec.h"
#include "collector/trace/model/open_ranges.h"

namespace brick {
namespace {

using testing::ElementsAre;

// Zeros, small steps and extremes, so that empty columns and wrapping deltas both occur.
template <typename Row>
Row RandomRow(std::mt19937_64& random, int wildness) {
  std::array<int64_t, sizeof(Row) / sizeof(int64_t)> fields{};
  for (int64_t& field : fields) {
    if (wildness == 1) field = static_cast<int64_t>(random() % 5);
    if (wildness == 2) field = static_cast<int64_t>(random());
  }
  return std::bit_cast<Row>(fields);
}

template <>
Note RandomRow<Note>(std::mt19937_64& random, int wildness) {
  const auto n = RandomRow<std::array<int64_t, 11>>(random, wildness);
  return {n[0], n[1], n[2], n[3], n[4],  n[5],
          n[6], n[7], n[8], n[9], n[10], std::string(n[8] & 3, '\xff')};
}

TEST(EventCodec, AnyRowsComeBackUnchanged) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 300; ++round) {
    EventTables tables;
    tables.ForEachTable([&]<typename Row>(std::vector<Row>& rows) {
      rows.resize(random() % 20);
      for (Row& row : rows) row = RandomRow<Row>(random, round % 3);
    });
    const absl::StatusOr<EventTables> decoded = DecodeEvents(EncodeEvents(tables));
    ASSERT_TRUE(decoded.ok());
    ASSERT_TRUE(*decoded == tables) << "round " << round;
  }
}

TEST(EventCodec, RefusesColumnsOfUnequalLengthAndGarbage) {
  v1::Events events;
  events.mutable_calls()->mutable_times()->add_gap_ns(1);
  events.mutable_calls()->add_thread(1);
  EXPECT_TRUE(DecodeEvents(Compress(events)).ok());
  events.mutable_calls()->add_thread(2);
  EXPECT_FALSE(DecodeEvents(Compress(events)).ok());
  EXPECT_FALSE(DecodeEvents("not a zstd frame").ok());
}

TEST(Dictionary, LosingOneFrameShiftsNoLaterId) {
  DictionaryWriter writer;
  const int64_t outer = writer.ScopeId(0, "outer", "");
  EXPECT_FALSE(writer.TakeDefinitions().empty());
  EXPECT_EQ(writer.ScopeId(0, "outer", ""), outer);
  EXPECT_TRUE(writer.TakeDefinitions().empty());
  const int64_t inner = writer.ScopeId(outer, "inner", "domain");

  Dictionary reader;
  ASSERT_TRUE(reader.Extend(writer.TakeDefinitions()).ok());
  EXPECT_THAT(reader.Path(inner), ElementsAre(kLostName, "inner"));
  EXPECT_EQ(reader.string(reader.scope(inner).domain), "domain");
}

TEST(Dictionary, AScopeCannotBeItsOwnAncestor) {
  v1::Definitions definitions;
  definitions.set_first_scope(1);
  definitions.mutable_scopes()->add_parent(1);
  definitions.mutable_scopes()->add_name(9);
  Dictionary reader;
  ASSERT_TRUE(reader.Extend(Compress(definitions)).ok());
  EXPECT_THAT(reader.Path(1), ElementsAre(kLostName));
}

TEST(OpenRanges, KeepTheirPathWhenTheDictionaryRestarts) {
  v1::Batch last;
  BatchBuilder builder([&](v1::Batch batch) { last = std::move(batch); });
  OpenRanges ranges(builder, 1);
  ranges.Open({.name = "outer"});
  ranges.Open({.name = "inner"});
  ranges.CurrentScope();
  for (int i = 0; builder.dictionary().number() == 1; ++i) {
    builder.dictionary().StringId(std::to_string(i));
    builder.CutIfFull();
  }
  const EntryId scope = ranges.CurrentScope();
  builder.Cut();

  Dictionary reader;
  ASSERT_TRUE(reader.Extend(last.definitions()).ok());
  EXPECT_THAT(reader.Path(scope), ElementsAre("outer", "inner"));
}

}  // namespace
}  // namespace brick

#include <gmock/gmock.h>

#include <random>
#include <type_traits>

#include "collector/trace/import/exact_records.h"
#include "collector/trace/model/compression.h"
#include "collector/trace/model/event_codec.h"
#include "collector/trace/model/open_ranges.h"

namespace brick {
namespace {

using testing::ElementsAre;

// Gives every field of a row a value. Each binding fails to compile once its row gains a field.
class RandomFields {
 public:
  enum Wildness { kZeros, kSmallSteps, kExtremes };

  RandomFields(std::mt19937_64& random, Wildness wildness) : random_(random), wildness_(wildness) {}

  void Fill(Range& row) {
    auto& [a, b, c, d, e, f, g, h] = row;
    Set(a, b, c, d, e, f, g, h);
  }
  void Fill(Mark& row) {
    auto& [a, b, c, d] = row;
    Set(a, b, c, d);
  }
  void Fill(Call& row) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, l] = row;
    Set(a, b, c, d, e, f, g, h, i, j, k, l);
  }
  void Fill(Work& row) {
    auto& [a, b, c, d, e, f, g, h, i, j, k] = row;
    Set(a, b, c, d, e, f, g, h, i, j, k);
  }
  void Fill(Sync& row) {
    auto& [a, b, c, d, e, f, g] = row;
    Set(a, b, c, d, e, f, g);
  }
  void Fill(MemoryEvent& row) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, l, m] = row;
    Set(a, b, c, d, e, f, g, h, i, j, k, l, m);
  }
  void Fill(Note& row) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, content] = row;
    Set(a, b, c, d, e, f, g, h, i, j, k);
    content.assign(Next() % 4, '\xff');
  }

 private:
  uint64_t Next() {
    return wildness_ == kZeros ? 0 : wildness_ == kSmallSteps ? random_() % 5 : random_();
  }
  template <typename... Field>
  void Set(Field&... fields) {
    ((fields = static_cast<Field>(std::is_same_v<Field, bool> ? Next() % 2 : Next())), ...);
  }

  std::mt19937_64& random_;
  Wildness wildness_;
};

// Over the rounds, empty columns and wrapping deltas both occur.
EventTables RandomTables(std::mt19937_64& random, int round) {
  RandomFields fields(random, static_cast<RandomFields::Wildness>(round % 3));
  EventTables tables;
  tables.ForEachTable([&](auto& rows) {
    rows.resize(random() % 20);
    for (auto& row : rows) fields.Fill(row);
  });
  return tables;
}

TEST(EventCodec, AnyRowsComeBackUnchanged) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 300; ++round) {
    const EventTables tables = RandomTables(random, round);
    const absl::StatusOr<EventTables> decoded = DecodeEvents(EncodeEvents(tables));
    ASSERT_TRUE(decoded.ok());
    ASSERT_TRUE(*decoded == tables) << "round " << round;
  }
}

TEST(ExactRecords, AnyRowsComeBackUnchanged) {
  std::mt19937_64 random(2);
  for (int round = 0; round < 30; ++round) {
    EventTables tables = RandomTables(random, round);
    std::string events;
    ExactReader reader([&](const v1::Batch& batch) { events += batch.events(); });
    reader.Add(ProcessRecord(0, 0, {}), std::nullopt, std::nullopt);
    tables.ForEachTable([&](const auto& rows) {
      for (const auto& row : rows)
        reader.Add(RowRecord(0, 1, row, /*with_times=*/true), std::nullopt, std::nullopt);
    });
    reader.Finish({});
    ASSERT_TRUE(DecodeEvents(events).value() == tables) << "round " << round;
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
  const EntryId outer = writer.ScopeId(0, "outer", "");
  EXPECT_FALSE(writer.TakeDefinitions().empty());
  EXPECT_EQ(writer.ScopeId(0, "outer", ""), outer);
  EXPECT_TRUE(writer.TakeDefinitions().empty());
  const EntryId inner = writer.ScopeId(outer, "inner", "domain");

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

#include "collector/base/turns.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <numeric>
#include <stdexcept>
#include <thread>
#include <vector>

#include "collector/base/append_only.h"

namespace brick {
namespace {

constexpr int kItems = 2000;

TEST(TurnsTest, EachStageSeesAllItemsInOrder) {
  std::vector<int> all(kItems);
  std::iota(all.begin(), all.end(), 0);
  for (const size_t threads : {1U, 2U, 6U}) {
    int next = 0;
    std::vector<std::vector<int>> seen(3);
    Turn::TakeAll(threads, [&](Turn& turn) {
      int item = 0;
      turn.Stage([&] { item = next++; });
      if (item >= kItems) return false;
      EXPECT_LT(turn.thread(), threads);
      for (std::vector<int>& own : seen) {
        if (item % 7 == 0) std::this_thread::yield();
        turn.Stage([&] { own.push_back(item); });
      }
      return true;
    });
    for (const std::vector<int>& own : seen) EXPECT_EQ(own, all) << threads;
  }
}

TEST(TurnsTest, CountsOnlyTheCoresThatAThreadMayUse) {
  std::jthread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(static_cast<size_t>(sched_getcpu()), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(CoresUpTo(8), 1);
  }).join();
}

TEST(TurnsTest, EachOfTwoHalvesHasItsOwnCoresOnlyWhileItRuns) {
  const size_t all = CoresUpTo(SIZE_MAX);
  size_t one = 0;
  size_t other = 0;
  OnHalvesOfTheCores([&] { one = CoresUpTo(SIZE_MAX); }, [&] { other = CoresUpTo(SIZE_MAX); });
  EXPECT_EQ(one, std::max<size_t>(1, all / 2));
  EXPECT_EQ(other, one);
  EXPECT_EQ(CoresUpTo(SIZE_MAX), all);
}

TEST(TurnsTest, ForEachOnAllCoresTakesEachNumberOnce) {
  for (const size_t count : {0U, 1U, 1000U}) {
    std::vector<int> calls(count);
    ForEachOnAllCores(count, [&](size_t i) { ++calls.at(i); });
    EXPECT_EQ(calls, std::vector<int>(count, 1));
  }
}

TEST(TurnsTest, SideBySideRunsEachOnceAndPassesOnAFailure) {
  for (int round = 0; round < 100; ++round) {
    int one = 0;
    int other = 0;
    SideBySide([&] { ++one; }, [&] { ++other; });
    EXPECT_EQ(std::pair(one, other), std::pair(1, 1));
  }
  EXPECT_THROW(SideBySide([] {}, [] { throw std::runtime_error("failed"); }), std::runtime_error);
}

TEST(TurnsTest, AFailureStopsAllThreadsAndReachesTheCaller) {
  int next = 0;
  int last = 0;
  const auto take = [&](Turn& turn) {
    int item = 0;
    turn.Stage([&] { item = next++; });
    turn.Stage([&] {
      if (item == kItems) throw std::length_error("the item's own");
      last = item;
    });
    return true;
  };
  EXPECT_THROW(Turn::TakeAll(4, take), std::length_error);
  EXPECT_EQ(last, kItems - 1);
}

TEST(AppendOnlyTest, EntriesKeepTheirValuesAndTheirPlaces) {
  AppendOnly<size_t> list(1);
  std::vector<const size_t*> places = {&list[0]};
  for (size_t i = 1; i < kItems; ++i) places.push_back(&list.Add(i));
  ASSERT_EQ(list.size(), places.size());
  for (size_t i = 0; i < places.size(); ++i) {
    EXPECT_EQ(list[i], i);
    EXPECT_EQ(&list[i], places[i]);
  }
}

}  // namespace
}  // namespace brick

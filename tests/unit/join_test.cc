// The order in which a run's events are read, and the join of work to its launch.
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <random>
#include <set>
#include <tuple>
#include <vector>

#include "collector/analysis/join/launch_join.h"
#include "recording.h"

namespace brick::join_test {
namespace {

struct Outcomes {
  void Place(int64_t work, const Launch* launch) {
    ++(launch != nullptr && launch->correlation == work ? placed : misplaced);
  }
  void NoteUnanswered(const Launch& launch) { unanswered.insert(launch.correlation); }

  int placed = 0;
  int misplaced = 0;
  std::multiset<int64_t> unanswered;
};

// The most by which a call's id exceeds the one before, and how many calls its work lags behind.
class Join : public testing::TestWithParam<std::tuple<int64_t, size_t>> {};

INSTANTIATE_TEST_SUITE_P(StridesAndLags, Join,
                         testing::Combine(testing::Values(1, 9, 4096, 1 << 20),
                                          testing::Values(0, 3000, 20'000, 90'000)));

TEST_P(Join, FindsEachLaunchAndReportsThoseWithNoWorkOnce) {
  constexpr int kCalls = 150'000;
  const auto [stride, lag] = GetParam();
  std::mt19937_64 random(lag);
  Outcomes outcomes;
  LaunchJoin<int64_t, Outcomes> join(outcomes);
  std::deque<int64_t> queued;
  std::multiset<int64_t> lost;
  const auto run_oldest = [&] {
    Launch* launch = join.Find(queued.front());
    outcomes.Place(queued.front(), launch);
    if (launch != nullptr) join.NoteMatch(*launch);
    queued.pop_front();
  };
  int64_t id = 0;
  for (int call = 0; call < kCalls; ++call) {
    id += random() % 2 == 0 ? stride : 1 + static_cast<int64_t>(random() % 9) % stride;
    Launch& launch = join.MakeRoom(id) = {};
    launch.correlation = id;
    launch.starts_work = launch.expects_work = true;
    join.Added(launch);
    call % 50'000 == 49'000 ? void(lost.insert(id)) : queued.push_back(id);
    if (queued.size() > lag) run_oldest();
  }
  while (!queued.empty()) run_oldest();
  join.Finish();
  EXPECT_EQ(outcomes.misplaced, 0);
  EXPECT_EQ(outcomes.placed, kCalls - 3);
  EXPECT_EQ(outcomes.unanswered, lost);
}

// One batch of copies gives several records.
TEST(LateWork, FindsALaunchThatAlreadyHadWork) {
  Outcomes outcomes;
  LaunchJoin<int64_t, Outcomes> join(outcomes);
  for (int64_t id = 1; id < 200'000; ++id) {
    Launch& launch = join.MakeRoom(id) = {};
    launch.correlation = id;
    launch.starts_work = true;
    join.NoteMatch(launch);
    if (const int64_t early = id - 65'000; early > 0) outcomes.Place(early, join.Find(early));
  }
  EXPECT_EQ(outcomes.misplaced, 0);
  EXPECT_EQ(outcomes.placed, 134'999);
}

struct Arrival {
  bool is_work;
  int64_t start_ns;
};

class Arrivals final : public EventSink {
 public:
  explicit Arrivals(std::vector<Arrival>& all) : all_(all) {}
  void On(const Range& range) override { all_.push_back({false, range.start_ns}); }
  void On(const Call& call) override { all_.push_back({false, call.start_ns}); }
  void On(const Work& work) override { all_.push_back({true, work.start_ns}); }

 private:
  std::vector<Arrival>& all_;
};

// The length of the blocks in which each table is in order.
class Merging : public InTemporaryFolder, public testing::WithParamInterface<int> {};

INSTANTIATE_TEST_SUITE_P(Blocks, Merging, testing::Values(1, 100, 1000));

TEST_P(Merging, GivesHostEventsAndWorkEachInOrderAndWorkTwoMillisecondsLate) {
  constexpr int kRows = 6000;
  constexpr int64_t kSpanNs = 20'000'000;
  std::mt19937_64 random(static_cast<uint64_t>(GetParam()));
  Recording recording;
  int64_t now_ns = 0;
  for (int row = 0; row < kRows; ++row) {
    if (row % 2000 == 0) recording.builder.Cut();
    if (row % GetParam() == 0) now_ns = 1000 + static_cast<int64_t>(random() % kSpanNs);
    // Many times are equal.
    const auto next_ns = [&] { return now_ns += static_cast<int64_t>(random() % 3) * 5000; };
    const int64_t range_ns = next_ns();
    recording.builder.events().ranges.push_back({range_ns, range_ns + 1});
    recording.AddLaunch(row + 1, next_ns(), {});
    const int64_t work_ns = next_ns();
    recording.AddWork(row + 1, work_ns, work_ns + 1, "kernel");
  }
  recording.Write();
  std::vector<Arrival> all;
  OpenTrace("run.pb").value().ReadEvents([&](size_t /*stream*/, const Dictionary& /*dictionary*/) {
    return std::make_unique<Arrivals>(all);
  });
  ASSERT_EQ(all.size(), 3 * kRows);
  int64_t host_ns = 0;
  int64_t work_ns = INT32_MIN;
  for (const auto [is_work, start_ns] : all) {
    int64_t& last_ns = is_work ? work_ns : host_ns;
    ASSERT_GE(start_ns, last_ns);
    last_ns = start_ns;
    ASSERT_TRUE(is_work ? host_ns < start_ns + 2'300'000 : work_ns + 2'000'000 <= start_ns);
  }
}

}  // namespace
}  // namespace brick::join_test

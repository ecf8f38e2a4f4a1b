// What must hold for any run, on random ones. A test's parameter is its seed.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <functional>
#include <random>

#include "recording.h"

namespace brick {
namespace {

class Property : public InTemporaryFolder, public testing::WithParamInterface<unsigned> {
 protected:
  int64_t Below(int64_t limit) {
    return static_cast<int64_t>(random_() % static_cast<uint64_t>(limit));
  }
  int64_t OneOf(const std::vector<int64_t>& values) {
    return values[static_cast<size_t>(Below(std::ssize(values)))];
  }

  std::mt19937_64 random_{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(Seeds, Property, testing::Range(0U, 16U));

TEST_P(Property, TheBudgetMatchesACountOfEveryInstant) {
  const std::array<std::string, 3> names = {"sgemm", "ncclKernel", ""};
  const int64_t unit_ns = OneOf({1, 1000, 1'000'000});
  const int64_t longest = OneOf({3, 30, 300});
  const int64_t count = OneOf({1, 20, 200, 2000});
  Recording recording;
  std::vector<int64_t> best(3300, 3);
  int64_t first = INT64_MAX;
  int64_t last = 0;
  for (int64_t i = 1; i <= count; ++i) {
    const int64_t start = 1 + Below(2900);
    const int64_t end = start + Below(longest);
    const int64_t rank = Below(3);
    if (Below(2) == 0) recording.AddLaunch(i, (start - Below(start)) * unit_ns, {"b"});
    recording.AddWork(i, start * unit_ns, end * unit_ns, names[static_cast<size_t>(rank)]);
    if (Below(20) == 0) recording.builder.Cut();
    std::for_each(best.begin() + start, best.begin() + end,
                  [&](int64_t& at) { at = std::min(at, rank); });
    first = std::min(first, start);
    last = std::max(last, end);
  }
  const auto time_ns = [&](int64_t rank) {
    return unit_ns * std::count(best.begin() + first, best.begin() + last, rank);
  };
  const v1::Report report = recording.Report();
  const v1::Report::Device& device = report.devices(0);
  EXPECT_EQ(device.span_ns(), (last - first) * unit_ns);
  EXPECT_EQ(device.compute_ns(), time_ns(0));
  EXPECT_EQ(device.communication_ns(), time_ns(1));
  EXPECT_EQ(device.transfer_ns(), time_ns(2));
  EXPECT_EQ(device.idle_ns(), time_ns(3));
  int64_t explained_ns = 0;
  for (const v1::Report::Idle& row : report.idle()) explained_ns += row.ns();
  EXPECT_EQ(explained_ns, device.idle_ns());
}

TEST_P(Property, AnyOrderOfArrivalGivesTheSameReport) {
  const int64_t unit_ns = OneOf({1, 300, 50'000});
  const bool is_a_loop = Below(2) == 0;
  std::vector<std::function<void(Recording&)>> events;
  int64_t unlaunched = 0;
  for (int64_t i = 1; i <= 600; ++i) {
    const std::string digit = std::to_string(is_a_loop ? i % 10 : Below(10));
    const int64_t launch_ns = (1000 + 10 * i) * unit_ns;
    // Some start before their launch, and some have none.
    const int64_t start_ns = launch_ns + (is_a_loop ? Below(10) : Below(300) - 60) * unit_ns;
    const int64_t end_ns = start_ns + Below(50) * unit_ns;
    if (Below(10) == 0) {
      ++unlaunched;
    } else {
      events.emplace_back([=](Recording& r) { r.AddLaunch(i, launch_ns, {"b" + digit}); });
    }
    events.emplace_back([=](Recording& r) { r.AddWork(i, start_ns, end_ns, "k" + digit); });
  }
  std::string first;
  for (const int64_t batch_events : {10'000, 300, 30, 5}) {
    Recording recording;
    for (const auto& add : events) {
      add(recording);
      if (Below(batch_events) == 0) recording.builder.Cut();
    }
    const v1::Report report = recording.Report();
    EXPECT_EQ(report.quality().no_launch(), unlaunched);
    if (first.empty()) first = report.DebugString();
    EXPECT_EQ(report.DebugString(), first);
    std::shuffle(events.begin(), events.end(), random_);
  }
}

}  // namespace
}  // namespace brick

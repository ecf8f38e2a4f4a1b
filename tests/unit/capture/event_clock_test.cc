#include "inject/ring/event_clock.h"

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <unistd.h>

namespace brick::ring {
namespace {

// How this program's realtime clock differs from the machine's.
struct Adjustment {
  int64_t step_ns = 0;
  int64_t slewed_from_ns = INT64_MAX;
  int64_t slew_percent = 0;
  bool is_slow_to_read = false;
} adjustment;
int64_t reads = 0;

// Each reading must lie within `slack_ns` of the realtime clock.
void ExpectToFollow(EventClock& clock, int64_t for_ns, int64_t slack_ns) {
  int64_t previous_ns = 0;
  for (const int64_t end_ns = MonotonicNs() + for_ns; MonotonicNs() < end_ns;) {
    const int64_t before_ns = RealtimeNs();
    const int64_t now_ns = clock.NowNs();
    ASSERT_GE(now_ns, previous_ns);
    ASSERT_GE(now_ns, before_ns - slack_ns);
    ASSERT_LE(now_ns, RealtimeNs() + slack_ns);
    previous_ns = now_ns;
  }
}

class ClockInUse : public testing::Test {
 protected:
  void SetUp() override {
    adjustment = {};
    ExpectToFollow(clock_, 100 * kMillisecondNs, 2000);
  }
  void ReadUntilTheLongestWindowIsOver() {
    for (const int64_t end_ns = MonotonicNs() + kMillisecondNs; MonotonicNs() < end_ns;)
      clock_.NowNs();
  }

  EventClock clock_;
};

TEST_F(ClockInUse, FollowsAClockThatIsSetWithinAMillisecond) {
  for (const int64_t step_ns : {3600 * kSecondNs, -kSecondNs}) {
    adjustment.step_ns = step_ns;
    ReadUntilTheLongestWindowIsOver();
    ExpectToFollow(clock_, 10 * kMillisecondNs, 2000);
  }
}

// chrony slews by up to 8%. That is 4 microseconds in the shortest window, and 64 in the longest.
class SlewedClock : public ClockInUse, public testing::WithParamInterface<int64_t> {};

TEST_P(SlewedClock, NeverGoesBackAndSoonStaysClose) {
  adjustment = {.slewed_from_ns = RealtimeNs(), .slew_percent = GetParam()};
  ExpectToFollow(clock_, 3 * kMillisecondNs, 70'000);
  ExpectToFollow(clock_, 50 * kMillisecondNs, 7000);
}

INSTANTIATE_TEST_SUITE_P(EitherWay, SlewedClock, testing::Values(8, -8));

int64_t RealReadsFor(int times, EventClock& clock) {
  reads = 0;
  for (int i = 0; i < times; ++i) clock.NowNs();
  return reads;
}

TEST(EventClock, ReadsASlowClockOnlyOnceForEachTime) {
  adjustment = {.is_slow_to_read = true};
  EventClock clock;
  RealReadsFor(1000, clock);
  EXPECT_EQ(RealReadsFor(100, clock), 100);
  adjustment = {};
}

TEST(EventClock, ExtrapolatesAlthoughSomeEarlyReadsWereSlow) {
  if (!CounterHasConstantRate()) GTEST_SKIP() << "this CPU's counter is not used";
  EventClock clock;
  for (int burst = 0; burst < 10; ++burst) {
    adjustment = {.is_slow_to_read = true};
    RealReadsFor(30, clock);
    adjustment = {};
    RealReadsFor(5, clock);
  }
  ExpectToFollow(clock, 30 * kMillisecondNs, 2000);
  EXPECT_LT(RealReadsFor(100'000, clock), 10'000);
}

}  // namespace
}  // namespace brick::ring

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int clock_gettime(clockid_t clock, timespec* now) noexcept {
  using brick::ring::adjustment;
  using brick::ring::kSecondNs;
  static const auto real =
      reinterpret_cast<decltype(&clock_gettime)>(dlsym(RTLD_NEXT, "clock_gettime"));
  ++brick::ring::reads;
  if (adjustment.is_slow_to_read) usleep(1);
  const int result = real(clock, now);
  if (clock != CLOCK_REALTIME) return result;
  int64_t ns = now->tv_sec * kSecondNs + now->tv_nsec;
  if (ns > adjustment.slewed_from_ns)
    ns += (ns - adjustment.slewed_from_ns) * adjustment.slew_percent / 100;
  ns += adjustment.step_ns;
  *now = {ns / kSecondNs, ns % kSecondNs};
  return result;
}

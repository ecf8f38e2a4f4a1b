#include <gmock/gmock.h>

#include <algorithm>
#include <functional>
#include <random>

#include "collector/analysis/steps/steps.h"
#include "collector/analysis/summary/host_samples.h"
#include "collector/base/histogram.h"
#include "collector/base/order_statistics.h"
#include "recording.h"

namespace brick {
namespace {

class Analysis : public InTemporaryFolder {
 protected:
  // One launch and its work, after all that came before.
  void Add(const std::vector<std::string>& path, const std::string& kernel, int64_t gpu_ns) {
    recording_.AddLaunch(++correlation_, now_ns_, path);
    recording_.AddWork(correlation_, now_ns_, now_ns_ + gpu_ns, kernel);
    now_ns_ += gpu_ns;
  }

  static std::map<std::string, int64_t> ByName(const auto& shares) {
    std::map<std::string, int64_t> times;
    for (const auto& share : shares) times[share.name()] = share.gpu_ns();
    return times;
  }

  Recording recording_;
  int64_t correlation_ = 0;
  int64_t now_ns_ = 1000;
};

TEST_F(Analysis, TheInnermostNamedPartDecidesTheCategory) {
  Add({"layer_0", "self_attn", "aten::mm"}, "sgemm", 100);
  Add({"layer_0", "self_attn", "q_norm"}, "elementwise_kernel", 20);
  Add({"layer_0", "mlp"}, "ncclDevKernel_AllReduce", 7);
  Add({"layer_0", "mlp"}, "", 3);
  Add({"layer_0"}, "sgemm", 50);
  const v1::Report report = recording_.Report();
  using Times = std::map<std::string, int64_t>;
  EXPECT_EQ(ByName(report.categories()), (Times{{"attention", 100},
                                                {"norm", 20},
                                                {"communication", 7},
                                                {"transfer", 3},
                                                {"matmul", 50}}));
  EXPECT_EQ(ByName(report.kinds()),
            (Times{{"matmul", 150}, {"elementwise", 20}, {"communication", 7}, {"transfer", 3}}));
  EXPECT_EQ(BrickAt(report, {"layer_0"}).gpu_ns(), 180);
  EXPECT_EQ(BrickAt(report, {"layer_0"}).self_gpu_ns(), 50);
  EXPECT_EQ(BrickAt(report, {"layer_0", "mlp"}).category(), "ffn");
}

TEST_F(Analysis, AHotspotIsOverFivePercent) {
  Add({"a"}, "sgemm", 690);
  Add({"layer_0", "RmsNorm"}, "rmsnorm", 100);
  Add({"layer_1", "RmsNorm"}, "rmsnorm", 100);
  Add({"b"}, "exactly_five", 50);
  Add({"c"}, "", 60);
  std::map<std::string, bool> expected;
  const v1::Report report = recording_.Report();
  for (const auto& hotspot : report.hotspots()) {
    expected[hotspot.scope() + " " + hotspot.name()] = hotspot.expected();
    EXPECT_FALSE(hotspot.explanation().empty());
  }
  EXPECT_EQ(expected, (std::map<std::string, bool>{{"kernel sgemm", true},
                                                   {"kernel rmsnorm", false},
                                                   {"brick a", true},
                                                   {"brick RmsNorm", false},
                                                   {"brick c", false},
                                                   {"category matmul", true},
                                                   {"category norm", false},
                                                   {"category transfer", false}}));
}

TEST_F(Analysis, WorkThatRunsLongAfterItsLaunchKeepsItsBrick) {
  recording_.AddLaunch(++correlation_, now_ns_, {"waits"});
  recording_.AddLaunch(++correlation_, now_ns_, {"graph"}, "cudaGraphLaunch");
  recording_.AddWork(2, now_ns_, now_ns_ + 5, "node");
  for (int i = 0; i < 200'000; ++i) {
    Add({"busy"}, "k", 1);
    recording_.builder.CutIfFull();
  }
  recording_.AddWork(1, now_ns_, now_ns_ + 7, "late");
  recording_.AddWork(2, now_ns_, now_ns_ + 5, "node");
  const v1::Report report = recording_.Report();
  EXPECT_EQ(BrickAt(report, {"waits"}).gpu_ns(), 7);
  EXPECT_EQ(BrickAt(report, {"graph"}).gpu_ns(), 10);
  EXPECT_THAT(report.quality().warnings(), testing::IsEmpty());
}

// In a run of many batches, the loop is guessed from the start. The second has a prelude that
// misleads the guess.
TEST_F(Analysis, TheStepsOfALongLoopDoNotDependOnItsBatches) {
  for (const int64_t prelude : {0, 40'000}) {
    std::vector<std::string> reports;
    for (const int64_t batch_kernels : {2'000, 20'000}) {
      Recording recording;
      for (int64_t i = 1; i <= 540'000; ++i) {
        recording.AddLaunch(i, 100 * i, {});
        recording.AddWork(i, 100 * i + 5, 100 * i + 10 + i % 83,
                          i <= prelude ? "fill" : "k" + std::to_string(i % 500));
        if (i % batch_kernels == 0) recording.builder.Cut();
      }
      const v1::Report report = recording.Report();
      EXPECT_EQ(report.steps().count(), (540'000 - prelude) / 500);
      reports.push_back(report.DebugString());
    }
    EXPECT_EQ(reports[0], reports[1]);
  }
}

TEST_F(Analysis, ACopyIsMatchedByItsDriverIdInEitherOrder) {
  for (const int64_t id : {1, 2}) {
    recording_.AddLaunch(id, 100, {"io"}, "cuMemcpyAsync");
    recording_.AddWork(id + 50, id == 1 ? 90 : 110, 120, "");
    recording_.builder.events().works.back().driver_correlation = id;
  }
  EXPECT_EQ(BrickAt(recording_.Report(), {"io"}).gpu_ns(), 40);
}

TEST_F(Analysis, UntimedWorkIsLeftOutAndAZeroDurationCounts) {
  recording_.AddWork(0, 0, 0, "k");
  recording_.AddWork(0, 500, 0, "k");
  recording_.AddWork(0, 500, 499, "k");
  recording_.AddWork(0, 500, 500, "k");
  const v1::Report report = recording_.Report();
  EXPECT_EQ(report.quality().untimed(), 3);
  EXPECT_EQ(report.totals().kernel_count(), 1);
  EXPECT_EQ(report.devices(0).span_ns(), 0);
}

TEST_F(Analysis, EndlessNewNamesOverflowIntoOneRowAndLoseNoTime) {
  constexpr int kNames = 110'000;
  for (int i = 0; i < kNames; ++i) {
    std::string name = "of " + std::to_string(i);  // In letters, as a number would be an id.
    for (char& letter : name)
      letter = std::isdigit(letter) != 0 ? static_cast<char>(letter - '0' + 'q') : letter;
    Add({"outer", name}, "k" + std::to_string(i), 2);
    recording_.builder.CutIfFull();
  }
  const v1::Report report = recording_.Report();
  EXPECT_LT(report.bricks_size(), kNames);
  EXPECT_LT(report.kernels_size(), kNames);
  EXPECT_EQ(BrickAt(report, {"outer"}).gpu_ns(), 2 * kNames);
  EXPECT_GT(BrickAt(report, {"outer", "(more bricks)"}).gpu_ns(), 0);
  EXPECT_EQ(report.kernels(0).name(), "(more other kernels)");
  EXPECT_EQ(report.totals().kernel_count(), kNames);
}

TEST(StepLengths, AStepThatWasCutShortInTheMiddleCostsNoOtherItsPlace) {
  const Steps steps{
      .list = {{.length_ns = 10}, {.length_ns = 3, .is_cut_short = true}, {.length_ns = 11}}};
  EXPECT_THAT(steps.Lengths(), testing::ElementsAre(10, 11));
  EXPECT_EQ(steps.WholeCount(), 3);
}

TEST(OrderStatistics, APercentileOfManyValuesIsExactEvenIfTheSampleMisleads) {
  constexpr size_t kCount = 1 << 17;
  std::mt19937_64 random(5);
  const std::vector<std::function<uint64_t(size_t)>> patterns = {
      [&](size_t) { return random(); }, [](size_t) { return 7; },
      [](size_t i) { return kCount - i; },
      // A sample at an even stride sees only the zeros.
      [](size_t i) { return i % 2 * i; }};
  for (const auto& pattern : patterns) {
    std::vector<uint64_t> values(kCount);
    for (size_t i = 0; i < kCount; ++i) values[i] = pattern(i);
    for (const size_t percent : {0U, 50U, 99U, 100U}) {
      EXPECT_EQ(PercentileOf(percent, kCount, [&](size_t i) { return values[i]; }),
                PercentileOf(percent, values));
    }
  }
}

TEST(HostSamples, SpansMayBeAskedForInAnyOrderWhileOldSamplesAreForgotten) {
  constexpr int64_t kKeptNs = 1000;
  std::mt19937_64 random(6);
  HostSamples samples;
  for (int64_t now_ns = 0; now_ns < 10 * kKeptNs; now_ns += 10) {
    // Each lasts until the next.
    samples.Add({.start_ns = now_ns,
                 .stack = static_cast<EntryId>(now_ns),
                 .state = static_cast<int64_t>(HostState::kUnknown),
                 .content = {}},
                now_ns - kKeptNs);
    const int64_t from_ns = std::max<int64_t>(0, now_ns - static_cast<int64_t>(random() % kKeptNs));
    std::vector<int64_t> stacks;
    samples.ForEachIn(from_ns, from_ns + 1, [&](const HostSamples::Sample& sample, int64_t /*ns*/) {
      stacks.push_back(sample.stack);
    });
    ASSERT_THAT(stacks, testing::ElementsAre(from_ns / 10 * 10));
  }
}

TEST(Histogram, PercentilesAreWithinOnePercent) {
  std::mt19937_64 random(4);
  for (const size_t count : {1U, 2U, 10U, 101U, 5000U}) {
    std::vector<int64_t> values(count);
    Histogram histogram;
    for (int64_t& value : values)
      histogram.Add(value = static_cast<int64_t>(random() >> (1 + random() % 63)));
    std::sort(values.begin(), values.end());
    for (int percent = 1; percent <= 100; ++percent) {
      const auto exact =
          static_cast<double>(values[(count * static_cast<size_t>(percent) + 99) / 100 - 1]);
      EXPECT_NEAR(static_cast<double>(histogram.Percentile(percent)), exact, exact / 100);
    }
    EXPECT_EQ(histogram.min(), values.front());
    EXPECT_EQ(histogram.max(), values.back());
  }
}

}  // namespace
}  // namespace brick

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bitset>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "collector/code/ptx/evaluate.h"
#include "collector/code/ptx/footprint/box.h"

namespace brick::ptx {
namespace {

using testing::HasSubstr;

constexpr uint64_t kFirst = 0x7f12'3400'0000;
constexpr uint64_t kSecond = 0x5566'0000'0100;

// k(from, to, float scale, int n), with the thread's own places in %from and %to.
Kernel KernelWith(absl::string_view body) {
  return Kernel::Parse(absl::StrCat(R"(.version 8.0
.entry k(.param .u64 from, .param .u64 to, .param .f32 scale, .param .u32 n) {
  .reg .b64 %from, %to; .reg .b32 %i, %n; .reg .f32 %f, %scale; .reg .pred %p;
  ld.param.u64 %from, [from]; ld.param.u64 %to, [to];
  ld.param.f32 %scale, [scale]; ld.param.u32 %n, [n];
  mad.lo.s32 %i, %ctaid.x, 32, %tid.x;
  mad.wide.u32 %from, %i, 4, %from; mad.wide.u32 %to, %i, 4, %to;)",
                                    body, "}"),
                       "k")
      .value();
}

template <typename... Values>
KernelLaunch LaunchWith(Values... values) {
  return {.grid = {10, 1, 1},
          .block = {32, 1, 1},
          .arguments = {{std::string(reinterpret_cast<const char*>(&values), sizeof(values))}...}};
}

constexpr absl::string_view kReadsBoth = R"(
  setp.ge.u32 %p, %i, %n; @%p ret;
  ld.global.f32 %f, [%from]; mul.f32 %f, %f, %scale; ld.global.f32 %f, [%to];)";

TEST(PtxKey, LeavesOutAddressesAndFloatsThatCannotMatter) {
  const Kernel kernel = KernelWith(kReadsBoth);
  const std::string key = kernel.Key(LaunchWith(kFirst, kSecond, 1.0F, 100));
  EXPECT_EQ(key, kernel.Key(LaunchWith(kSecond + 4, kFirst, 2.0F, 100)));
  EXPECT_NE(key, kernel.Key(LaunchWith(kFirst, kSecond, 1.0F, 101)));
  EXPECT_NE(key, kernel.Key(LaunchWith(kFirst, uint64_t{0}, 1.0F, 100)));
  EXPECT_NE(key, kernel.Key(LaunchWith(kFirst, kSecond, 1.0F)));
  KernelLaunch larger = LaunchWith(kFirst, kSecond, 1.0F, 100);
  larger.grid[1] = 2;
  EXPECT_NE(key, kernel.Key(larger));
}

TEST(PtxKey, EqualPointersAreOneBuffer) {
  const Kernel kernel = KernelWith(kReadsBoth);
  const KernelLaunch apart = LaunchWith(kFirst, kSecond, 1.0F, 100);
  const KernelLaunch same = LaunchWith(kFirst, kFirst, 1.0F, 100);
  EXPECT_NE(kernel.Key(apart), kernel.Key(same));
  EXPECT_EQ(kernel.Evaluate(apart).macro_bytes.value, 800);
  EXPECT_EQ(kernel.Evaluate(same).macro_bytes.value, 400);
}

TEST(PtxKey, KeepsWhatABranchLooksAt) {
  const Kernel on_scale = KernelWith("setp.eq.f32 %p, %scale, 0f00000000; @%p ld.f32 %f, [%to];");
  EXPECT_NE(on_scale.Key(LaunchWith(kFirst, kSecond, 0.0F)),
            on_scale.Key(LaunchWith(kFirst, kSecond, 1.0F)));

  const Kernel on_alignment =
      KernelWith("and.b64 %from, %to, 3; setp.eq.u64 %p, %from, 0; @%p ld.global.f32 %f, [%to];");
  EXPECT_EQ(on_alignment.Key(LaunchWith(kFirst, kFirst)),
            on_alignment.Key(LaunchWith(kFirst, kSecond)));
  EXPECT_NE(on_alignment.Key(LaunchWith(kFirst, kFirst)),
            on_alignment.Key(LaunchWith(kFirst, kFirst + 2)));
  EXPECT_EQ(on_alignment.Evaluate(LaunchWith(kFirst, kFirst + 2)).micro_bytes.value, 0);

  const Kernel on_order = KernelWith("setp.lt.u64 %p, %from, %to; @%p ld.global.f32 %f, [%to];");
  EXPECT_NE(on_order.Key(LaunchWith(kFirst, kSecond)), on_order.Key(LaunchWith(kSecond, kFirst)));
  EXPECT_EQ(on_order.Evaluate(LaunchWith(kFirst, kSecond)).micro_bytes.value, 0);
  EXPECT_EQ(on_order.Evaluate(LaunchWith(kSecond, kFirst)).micro_bytes.value, 1280);
}

TEST(PtxEvaluate, NoBudgetGivesAWrongFigure) {
  // A block works if its number has an even count of ones, as half of them do.
  const Kernel kernel = KernelWith(
      "popc.b32 %i, %ctaid.x; and.b32 %i, %i, 1; setp.eq.u32 %p, %i, 0;"
      "@%p red.global.add.f32 [%to], %f;");
  KernelLaunch launch = LaunchWith(kFirst, kSecond);
  launch.grid[0] = 4096;
  EXPECT_THAT(kernel.Evaluate(launch, 0).reason, HasSubstr("took too long"));
  EXPECT_EQ(kernel.Evaluate(launch).flops.value, 2048 * 32);
  for (uint64_t budget = 1; budget < 400'000; budget *= 3) {
    const Figure flops = kernel.Evaluate(launch, budget).flops;
    if (flops.is_exact()) {
      EXPECT_EQ(flops.value, 2048 * 32) << budget;
    } else if (flops.bound != Figure::kEstimate) {
      EXPECT_LE(flops.value.value_or(0), 2048 * 32) << budget;
    }
  }
}

TEST(PtxEvaluate, AnImpossibleLaunchIsUnknown) {
  for (const KernelLaunch& launch :
       {KernelLaunch{.grid = {0, 1, 1}}, {.block = {1 << 16, 1 << 16, 1}}}) {
    const Counts counts = KernelWith(kReadsBoth).Evaluate(launch);
    EXPECT_EQ(counts.flops.value, std::nullopt);
    EXPECT_THAT(counts.reason, HasSubstr("no GPU"));
  }
}

TEST(PtxEvaluate, LaunchesThatDifferInBytesThatTheyDidNotUseAreAlike) {
  // With a count of 0 it never looks at the scale.
  const Kernel kernel = Kernel::Parse(R"(.version 8.0
.entry k(.param .u64 to, .param .u32 scale, .param .u32 n) {
  .reg .b64 %to; .reg .b32 %n; .reg .f32 %f; .reg .pred %p;
  ld.param.u32 %n, [n]; setp.eq.u32 %p, %n, 0; @%p bra DONE;
  ld.param.u64 %to, [to]; ld.param.u32 %n, [scale]; setp.eq.u32 %p, %n, 7;
  @%p red.global.add.f32 [%to], %f;
DONE: ret; })",
                                      "k")
                            .value();
  const auto launch = [](int scale, int count) { return LaunchWith(kFirst, scale, count); };
  const UsedBytes idle = kernel.EvaluateAndNoteUse(launch(1, 0)).used;
  EXPECT_EQ(kernel.KeyOfUsed(launch(7, 0), idle), kernel.KeyOfUsed(launch(1, 0), idle));
  EXPECT_NE(kernel.KeyOfUsed(launch(1, 1), idle), kernel.KeyOfUsed(launch(1, 0), idle));
  const UsedBytes busy = kernel.EvaluateAndNoteUse(launch(1, 1)).used;
  EXPECT_NE(kernel.KeyOfUsed(launch(7, 1), busy), kernel.KeyOfUsed(launch(1, 1), busy));
}

TEST(PtxBoxes, TheirUnionIsThatOfTheirBytes) {
  constexpr size_t kBytes = 1 << 14;
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::bitset<kBytes> all;
    std::vector<Box> boxes;
    for (auto left = 1 + random() % 6; left > 0; --left) {
      Box& box = boxes.emplace_back();
      box.start = kBytes / 2 + random() % 300;
      box.length = 1 + random() % 20;
      std::bitset<kBytes> bytes;
      for (uint64_t i = 0; i < box.length; ++i) bytes.set(box.start + i);
      for (auto levels = random() % 4; levels > 0; --levels) {
        const size_t stride = round % 2 == 0 ? random() % 200 : 8U << random() % 6;
        const size_t count = 1 + random() % 9;
        const bool is_downward = random() % 3 == 0;
        ASSERT_TRUE(box.Repeat(static_cast<int64_t>(stride) * (is_downward ? -1 : 1), count));
        for (size_t i = 1; i < count; ++i) bytes |= is_downward ? bytes >> stride : bytes << stride;
      }
      all |= bytes;
    }
    Budget budget(kDefaultBudget);
    ASSERT_EQ(UnionBytes(boxes, budget), static_cast<double>(all.count())) << round;
  }
}

}  // namespace
}  // namespace brick::ptx

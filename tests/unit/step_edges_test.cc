#include "collector/service/relay/step_edges.h"

#include <gtest/gtest.h>

namespace brick::relay {
namespace {

TEST(StepEdges, AreTheStepsOfOneSeriesWhateverTheirBatch) {
  StepEdges edges;
  edges.OnRange("step[EXTEND bs=2 toks=900]", 0, 0);
  edges.OnRange("step[DECODE bs=16]", 0, 1000);
  ASSERT_TRUE(edges.Choose(1500));
  EXPECT_TRUE(edges.OnRange("step[MIXED bs=3]", 0, 2000));
  EXPECT_FALSE(edges.OnRange("sample", 0, 2500));
  EXPECT_FALSE(edges.OnRange("step[DECODE bs=4]", 1, 2600));
}

TEST(StepEdges, AreNotTheRangesThatOnlyBeginLikeAStep) {
  StepEdges edges;
  edges.OnRange("batch", 0, 0);
  edges.OnRange("batch(collate)", 0, 500);
  edges.OnRange("batch", 0, 1000);
  ASSERT_TRUE(edges.Choose(1200));
  EXPECT_FALSE(edges.OnRange("batch(collate)", 0, 1500));
  EXPECT_TRUE(edges.OnRange("batch", 0, 2000));
}

}  // namespace
}  // namespace brick::relay

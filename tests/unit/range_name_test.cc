#include "collector/trace/model/range_name.h"

#include <gtest/gtest.h>

#include <random>
#include <string>
#include <vector>

namespace brick {
namespace {

TEST(RangeNameTest, HasALabelAndTheAttributesAfterIt) {
  const RangeName range(
      "mlp (Mlp), source = /a, b = c/model.py:12 Mlp.forward, op = aten::linear, "
      "sizes = [[2, 3], [4, 3]], types = [float, float]");
  EXPECT_EQ(range.label(), "mlp (Mlp)");
  EXPECT_EQ(range[Attribute::kSource], "/a, b = c/model.py:12 Mlp.forward");
  EXPECT_EQ(range[Attribute::kOperator], "aten::linear");
  EXPECT_EQ(range[Attribute::kSizes], "[[2, 3], [4, 3]]");
  EXPECT_EQ(range[Attribute::kTypes], "[float, float]");
  EXPECT_FALSE(range.Has(Attribute::kWork));
}

TEST(RangeNameTest, AUsersOwnWordsStayInTheLabel) {
  for (const char* text :
       {"send, bytes = 4096", "copy, ranks = 2, beta = 1", "loop = 3", "a,seq = 1"}) {
    EXPECT_EQ(RangeName(text).label(), text);
    EXPECT_TRUE(RangeName(text).items().empty());
  }
}

TEST(RangeNameTest, TheLastValueCounts) {
  EXPECT_EQ(RangeName("a, work = [1], work = [2]")[Attribute::kWork], "[2]");
}

TEST(RangeNameTest, ItsPartsMakeUpAnyText) {
  const std::vector<std::string> pieces = {", ", " = ", "seq", "op", "types", "=", " ", "x", ","};
  std::mt19937 random(1);
  size_t items = 0;
  for (int i = 0; i < 50'000; ++i) {
    std::string text;
    while (random() % 24 != 0) text += pieces[random() % pieces.size()];
    const RangeName range(text);
    std::string joined(range.label());
    for (const RangeName::Item& item : range.items()) joined += std::string(item.Text());
    ASSERT_EQ(joined, text);
    items += range.items().size();
  }
  EXPECT_GT(items, 1000);
}

}  // namespace
}  // namespace brick

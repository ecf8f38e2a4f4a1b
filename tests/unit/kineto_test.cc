#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include "collector/trace/import/decimal.h"
#include "recording.h"

namespace brick {
namespace {

using testing::Contains;
using testing::HasSubstr;

class Kineto : public InTemporaryFolder {
 protected:
  void Add(const char* category, const char* name, const char* ts, const char* dur,
           const char* args = "", const char* tid = "1") {
    events_.push_back(absl::StrFormat(
        R"({"ph":"X","cat":"%s","name":"%s","pid":1,"tid":%s,"ts":%s,"dur":%s,"args":{%s}})",
        category, name, tid, ts, dur, args));
  }

  std::string Events() const { return "[" + absl::StrJoin(events_, ",\n") + "]"; }
  std::string Json() const { return R"({"schemaVersion":1,"traceEvents":)" + Events() + "}"; }

  std::vector<std::string> events_;
};

TEST(Decimal, IsExactWhereADoubleIsNot) {
  EXPECT_EQ(ParseDecimal("1695835572943613.127", 3), 1695835572943613127);
  EXPECT_EQ(ParseDecimal("1.6958355729436131e+15", 3), 1695835572943613100);
  EXPECT_EQ(ParseDecimal("12.3399999", 3), 12340);
  EXPECT_EQ(ParseDecimal("5e-4", 3), 1);
  EXPECT_EQ(ParseDecimal("4e-9", 3), 0);
  EXPECT_EQ(ParseDecimal("-7"), -7);
  for (const char* bad : {"", "NaN", "1e", "stream 7", "1.2.3", "1e30", "-"}) {
    EXPECT_EQ(ParseDecimal(bad, 3), std::nullopt) << bad;
  }
}

TEST_F(Kineto, WorkGoesUnderTheRangesOpenOnTheLaunchingThread) {
  Add("kernel", "k", "500", "2.5", R"("correlation":9,"device":3,"External id":1)", "7");
  Add("cuda_runtime", "cudaLaunchKernel", "20", "5", R"("correlation":9)");
  Add("cuda_driver", "cuLaunchKernel", "21", "3", R"("correlation":9)");
  Add("cpu_op", "aten::mm", "20", "5");
  Add("cpu_op", "ends as it starts", "15", "5");
  Add("python_function", "model.py(3): forward", "12", "30");
  Add("python_function", "nn.Module: Linear_0", "11", "40");
  Add("user_annotation", "ProfilerStep#3", "10", "90");
  Add("cpu_op", "on another thread", "0", "100", "", "2");
  Add("cpu_op", "open while it runs", "499", "10");
  const v1::Report report = ReportOnBytes(Json());
  EXPECT_EQ(BrickAt(report, {"ProfilerStep", "nn.Module: Linear_0", "aten::mm"}).self_gpu_ns(),
            2500);
  EXPECT_EQ(BrickAt(report, {"ProfilerStep"}).host_ns(), 90'000);
  EXPECT_EQ(report.totals().launch_count(), 1);
  EXPECT_EQ(report.devices(0).id(), 3);
  EXPECT_THAT(report.quality().warnings(), testing::ElementsAre(testing::HasSubstr("too little")));
}

TEST_F(Kineto, OnlyKernelsCopiesAndMemsetsAreWorkInEitherSchema) {
  Add("Kernel", "old", "1623142623531625", "0", R"("correlation":1)", R"("stream 7")");
  Add("Memcpy", "Memcpy HtoD (Pageable -> Device)", "1623142623531626", "2", R"("bytes":64)");
  Add("gpu_memset", "Memset (Device)", "1623142623531630", "1", R"("bytes":8)");
  Add("Runtime", "cudaLaunchKernel", "1623142623531600", "1", R"("correlation":1)", R"("5")");
  Add("Operator", "aten::add", "1623142623531599", "3", R"("stream":0)", "5");
  Add("cuda_sync", "Stream Sync", "1623142623531640", "9", R"("stream":7)");
  Add("gpu_user_annotation", "step", "1623142623531000", "9000");
  Add("cuda_runtime", "cudaStreamSynchronize", "1623142623531640", "9");
  Add("cuda_runtime", "cudaEventQuery", "1623142623531650", "1");
  const v1::Report report = ReportOnBytes(Json());
  EXPECT_EQ(report.totals().kernel_count(), 1);
  EXPECT_EQ(report.totals().memcpy_bytes(), 64);
  EXPECT_EQ(report.totals().memset_ns(), 1000);
  EXPECT_EQ(report.totals().sync_count(), 1);
  EXPECT_EQ(report.devices(0).span_ns(), 6000);
  EXPECT_EQ(BrickAt(report, {"aten::add"}).kernels_size(), 1);
}

TEST_F(Kineto, SloppyJsonGivesTheSameResult) {
  Add("kernel", "k", "5", "2", R"json("memory bandwidth (GB/s)":1,"grid":[1,2,3])json");
  const std::string clean = ReportOnBytes(Json()).DebugString();
  ASSERT_THAT(clean, HasSubstr("kernel_ns: 2000"));
  EXPECT_EQ(ReportOnBytes("\xef\xbb\xbf\r\n" + Json()).DebugString(), clean);
  EXPECT_EQ(ReportOnBytes(Events()).DebugString(), clean);
  EXPECT_EQ(ReportOnBytes(absl::StrReplaceAll(Json(), {{",", ",\r\n"}})).DebugString(), clean);
  for (const char* odd :
       {"NaN", "Infinity", "-Infinity", "inf", "nan", "null", "N/A", R"("a "b" c")",
        R"x("f("quoted") name")x", R"("C:\users")", R"("\ud800")", R"("\ud834\udd1e\u00e9\\")",
        "[1,]", "\"\xff\"", "\"a\tb\"", R"("C:\dir")"}) {
    events_.clear();
    Add("kernel", "k", R"("5")", "2.000", absl::StrFormat(R"("odd":%s,)", odd).c_str());
    EXPECT_EQ(ReportOnBytes(Json()).DebugString(), clean) << odd;
  }
}

TEST_F(Kineto, AnEventThatCannotBeRepairedCostsOnlyItself) {
  // Enough of them to fall at every place in the reader's blocks.
  for (int i = 0; i < 9000; ++i) {
    Add("python_function", i % 2 == 0 ? R"(odd": quote)" : R"(x["a", "b"] )", "1", "9",
        R"("v":[{"a":1},{"b":2}])");
    Add("kernel", R"(k\u00e9 \"nan\")", "5", "2", R"("bandwidth":-inf)");
  }
  for (const std::string& text : {Json(), Events()}) {
    const v1::Report report = ReportOnBytes(text);
    EXPECT_EQ(report.totals().kernel_count(), 9000);
    EXPECT_EQ(report.kernels_size(), 1);
    EXPECT_TRUE(report.quality().complete());
    EXPECT_THAT(report.quality().warnings(), Contains(HasSubstr("9000 of its events")));
  }
}

// A long trace is parsed in pieces, and these make most of the cuts fall inside an event.
TEST_F(Kineto, WhatLooksLikeTheStartOfAnEventInsideAnotherIsNone) {
  const std::string inner = R"({"ph":"X","cat":"kernel","name":"inner","ts":1,"dur":1})";
  for (const size_t count : {3U, 200U, 20'000U}) {
    const std::string list = absl::StrJoin(std::vector(count, inner), ",");
    const std::string as_text = absl::StrReplaceAll(list, {{"\"", "'"}});
    events_.clear();
    const size_t kernels = 60'000 / count;
    for (size_t i = 0; i < kernels; ++i)
      Add("kernel", "k", "5", "2", absl::StrFormat(R"("a":[%s],"b":"%s")", list, as_text).c_str());
    for (const std::string& text : {Json(), Events()}) {
      const v1::Report report = ReportOnBytes(text);
      EXPECT_EQ(report.totals().kernel_count(), kernels) << count;
      EXPECT_EQ(report.kernels_size(), 1) << count;
      EXPECT_TRUE(report.quality().complete()) << count;
    }
  }
}

TEST_F(Kineto, LongListsBeforeAndAfterTheEventsAreNoEvents) {
  for (int i = 0; i < 9000; ++i) Add("kernel", "k", "5", "2", R"("device":1)");
  const std::string devices = R"([{"id":0,"name":"first"},{"id":1,"name":"second"}])";
  const std::string rest =
      absl::StrFormat(R"("other":%s,"deviceProperties":%s,"more":%s)", Events(), devices, Events());
  const std::string events = R"("traceEvents":)" + Events();
  for (const auto& [first, second] : {std::pair(rest, events), std::pair(events, rest)}) {
    const v1::Report report =
        ReportOnBytes(absl::StrFormat(R"({"schemaVersion":1,%s,%s})", first, second));
    EXPECT_EQ(report.totals().kernel_count(), 9000);
    ASSERT_EQ(report.devices_size(), 1);
    EXPECT_EQ(report.devices(0).name(), "second");
    EXPECT_TRUE(report.quality().complete());
  }
}

TEST_F(Kineto, TheLimitOnAValueIsNotOneOnAllThatLieOutsideTheEvents) {
  Add("kernel", "k", "5", "2");
  const std::string large = absl::StrCat(R"({"a":")", std::string(24 << 20, 'x'), R"("})");
  const v1::Report report = ReportOnBytes(absl::StrFormat(
      R"({"schemaVersion":1,"a":%1$s,"b":%1$s,"c":%1$s,"traceEvents":%2$s})", large, Events()));
  EXPECT_EQ(report.totals().kernel_count(), 1);
  EXPECT_TRUE(report.quality().complete());
}

// The long value makes one piece of all the events. Their lengths vary, so the portions that are
// parsed after an invalid one end at all kinds of places.
TEST_F(Kineto, ValidEventsAmongManyInvalidOnesAreAllRead) {
  constexpr size_t kPairs = 5000;
  for (size_t i = 0; i < kPairs; ++i) {
    Add("cpu_op", "aten::mm", "5", "2", R"("Concrete Inputs":[,])");
    Add("kernel", "k", "5", "2",
        absl::StrCat(R"("a":")", std::string(i % 2500, 'x'), R"(","b":NaN)").c_str());
  }
  const v1::Report report = ReportOnBytes(absl::StrFormat(
      R"({"schemaVersion":1,"a":"%s","traceEvents":%s})", std::string(9 << 20, 'x'), Events()));
  EXPECT_EQ(report.totals().kernel_count(), kPairs);
  EXPECT_THAT(report.quality().warnings(), Contains(HasSubstr("5,000")));
}

TEST_F(Kineto, AnErrorAfterManyEventsIsPlacedByItsByteInTheFile) {
  for (int i = 0; i < 9000; ++i) Add("kernel", "k", "5", "2");
  const std::string valid = R"({"schemaVersion":1,"traceEvents":)" + Events();
  const v1::Report report = ReportOnBytes(valid + "; 1}");
  EXPECT_EQ(report.totals().kernel_count(), 9000);
  EXPECT_THAT(report.quality().warnings(),
              Contains(HasSubstr(absl::StrFormat("invalid at byte %d:", valid.size()))));
}

TEST_F(Kineto, AnEventWithoutATimeIsReported) {
  Add("kernel", "k", "NaN", "2");
  Add("cpu_op", "aten::mm", "5", "null");
  const v1::Report report = ReportOnBytes(Json());
  EXPECT_EQ(report.quality().untimed(), 1);
  EXPECT_THAT(report.quality().warnings(), Contains(HasSubstr("1 of its host events")));
}

TEST_F(Kineto, ACutOffTraceGivesWhatItHoldsAndSaysSo) {
  Add("kernel", "whole", "5", "2");
  Add("kernel", "cut", "9", "2");
  for (const std::string& padding : {std::string(), std::string(100, '\0')}) {
    const v1::Report report = ReportOnBytes(Json().substr(0, Json().size() - 10) + padding);
    EXPECT_EQ(report.totals().kernel_count(), 1);
    EXPECT_FALSE(report.quality().complete());
    EXPECT_THAT(report.quality().warnings(), Contains(HasSubstr("cut off")));
  }
}

TEST_F(Kineto, ANameThatIsNoUtf8KeepsItsTime) {
  Add("kernel", "a\xffz", "5", "2");
  const v1::Report report = ReportOnBytes(Json());
  ASSERT_EQ(report.kernels_size(), 1);
  EXPECT_EQ(report.totals().kernel_ns(), 2000);
  EXPECT_TRUE(v1::Report().ParseFromString(report.SerializeAsString()));
}

}  // namespace
}  // namespace brick

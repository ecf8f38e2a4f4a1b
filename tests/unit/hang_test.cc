// Waits in which no rank is known to be missing, which take too long to be tried on the simulated
// GPU.
#include <gmock/gmock.h>

#include "recording.h"

namespace brick::hang_test {
namespace {

constexpr int64_t kSecondNs = 1'000'000'000;
constexpr int64_t kStartNs = 1'700'000'000 * kSecondNs;

class LoneRank : public InTemporaryFolder {
 protected:
  // It has made 21 calls, and the records of those from `first_overdue` on have not come.
  static v1::Report After(int64_t seconds, uint32_t size, uint64_t first_overdue) {
    Recording recording;
    recording.AddLaunch(1, kStartNs, {});
    recording.AddWork(1, kStartNs + 10, kStartNs + 20, "sgemm");
    v1::Progress& progress = recording.builder.progress();
    progress.set_state(v1::Progress::STATE_VANISHED);
    progress.set_realtime_ns(kStartNs + seconds * kSecondNs);
    v1::Communicator& communicator = *progress.add_communicators();
    communicator.set_size(size);
    communicator.set_count(21);
    for (uint64_t number = first_overdue; number <= 21; ++number) {
      v1::Communicator::Call& call = *communicator.add_overdue();
      call.set_number(number);
      call.set_name("allreduce");
      call.set_launch_ns(kStartNs);
    }
    recording.builder.Cut();
    std::filesystem::remove("run.pb");
    RunWriter writer = RunWriter::Create("run.pb", "test").value();
    RunWriter::StreamState stream;
    for (const v1::Batch& batch : recording.batches) EXPECT_TRUE(writer.Append(batch, stream).ok());
    EXPECT_TRUE(writer.Close().ok());
    return ReportOn("run.pb");
  }
};

TEST_F(LoneRank, MayOnlyHaveALongQueue) {
  EXPECT_FALSE(After(59, 1, 21).has_hang());
  EXPECT_TRUE(After(60, 1, 21).has_hang());
}

TEST_F(LoneRank, SaysThatOthersAreNotInTheInput) {
  const v1::Report report = After(100, 4, 21);
  EXPECT_TRUE(report.hang().culprits().empty());
  EXPECT_EQ(report.hang().collectives().at(0).unrecorded_count(), 3);
  EXPECT_THAT(report.findings().at(0).text(), testing::HasSubstr("not in this input"));
}

TEST_F(LoneRank, NamesACallOnlyIfNoOtherCanBeTheStuckOne) {
  const auto row = [](uint64_t first_overdue) {
    const v1::Report::Hang::Collective own =
        After(100, 1, first_overdue).hang().collectives().at(0);
    return std::tuple(own.number(), own.name(), own.may_be_later());
  };
  EXPECT_EQ(row(21), std::tuple(21, "allreduce", false));
  EXPECT_EQ(row(16), std::tuple(16, "", true));
}

}  // namespace
}  // namespace brick::hang_test

// The summary that a collector appends to a long run is a cache, and never more.
#include <fcntl.h>
#include <gmock/gmock.h>

#include <atomic>
#include <chrono>
#include <filesystem>
#include <map>
#include <optional>
#include <thread>

#include "collector/analysis/diff/profile.h"
#include "collector/analysis/steps/stored_steps.h"
#include "collector/analysis/tree/tree.h"
#include "collector/service/server/summary_writer.h"
#include "collector/trace/chunks.h"
#include "counted_run.h"
#include "random_job.h"

namespace brick::stored_summary_test {
namespace {

class LongRun : public InTemporaryFolder {
 protected:
  static constexpr int kSteps = 24'000;

  // As a collector writes it, with little held back so that the summary is made as it goes.
  static void Record(Recording& recording) {
    recording.End();
    std::shared_mutex opening;
    std::optional<RunWriter> writer = RunWriter::Create("run.pb", "test").value();
    SummaryWriter summary(writer->OpenFileAgain().value(), opening, /*held_bytes=*/200'000);
    RunWriter::StreamState stream;
    for (const v1::Batch& batch : recording.batches) {
      ASSERT_TRUE(writer->Append(batch, stream).ok());
      summary.NoteWritten({writer->file_end()});
      while (!summary.is_waiting()) std::this_thread::yield();
    }
    ASSERT_TRUE(writer->Close().ok());
    const uint64_t end = writer->file_end();
    std::filesystem::copy_file("run.pb", "events.pb");
    writer.reset();
    summary.NoteWritten({end, /*is_closed=*/true});
    ASSERT_TRUE(OpenTrace("events.pb")->index().IsLong());
    while (!summary.is_done()) std::this_thread::yield();
    ASSERT_NE(OpenTrace("run.pb")->ReadStored(StoredPart::kProfile), "");
  }

  static void ExpectTheReportOfTheEvents() {
    EXPECT_EQ(ReportOn("run.pb").DebugString(), ReportOn("events.pb").DebugString());
  }

  static bool HasSummary(const std::string& bytes) {
    std::ofstream("changed.pb") << bytes;
    return OpenTrace("changed.pb")->index().summary.has_value();
  }
};

TEST_F(LongRun, GivesTheReportOfItsEventsAndIsSmall) {
  RandomJob job(RandomJob::kRanges, kSteps, 4000);
  Record(job.recording);
  ExpectTheReportOfTheEvents();
  EXPECT_TRUE(ReportOn("run.pb").has_steady());
  EXPECT_LT(std::filesystem::file_size("run.pb"),
            std::filesystem::file_size("events.pb") * 11 / 10);

  ReportRequest request;
  request.rules = UserRules::Parse("kernel fft softmax").value();
  const v1::Report report = Analyze(OpenTrace("run.pb").value(), request).value();
  EXPECT_EQ(std::ranges::count(report.kinds(), "fft", &v1::Report::Share::name), 1);
}

TEST_F(LongRun, ThatWasKilledIsJudgedOnlyByStepsWithAllTheirWork) {
  constexpr int kLost = 100;
  RandomJob job(RandomJob::kRanges, kSteps, 4000, kLost);
  Record(job.recording);
  ExpectTheReportOfTheEvents();
  const v1::Report report = ReportOn("run.pb");
  const int64_t complete = report.steps().count() - report.steps().incomplete_count();
  // The host may be a few steps ahead of the GPU.
  EXPECT_THAT(report.steps().incomplete_count(),
              testing::AllOf(testing::Ge(kLost), testing::Lt(2 * kLost)));
  EXPECT_EQ(report.steady().first_step() + report.steady().step_count(), complete);

  const RunReader run = OpenTrace("run.pb").value();
  ReportRequest request;
  const SteadySteps compared = SteadySteps::Of(run, request).value();
  EXPECT_EQ(compared.first + compared.count, complete);
  request.steps = {.first = kSteps - 1000};
  EXPECT_EQ(Analyze(run, request)->steps().count(), complete - (kSteps - 1000));
}

TEST_F(LongRun, GivesPartsAndProfilesAsItsEventsDo) {
  // This one loses events.
  RandomJob job(2 * RandomJob::kKindsOfMarks + RandomJob::kRanges, kSteps, 4000);
  Record(job.recording);
  const RunReader stored = OpenTrace("run.pb").value();
  const RunReader events = OpenTrace("events.pb").value();
  ASSERT_NE(stored.ReadStored(StoredPart::kSteps), "");
  std::vector<ReportRequest> requests(4);
  requests[0].steps = {0, 3};
  requests[1].steps = {20'000, 20'100};
  requests[2].from = Moment{.ns = 1'000'000'000};
  requests[2].to = Moment{.ns = 1'020'000'000};
  requests[3].steps = {.first = kSteps - 500};
  requests[3].rules = UserRules::Parse("kernel fft softmax").value();
  for (const ReportRequest& request : requests)
    EXPECT_EQ(Differences(Analyze(events, request).value(), Analyze(stored, request).value()), "");

  const auto profile = [](const RunReader& run) {
    return Profile::Of(run, {}, Profile::Counting::kSteps).value();
  };
  const Profile expected = profile(events);
  EXPECT_EQ(profile(stored).Encode(), expected.Encode());
  const auto tables = [&](const RunReader& run) {
    return AnalyzeSteps(run, {}, expected.first_step, expected.steps).value();
  };
  EXPECT_EQ(Differences(tables(events), tables(stored), {"steps", "quality"}), "");
}

TEST_F(LongRun, IsReadOnlyAroundTheStepOfATree) {
  // The second job has a helper thread, and the third loses events.
  for (const unsigned seed : {0U, 4U, 8U}) {
    std::filesystem::remove("run.pb");
    std::filesystem::remove("events.pb");
    RandomJob job(seed, kSteps, 4000);
    job.recording.batches.front().mutable_process()->set_has_all_stacks(true);
    Record(job.recording);
    auto [file, reads, stored] = CountedRun();
    const RunReader events = OpenTrace("events.pb").value();
    TreeRequest request;
    request.critical_path = true;
    const v1::Tree median = BuildTree(stored, request).value();
    EXPECT_EQ(median.DebugString(), BuildTree(events, request).value().DebugString()) << seed;
    for (const int64_t step : {int64_t{0}, median.step_count() / 3, median.step_count() - 1}) {
      request.step = step;
      // Each batch names its steps, so loading a dictionary reads all its batches. It stays loaded.
      ASSERT_TRUE(BuildTree(stored, request).ok());
      reads = 0;
      const v1::Tree tree = BuildTree(stored, request).value();
      EXPECT_LT(reads, stored.index().batches.size() / 4) << seed << ", step " << step;
      EXPECT_GT(tree.nodes_size(), 1) << seed;
      EXPECT_EQ(tree.DebugString(), BuildTree(events, request).value().DebugString()) << seed;
    }
  }
}

TEST_F(LongRun, IsReadOnlyAroundTheStepsThatAProfileChooses) {
  RandomJob job(RandomJob::kRanges, kSteps, 4000);
  Record(job.recording);
  auto [file, reads, stored] = CountedRun();
  ReportRequest request;
  request.steps = {20'000, 20'100};
  const Profile profile = Profile::Of(stored, request, Profile::Counting::kSteps).value();
  // Each batch names its steps, so it is read once for the dictionary.
  EXPECT_LT(reads, 5 * stored.index().batches.size() / 4);

  const RunReader events = OpenTrace("events.pb").value();
  SteadySteps steps = SteadySteps::Of(events, request).value();
  steps.time = {};
  const Profile expected = Profile::Measure(events, steps, request);
  const auto figures = [](const Profile& of) {
    std::map<std::string, std::tuple<double, double, double>> cells;
    for (const Profile::Cell& cell : of.cells)
      cells[cell.name + cell.brick] = {cell.calls, cell.gpu_ns, cell.time.Mean()};
    return cells;
  };
  ASSERT_GT(expected.cells.size(), 2);
  EXPECT_EQ(figures(profile), figures(expected));
}

// A step has a batch of its own. One kernel of the range `solve` runs only in step 249.
class PartOfARun : public InTemporaryFolder {
 protected:
  static constexpr int64_t kSteps = 300;
  static constexpr int64_t kStepNs = 1'000'000;

  PartOfARun() {
    recording_.AddLaunch(1, 1, {"solve"});
    for (int64_t step = 1; step <= kSteps; ++step) {
      const int64_t start_ns = step * kStepNs;
      const EntryId scope = recording_.builder.dictionary().ScopeId(0, "step", "");
      recording_.builder.events().ranges.push_back({start_ns, start_ns + kStepNs - 1, 0, scope});
      recording_.AddLaunch(1 + step, start_ns + 10, {"step"});
      recording_.AddWork(1 + step, start_ns + 100, start_ns + 200, "small");
      if (step == 250) recording_.AddWork(1, start_ns + 1000, start_ns + 1200, "queued");
      recording_.builder.Cut();
    }
  }

  Profile ProfileOfSteps(size_t first, size_t last) {
    recording_.Write();
    ReportRequest request;
    request.steps = {first, last};
    return Profile::Of(OpenTrace("run.pb").value(), request, Profile::Counting::kSteps).value();
  }

  Recording recording_;
};

TEST_F(PartOfARun, HasTheBrickOfWorkThatWasLaunchedLongBefore) {
  std::map<std::string, std::string> bricks;
  for (const Profile::Cell& cell : ProfileOfSteps(240, 260).cells) bricks[cell.name] = cell.brick;
  EXPECT_THAT(bricks, testing::Contains(testing::Pair("queued", "solve")));
}

TEST_F(PartOfARun, HasOnlyTheCountsThatAProcessWithoutStepsMadeInIt) {
  Recording loader;
  for (int64_t step = 0; step < kSteps; ++step) {
    Note& note = loader.builder.events().notes.emplace_back();
    note.start_ns = note.end_ns = (step + 1) * kStepNs + 500;
    note.type = Note::kCounter;
    note.name = loader.builder.dictionary().StringId("samples");
    note.value = step >= 100 && step <= 110 ? 1 : 1000;
  }
  loader.End();
  std::ranges::copy(loader.batches, std::back_inserter(recording_.batches));
  EXPECT_NEAR(ProfileOfSteps(100, 110).counter_rates.at("samples"), 1e9 / kStepNs, 1);
}

TEST(StoredSteps, KeepThoseBetweenTheWindowsOfADutyCycle) {
  const Steps steps{.list = {{.start_ns = 10, .end_ns = 20, .length_ns = 10}},
                    .untraced = {{.start_ns = 20, .end_ns = 33, .length_ns = 13}}};
  const Steps read = DecodeSteps(EncodeSteps({steps}), 1).value().front();
  EXPECT_THAT(read.Lengths(), testing::ElementsAre(10, 13));
  EXPECT_EQ(read.Starts().end_ns, 20);
}

TEST_F(LongRun, IsSummarisedAgainIfARangeAroundItComesLast) {
  RandomJob job(RandomJob::kNothing, 2 * kSteps, 4000);
  BatchBuilder& builder = job.recording.builder;
  builder.events().ranges.push_back(
      {1, builder.progress().realtime_ns(), 1, builder.dictionary().ScopeId(0, "main", "")});
  Record(job.recording);
  ExpectTheReportOfTheEvents();
  EXPECT_THAT(ReportOn("run.pb").idle(),
              testing::Contains(testing::Property(&v1::Report::Idle::name, "main")));
}

TEST_F(LongRun, IsSummarisedAgainIfAKernelsCodeComesLast) {
  RandomJob job(RandomJob::kRanges, kSteps, 4000);
  v1::KernelCode code;
  code.set_name("softmax_warp_forward");
  code.set_cubin_hash("0123456789abcdef");
  job.recording.builder.details().AddKernel(code);
  Record(job.recording);
  ExpectTheReportOfTheEvents();
  EXPECT_THAT(
      ReportOn("run.pb").kernels(),
      testing::Contains(testing::Property(&v1::Report::Kernel::cubin_hash, code.cubin_hash())));
}

TEST_F(LongRun, HasNoSummaryOnceAnythingHasChanged) {
  RandomJob job(RandomJob::kOptimizer, kSteps, 4000);
  Record(job.recording);
  const std::string bytes = ReadFile("run.pb");
  const std::string events = ReadFile("events.pb");
  const v1::Report expected = ReportOn("events.pb");
  ASSERT_TRUE(HasSummary(bytes));

  const File file = File::Open("run.pb", O_RDONLY).value();
  StoredChunk last = ReadChunk(file, OpenTrace("run.pb")->index().summary->offset).value();
  const size_t middle = (last.offset + last.end) / 2;
  std::string damaged = bytes;
  damaged[middle] ^= 1;
  EXPECT_FALSE(HasSummary(damaged));
  EXPECT_EQ(Differences(expected, ReportOn("changed.pb")), "");
  EXPECT_FALSE(HasSummary(bytes.substr(0, middle)));
  EXPECT_EQ(Differences(expected, ReportOn("changed.pb")), "");

  last.chunk.mutable_summary()->set_analysis_version(1);
  last.chunk.clear_marker();
  last.chunk.clear_checksum();
  EXPECT_FALSE(
      HasSummary(bytes.substr(0, last.offset) + FrameChunk(last.chunk) + bytes.substr(last.end)));
  EXPECT_EQ(Differences(expected, ReportOn("changed.pb")), "");

  damaged = bytes;
  damaged[events.size() / 2] ^= 1;
  EXPECT_FALSE(HasSummary(damaged));
  EXPECT_FALSE(ReportOn("changed.pb").quality().complete());

  Recording other;
  other.AddWork(1, 10, 20, "more");
  other.Write();
  EXPECT_FALSE(HasSummary(ReadFile("run.pb") + bytes));
  EXPECT_EQ(ReportOn("changed.pb").totals().kernel_count(), expected.totals().kernel_count() + 1);
}

TEST_F(LongRun, IsWaitedForOnlyWhileItsWriterGetsOn) {
  Recording recording;
  recording.AddWork(1, 10, 20, "k");
  recording.Write();
  const File writer = File::Open("run.pb", O_RDWR).value();
  PromiseFrom(StoredPart::kProfile, writer);
  // This would hang if a stopped writer were waited for.
  AwaitPart(StoredPart::kProfile, File::Open("run.pb", O_RDONLY).value());

  std::atomic<bool> is_stored = false;
  File file = File::Open("run.pb", O_RDWR).value();
  PromiseFrom(StoredPart::kSummary, file);
  const std::jthread working([&] {
    for (int tick = 1; tick <= 60; ++tick) {
      ShowEffort(std::chrono::seconds(tick), file);
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    is_stored = true;
    file = File();
  });
  AwaitPart(StoredPart::kSummary, File::Open("run.pb", O_RDONLY).value());
  EXPECT_TRUE(is_stored);
}

}  // namespace
}  // namespace brick::stored_summary_test

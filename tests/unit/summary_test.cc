// Every way to a summary gives the same report. A test's parameter is its seed.
#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <map>
#include <random>
#include <vector>

#include "collector/analysis/report/long_run.h"
#include "collector/analysis/report/render.h"
#include "collector/analysis/report/stored_summary.h"
#include "collector/analysis/summary/summariser.h"
#include "collector/trace/chunks.h"
#include "counted_run.h"
#include "random_job.h"

namespace brick::summary_test {
namespace {

class AnyWay : public InTemporaryFolder, public testing::WithParamInterface<unsigned> {
 protected:
  static RunReader Record(unsigned seed) {
    RandomJob(seed, 160, 20 << seed % 5, /*lost_steps=*/seed < 24 ? 0 : 7).recording.Write();
    return OpenTrace("run.pb").value();
  }

  v1::Report ReportFrom(const RunSummary& summary) const {
    PtxResults results;
    return Render(run_, summary, {}, results);
  }

  // The summaries of the stretches between the cuts, each with names of its own.
  static std::vector<Summary> Split(const RunReader& run, const std::vector<int64_t>& cuts_ns,
                                    const Chosen& chosen, DeviceTable devices = {}) {
    Walk walk(run, UserRules(), chosen.selection);
    Scan scan(walk, devices, StepBounds::Of(chosen.steps), cuts_ns);
    Summariser summariser(scan, {});
    walk.Read({&summariser});
    std::vector<Summary> parts(1);
    parts.back().Merge(scan.stretches.ending);
    for (const Stretches::Stretch& stretch : scan.stretches.list)
      parts.emplace_back().Merge(stretch.summary);
    return parts;
  }

  Summary SplitAndMerge(const RunReader& run, size_t cuts, const Chosen& chosen,
                        DeviceTable devices = {}) {
    const std::vector<IndexedBatch>& batches = run.index().batches;
    std::uniform_int_distribution<int64_t> any_time(batches.front().first_ns,
                                                    batches.back().last_ns);
    std::vector<int64_t> cuts_ns(cuts);
    std::ranges::generate(cuts_ns, [&] { return any_time(random_); });
    std::ranges::sort(cuts_ns);
    std::vector<Summary> parts = Split(run, cuts_ns, chosen, std::move(devices));
    for (; parts.size() > 1; parts.pop_back()) {
      std::ranges::shuffle(parts, random_);
      parts.front().Merge(parts.back());
    }
    ApplySteps(run.index(), chosen.steps, parts.front());
    return std::move(parts.front());
  }

  // For both summaries: that of the whole run, and that of its steady steps.
  void ExpectAnySplitToGiveTheSameReport(const RunReader& run) {
    PtxResults results;
    RunSummary summary = Summarise(run, {}).value();
    const v1::Report expected = Render(run, summary, {}, results);
    ASSERT_GT(expected.totals().kernel_count(), 2000);
    const Chosen all = ChooseAmong(run.index(), FindSteps(run), {}).value();
    for (const size_t cuts : {1U, 7U, 200U}) {
      summary.whole.summary = SplitAndMerge(run, cuts, all);
      if (const std::optional<size_t> first = FirstSteadyStep(run.index(), all.steps, summary)) {
        DeviceTable devices;
        const Chosen steady = Narrow(run, summary.whole.summary, all, {.first = *first}, devices);
        summary.steady.value().summary = SplitAndMerge(run, cuts, steady, std::move(devices));
      }
      EXPECT_EQ(Differences(expected, Render(run, summary, {}, results)), "") << cuts << " cuts";
    }
  }

  const RunReader run_ = Record(GetParam());
  std::mt19937_64 random_{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(Seeds, AnyWay, testing::Range(0U, 32U));

TEST_P(AnyWay, OfSplittingAndMergingGivesTheSameReport) { ExpectAnySplitToGiveTheSameReport(run_); }

TEST_P(AnyWay, OfSplittingAndMergingTwoProcessesGivesTheSameReport) {
  RandomJob one(GetParam(), 100, 50);
  RandomJob other(GetParam() + RandomJob::kKindsOfMarks, 100, 70);
  other.recording.End();
  std::ranges::copy(other.recording.batches, std::back_inserter(one.recording.batches));
  std::filesystem::remove("run.pb");
  one.recording.Write();
  const RunReader run = OpenTrace("run.pb").value();
  ASSERT_EQ(run.index().streams.size(), 2);
  ExpectAnySplitToGiveTheSameReport(run);
}

TEST_P(AnyWay, OnePassGivesTheReportOfThree) {
  const v1::Report expected = Analyze(run_);
  for (const size_t events : {1U, 150U, 1000U, 100'000U})
    EXPECT_EQ(Differences(expected, ReportFrom(SummariseLongRun(run_, {}, {events}))), "")
        << events;
}

// With a listener, every gap is explained piece by piece.
TEST_P(AnyWay, OfExplainingGapsGivesTheSameIdleTime) {
  const std::vector<Steps> steps = FindSteps(run_);
  const auto report_with = [&](IdleFinder::Listener listener) {
    Walk walk(run_);
    DeviceTable devices;
    Scan scan(walk, devices, StepBounds::Of(steps));
    Summariser summariser(scan, {.idle_listener = std::move(listener)});
    walk.Read({&summariser});
    return ReportFrom({{std::move(scan.stretches.list.front().summary)}});
  };
  const v1::Report expected = report_with({[](const IdleFinder::Piece& /*piece*/) {}});
  ASSERT_GT(expected.idle_size(), 2);
  EXPECT_EQ(Differences(expected, report_with({})), "");
}

// A report hides some parts of a key. If those depended on the cuts, a long run's ends would never
// agree with its first pass, and it would be read whole several times.
TEST_P(AnyWay, OfSplittingGivesIdleTimeTheSameKeys) {
  const std::vector<Steps> steps = FindSteps(run_);
  const auto idle_of = [&](const std::vector<int64_t>& cuts_ns) {
    std::map<std::tuple<std::string, uint32_t, Summary::Role>, int64_t> sums_ns;
    for (const Summary& part : Split(run_, cuts_ns, {{}, steps, {}})) {
      for (const auto& [id, process] : part.processes) {
        for (const auto& [key, idle] : process.idle) {
          const auto& [brick, call, stack, role] = key;
          sums_ns[{part.names->bricks.name(brick),
                   call < CallTable::kFirstCall ? uint32_t{call} : UINT32_MAX, role}] += idle.ns;
        }
      }
    }
    return sums_ns;
  };
  std::vector<int64_t> cuts_ns;
  for (const IndexedBatch& batch : run_.index().batches) cuts_ns.push_back(batch.first_ns);
  cuts_ns.erase(std::unique(cuts_ns.begin(), cuts_ns.end()), cuts_ns.end());
  ASSERT_GT(cuts_ns.size(), 5);
  EXPECT_EQ(idle_of(cuts_ns), idle_of({}));
}

TEST_P(AnyWay, AListenerGetsEveryPieceOfItsTimes) {
  using Pieces = std::vector<std::tuple<int64_t, int64_t, std::string>>;
  const std::vector<Steps> steps = FindSteps(run_);
  std::vector<Selection::Window> times;
  for (int i = 0; i < 12; ++i) {
    const std::vector<IndexedBatch>& batches = run_.index().batches;
    const int64_t start_ns = batches[random_() % batches.size()].first_ns;
    times.push_back({start_ns, start_ns + 100'000});
  }
  const auto heard_with = [&](std::vector<std::vector<Selection::Window>> wanted) {
    Pieces pieces;
    const auto on_piece = [&](const IdleFinder::Piece& piece) {
      const auto overlaps = [&](const Selection::Window& time) {
        return time.start_ns < piece.end_ns && piece.start_ns < time.end_ns;
      };
      if (std::ranges::any_of(times, overlaps))
        pieces.emplace_back(piece.start_ns, piece.end_ns, piece.cause());
    };
    Walk walk(run_);
    DeviceTable devices;
    Scan scan(walk, devices, StepBounds::Of(steps));
    IdleFinder finder(scan, {on_piece, std::move(wanted)});
    walk.Read({&finder});
    return pieces;
  };
  const Pieces all = heard_with({});
  ASSERT_GT(all.size(), 12);
  EXPECT_EQ(heard_with({times}), all);
}

TEST_P(AnyWay, OfReadingALongRunGivesTheSameReportWithAUsersRulesOrSteps) {
  RunIndex index = run_.index();
  index.batches.back().bytes += RunIndex::kLongBytes;
  const RunReader large = run_.With(std::move(index));
  for (const char* name :
       {"", "step", "backward", "layer_1", "layer", "Optimizer.step#SGD.step", "none"}) {
    for (const char* rules :
         {"", "kernel fft softmax\nkernel communication 32x32\nbrick ffn layer_2"}) {
      ReportRequest request;
      request.step_name = name;
      request.rules = UserRules::Parse(rules).value();
      const absl::StatusOr<v1::Report> expected = Analyze(run_, request);
      ASSERT_EQ(Analyze(large, request).status(), expected.status());
      if (!expected.ok()) continue;
      PtxResults results;
      EXPECT_EQ(Differences(*expected,
                            Render(run_, SummariseLongRun(run_, request, {300}), request, results)),
                "")
          << name << rules;
    }
  }
}

// A long run is read in longer slices, and on more threads.
TEST_P(AnyWay, OfTakingTurnsGivesTheSameReport) {
  RunIndex index = run_.index();
  index.batches.back().bytes += RunIndex::kLongBytes;
  const RunReader large = run_.With(std::move(index));
  EXPECT_EQ(ReportFrom(Summarise(large, {}).value()).DebugString(),
            ReportFrom(Summarise(run_, {}).value()).DebugString());
}

TEST_P(AnyWay, StoredBytesGiveTheSameReportOrNone) {
  const RunSummary summary = SummariseLongRun(run_, {}, {500});
  const std::string bytes = EncodeSummary(summary);
  EXPECT_EQ(ReportFrom(DecodeSummary(bytes).value()).DebugString(),
            ReportFrom(summary).DebugString());
  EXPECT_FALSE(DecodeSummary(bytes.substr(0, random_() % bytes.size())));
  // Only a checksum can tell that a number is wrong, but no number may lead out of a table.
  for (int i = 0; i < 20; ++i) {
    std::string changed = bytes;
    changed[random_() % bytes.size()] = static_cast<char>(random_());
    if (const std::optional<RunSummary> read = DecodeSummary(changed)) {
      EXPECT_EQ(ReportFrom(*read).processes_size(), 1);
    }
  }
}

class RandomJobs : public InTemporaryFolder {};

TEST_F(RandomJobs, ThatAreLongAreReadLittleMoreThanOnce) {
  int tried = 0;
  for (unsigned seed = RandomJob::kRanges; seed < 32; seed += RandomJob::kKindsOfMarks) {
    RandomJob(seed, 2000, 200).recording.Write();
    auto [file, reads, run] = CountedRun();
    // A second GPU that is used in only two steps makes the ends reach to those.
    if (Analyze(OpenTrace("run.pb").value()).devices_size() > 1) continue;
    ++tried;
    SummariseLongRun(run, {}, {200});
    // Each batch is read for its step's name and for its events. The rest is for the run's ends and
    // its slow steps.
    EXPECT_LT(reads, 5 * run.index().batches.size() / 2) << seed;
  }
  EXPECT_GE(tried, 3);
}

TEST_F(RandomJobs, HaveASummaryWithoutALastStepThatWasCutShort) {
  int cut_short = 0;
  for (unsigned seed = RandomJob::kGraphs; seed < 32; seed += RandomJob::kKindsOfMarks) {
    RandomJob(seed, 160, 50).recording.Write();
    const RunReader run = OpenTrace("run.pb").value();
    RunSummary summary = SummariseLongRun(run, {}, {300, [](const auto& /*steps*/) {}});
    ASSERT_EQ(summary.whole_steps.has_value(), summary.whole.steps.row.has_cut_short_ns());
    if (!summary.whole_steps) continue;
    ++cut_short;
    ReportRequest request;
    request.steps = {static_cast<size_t>(summary.whole.steps.row.first_steady()),
                     static_cast<size_t>(Analyze(run, {})->processes(0).step_count()) - 2};
    PtxResults results;
    EXPECT_EQ(Differences(Analyze(run, request).value(),
                          Render(run, {std::move(summary.whole_steps).value()}, {}, results),
                          {"steps", "quality"}),
              "");
  }
  EXPECT_GT(cut_short, 0);
}

TEST_F(RandomJobs, WithMoreSitesThanAreRememberedAreCountedExactly) {
  constexpr int64_t kBricks = 40'000;
  Recording recording;
  for (int64_t i = 0; i < 2 * kBricks; ++i) {
    recording.AddLaunch(i + 1, 1000 * (i + 1), {absl::StrCat("part ", i % kBricks)});
    recording.AddWork(i + 1, 1000 * (i + 1) + 100, 1000 * (i + 1) + 101 + i % kBricks % 700, "k");
    recording.builder.CutIfFull();
  }
  const v1::Report report = recording.Report();
  ASSERT_EQ(report.bricks_size(), kBricks);
  for (const v1::Report::Brick& brick : report.bricks())
    ASSERT_EQ(brick.gpu_ns(), 2 * (1 + std::stoi(brick.path(0).substr(5)) % 700)) << brick.path(0);
}

TEST_F(RandomJobs, HaveWhatTheTestsAboveNeed) {
  std::vector<std::string> sources;
  for (unsigned seed = 0; seed < RandomJob::kKindsOfMarks; ++seed) {
    const v1::Report report = RandomJob(seed, 160, 100).recording.Report();
    sources.push_back(report.steps().source());
    EXPECT_TRUE(report.has_steady()) << seed;
    EXPECT_EQ(report.phases().empty(), seed >= RandomJob::kGraphs);
  }
  EXPECT_THAT(sources, testing::ElementsAre("ranges", "optimizer", "graphs", "kernels"));
}

}  // namespace
}  // namespace brick::summary_test

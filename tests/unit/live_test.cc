#include "collector/service/live/live.h"

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include <random>

#include "collector/service/live/epoch_reader.h"
#include "collector/service/live/metrics.h"
#include "collector/service/live/recording_view.h"
#include "random_job.h"

namespace brick {
namespace {

using testing::HasSubstr;

constexpr int64_t kMs = 1'000'000;
constexpr int64_t kStartNs = 1'700'000'000 * kSecondNs;

// A process that runs steps of three kernels, and hands a batch to the collector every 200 ms.
class LiveView : public InTemporaryFolder {
 protected:
  void Open(size_t kept_bytes = 64 << 20) {
    live_.emplace(false, Live::Tuning{kept_bytes, 1024, [this] { return now_ns_; }});
    recording_.builder.mutable_process().set_pid(7);
    live_->Connect(recording_.builder.stream(), recording_.builder.process(), "run.pb", 1);
  }

  // The GPU runs `lag_ns` behind the host, and its records come when it is done.
  void RunFor(int64_t length_ns, int64_t lag_ns = 0) {
    for (const int64_t end_ns = now_ns_ + length_ns; now_ns_ < end_ns;) {
      const EntryId step = recording_.builder.dictionary().ScopeId(0, "step", "");
      recording_.builder.events().ranges.push_back({now_ns_, now_ns_ + 19 * kMs, 0, step});
      for (int64_t i = 0; i < 3; ++i) {
        const int64_t launch_ns = now_ns_ + 5 * i * kMs + 1;
        recording_.AddLaunch(++correlation_, launch_ns, {"step", absl::StrCat("layer_", i)});
        const int64_t start_ns = launch_ns + lag_ns + 1000;
        queued_.push_back(
            {correlation_, start_ns, start_ns + static_cast<int64_t>(random_() % (4 * kMs))});
      }
      now_ns_ += 20 * kMs;
      if ((now_ns_ - kStartNs) % (200 * kMs) == 0) Deliver();
    }
  }

  // The host launches ten steps at once, and then waits for them. Each is one kernel of 300 ms.
  void RunAhead(int rounds) {
    for (int i = 0; i < rounds; ++i) {
      const EntryId step = recording_.builder.dictionary().ScopeId(0, "step", "");
      for (int64_t k = 0; k < 10; ++k) {
        const int64_t start_ns = now_ns_ + k * kMs;
        recording_.builder.events().ranges.push_back({start_ns, start_ns + kMs, 0, step});
        recording_.AddLaunch(++correlation_, start_ns + 1, {"step"});
        queued_.push_back(
            {correlation_, now_ns_ + 300 * k * kMs + 2, now_ns_ + 300 * (k + 1) * kMs});
      }
      for (int tick = 1; tick <= 15; ++tick) {
        now_ns_ += 200 * kMs;
        Deliver();
        // A scrape ends an epoch.
        if (tick % 4 == 0) live_->Metrics();
      }
    }
  }

  // Two steps in which the host compiles for 10 s, and the GPU does next to nothing.
  void WarmUp() {
    for (int i = 0; i < 2; ++i) {
      const EntryId step = recording_.builder.dictionary().ScopeId(0, "step", "");
      recording_.AddLaunch(++correlation_, now_ns_ + 1, {"step", "layer_0"});
      queued_.push_back({correlation_, now_ns_ + 1000, now_ns_ + 2000});
      Deliver();
      recording_.builder.events().ranges.push_back({now_ns_, now_ns_ + 10 * kSecondNs, 0, step});
      now_ns_ += 10 * kSecondNs;
      Deliver();
    }
  }

  void Deliver(bool ends = false, bool drains = false) {
    for (; !queued_.empty() && (ends || drains || queued_.front()[2] <= now_ns_);
         queued_.pop_front()) {
      const auto [correlation, start_ns, end_ns] = queued_.front();
      recording_.AddWork(correlation, start_ns, end_ns, absl::StrCat("kernel", correlation % 3));
    }
    recording_.builder.progress().set_realtime_ns(now_ns_);
    recording_.builder.progress().set_last_launch_ns(now_ns_);
    ends ? recording_.Write() : recording_.builder.Cut();
    live_->Add(recording_.batches.back());
  }

  v1::View View(int64_t window_ns = 0) {
    v1::ViewRequest request;
    request.set_window_ns(window_ns);
    request.set_once(true);
    return live_->View(request).value();
  }

  // What the screen shows of the window `all`, once it has caught up.
  v1::Report Watched() {
    for (;;) {
      v1::View view = live_->View({}).value();
      if (!view.catching_up()) return view.report();
    }
  }

  // The report on the file of the run so far, while a collector is writing it.
  v1::Report ReportSoFar() {
    RunWriter writer = RunWriter::Create("open.pb", "test").value();
    RunWriter::StreamState stream;
    for (const v1::Batch& batch : recording_.batches)
      EXPECT_TRUE(writer.Append(batch, stream).ok());
    return ReportOn("open.pb");
  }

  // A run that has outgrown its opening is merged from epochs.
  void ExpectTheSums() {
    Deliver(/*ends=*/false, /*drains=*/true);
    const v1::Report merged = Watched();
    EXPECT_FALSE(merged.steps().has_steady_cv());
    Deliver(/*ends=*/true);
    const v1::Report expected = ReportOn("run.pb");
    EXPECT_EQ(merged.verdict().bound(), expected.verdict().bound());
    EXPECT_EQ(
        Differences(expected, merged,
                    {"steps", "idle", "quality", "processes", "steady", "verdict", "findings"}),
        "");
    EXPECT_EQ(merged.quality().no_launch(), 0);
    EXPECT_EQ(merged.steps().count(), expected.steps().count());
    int64_t idle_ns = 0;
    for (const v1::Report::Idle& row : merged.idle()) idle_ns += row.ns();
    EXPECT_EQ(idle_ns, expected.devices(0).idle_ns());
  }

  void ExpectTheReport() {
    ExpectTheSums();
    EXPECT_EQ(Differences(ReportOn("run.pb"), View().report()), "");
  }

  int64_t now_ns_ = kStartNs;
  int64_t correlation_ = 0;
  std::mt19937_64 random_;
  std::deque<std::array<int64_t, 3>> queued_;
  Recording recording_;
  std::optional<Live> live_;
};

TEST_F(LiveView, EpochsAddUpToTheReport) {
  Open(/*kept_bytes=*/1 << 20);
  for (int i = 0; i < 10; ++i) {
    RunFor(10 * kSecondNs);
    View(kSecondNs);
  }
  ExpectTheReport();
}

TEST_F(LiveView, WorkFindsALaunchManyEpochsBack) {
  Open(/*kept_bytes=*/256 << 10);
  RunFor(30 * kSecondNs, /*lag_ns=*/12 * kSecondNs);
  ExpectTheReport();
}

TEST_F(LiveView, ASnapshotOfARunningJobIsTheReportOnItsFile) {
  Open(/*kept_bytes=*/256 << 10);
  WarmUp();
  // The first time the run is within its opening, where the screen shows the same.
  for (const bool is_short : {true, false}) {
    RunFor((is_short ? 4 : 30) * kSecondNs, /*lag_ns=*/300 * kMs);
    v1::Report expected = ReportSoFar();
    ASSERT_GE(expected.steady().first_step(), 2);
    // The one difference: a live view does not say that the job is still running.
    ASSERT_EQ(expected.quality().issues(0).code(), "running");
    expected.mutable_quality()->mutable_issues()->DeleteSubrange(0, 1);
    expected.mutable_quality()->mutable_warnings()->DeleteSubrange(0, 1);
    EXPECT_EQ(Differences(expected, View().report()), "");
    EXPECT_EQ(Differences(expected, Watched()).empty(), is_short);
  }
}

TEST_F(LiveView, TheScreenLeavesWarmUpOutLongAfterItHasLeftMemory) {
  Open(/*kept_bytes=*/64 << 10);
  WarmUp();
  for (int i = 0; i < 30; ++i) {
    RunFor(2 * kSecondNs);
    View(kSecondNs);
  }
  const v1::Report watched = Watched();
  const v1::Report expected = ReportSoFar();
  EXPECT_EQ(watched.devices(0).idle_ns(), expected.devices(0).idle_ns());
  EXPECT_EQ(watched.steady().first_step(), 2);
  EXPECT_EQ(watched.steady().step_count(), expected.steady().step_count());
  EXPECT_EQ(watched.steady().compute_ns(), expected.steady().compute_ns());
  // The seam is not exact, but is within a step.
  EXPECT_LE(std::abs(watched.steady().idle_ns() - expected.steady().idle_ns()), 20 * kMs);
  EXPECT_LE(std::abs(watched.steady().outside_ns() - expected.steady().outside_ns()), 20 * kMs);
  EXPECT_EQ(watched.verdict().text(), expected.verdict().text());
}

TEST_F(LiveView, StepsWhoseWorkHasNotComeAreNotJudged) {
  Open();
  WarmUp();
  RunFor(4 * kSecondNs);
  RunFor(30 * kSecondNs, /*lag_ns=*/60 * kSecondNs);
  EXPECT_THAT(View().report().quality().warnings(), testing::IsEmpty());
  for (const v1::Report& report : {View().report(), ReportSoFar()}) {
    // The last step with work may lack some too.
    EXPECT_EQ(report.steps().count(), 1702);
    EXPECT_EQ(report.steps().incomplete_count(), 1501);
    EXPECT_EQ(report.steady().step_count(), 199);
    EXPECT_LE(std::abs(report.steady().outside_ns() - 20 * kSecondNs), 40 * kMs);
    EXPECT_LT(report.steady().compute_ns() + report.steady().idle_ns(), 4 * kSecondNs + 20 * kMs);
  }
}

TEST_F(LiveView, AStepLastsUntilItsWorkEndsInALaterEpoch) {
  Open(/*kept_bytes=*/256 << 10);
  for (int i = 0; i < 30; ++i) {
    RunAhead(/*rounds=*/1);
    for (const v1::Report& report : {View(10 * kSecondNs).report(), Watched()}) {
      EXPECT_EQ(report.steps().mean_ns(), 300 * kMs) << i;
      EXPECT_LT(report.steps().cv(), 1e-6) << i;
    }
  }
  Deliver(/*ends=*/true);
  EXPECT_THAT(live_->Metrics(),
              testing::AllOf(HasSubstr("seconds_bucket{le=\"0.25\",run=\"run\"} 0\n"),
                             HasSubstr("seconds_bucket{le=\"0.5\",run=\"run\"} 300\n"),
                             HasSubstr("seconds_sum{run=\"run\"} 89.999999")));
}

TEST_F(LiveView, TheLoopInsideALongStepIsNotTakenForSteps) {
  Open();
  for (int step = 0; step < 6; ++step) {
    const int64_t start_ns = now_ns_;
    for (int microbatch = 1; microbatch <= 400; ++microbatch) {
      for (int64_t i = 0; i < 3; ++i) {
        const int64_t launch_ns = now_ns_ + 5 * i * kMs + 1;
        recording_.AddLaunch(++correlation_, launch_ns, {"step"});
        queued_.push_back({correlation_, launch_ns + 1000, launch_ns + 4 * kMs});
      }
      now_ns_ += 20 * kMs;
      if (microbatch % 10 == 0) Deliver();
      if (microbatch % 50 == 0) live_->Metrics();
    }
    recording_.builder.events().ranges.push_back(
        {start_ns, now_ns_, 0, recording_.builder.dictionary().ScopeId(0, "step", "")});
  }
  Deliver(/*ends=*/true);
  const v1::Report::Steps steps = View(60 * kSecondNs).report().steps();
  EXPECT_EQ(steps.name(), "step");
  EXPECT_EQ(steps.count(), 6);
  EXPECT_EQ(steps.mean_ns(), 8 * kSecondNs);
  EXPECT_THAT(live_->Metrics(), HasSubstr("step_duration_seconds_count{run=\"run\"} 6\n"));
}

TEST_F(LiveView, APauseBeforeTheStepsIsNotIdle) {
  Open(/*kept_bytes=*/64 << 10);
  RunFor(200 * kMs);
  now_ns_ += 60 * kSecondNs;
  recording_.builder.mutable_process().set_has_paused(true);
  recording_.builder.events().marks.push_back(
      {now_ns_, now_ns_, 0, recording_.builder.dictionary().ScopeId(0, kResumedMark, "")});
  for (int i = 0; i < 10; ++i) {
    RunFor(2 * kSecondNs);
    Watched();
  }
  EXPECT_EQ(Watched().devices(0).idle_ns(), ReportSoFar().devices(0).idle_ns());
  EXPECT_LT(Watched().steady().idle_ns(), 20 * kSecondNs);
}

TEST_F(LiveView, ADeepQueueIsNoLoss) {
  Open();
  RunFor(2 * kSecondNs);
  RunFor(kSecondNs, /*lag_ns=*/60 * kSecondNs);
  recording_.builder.progress().set_realtime_ns(now_ns_ += 3 * kSecondNs);
  recording_.builder.Cut();
  live_->Add(recording_.batches.back());
  EXPECT_THAT(View().report().quality().warnings(), testing::IsEmpty());
}

TEST_F(LiveView, ARunWithForgottenProcessesIsNotShownAsWhole) {
  Open();
  for (uint64_t id = 2; id < 300; ++id) {
    live_->Connect(id, {}, "run.pb", 1);
    live_->Disconnect(id);
  }
  RunFor(5 * kSecondNs);
  EXPECT_TRUE(View().truncated());
}

TEST_F(LiveView, AnEndedRunIsItsReportWhileAnotherGoesOn) {
  Open();
  live_->Connect(2, {}, "other.pb", 2);
  WarmUp();
  RunFor(10 * kSecondNs);
  Deliver(/*ends=*/true);
  v1::ViewRequest request;
  request.set_run_name("run");
  EXPECT_EQ(Differences(ReportOn("run.pb"), live_->View(request)->report()), "");
}

TEST_F(LiveView, WorkThatComesLateCountsOnce) {
  Open(/*kept_bytes=*/256 << 10);
  RunFor(5 * kSecondNs);
  recording_.AddLaunch(++correlation_, now_ns_, {"step"});
  const int64_t late = correlation_;
  const int64_t start_ns = now_ns_ + 10;
  RunFor(20 * kSecondNs);
  View();
  recording_.AddWork(late, start_ns, now_ns_ - 100 * kMs, "long");
  Deliver();
  EXPECT_EQ(View(kSecondNs).report().kernels(0).name(), "long");
  RunFor(10 * kSecondNs);
  const v1::Report report = Watched();
  EXPECT_EQ(report.kernels(0).count(), 1);
  EXPECT_EQ(report.totals().kernel_count(), correlation_);
  EXPECT_EQ(report.quality().no_launch(), 0);
}

TEST_F(LiveView, AWindowHoldsItsOwnTime) {
  Open();
  RunFor(100 * kSecondNs);
  View();  // A shorter window does not wait for the history before it.
  for (const int64_t seconds : {1, 10, 60}) {
    const v1::View view = View(seconds * kSecondNs);
    const auto covered = static_cast<double>(view.covered_ns()) / 1e9;
    EXPECT_NEAR(covered, static_cast<double>(seconds), 0.4 + 0.06 * static_cast<double>(seconds));
    EXPECT_NEAR(static_cast<double>(view.report().totals().kernel_count()), 150 * covered,
                8 * covered);
    EXPECT_NEAR(view.steps_per_s(), 50, 0.1);
    ASSERT_EQ(view.devices(0).history_size(), 60);
    EXPECT_NEAR(view.devices(0).history(10), 0.3, 0.06);
  }
  now_ns_ += 9 * kSecondNs;
  const v1::View stalled = View(10 * kSecondNs);
  EXPECT_EQ(stalled.devices(0).elapsed_ns(), 10 * kSecondNs);
  EXPECT_LT(stalled.steps_per_s(), 10);
  EXPECT_FALSE(stalled.has_lag_ns());
}

TEST_F(LiveView, TheTimeOfWorkThatHasNotComeIsNotIdle) {
  Open();
  RunFor(20 * kSecondNs);
  RunFor(3 * kSecondNs, /*lag_ns=*/60 * kSecondNs);
  const v1::View waiting = View(kSecondNs);
  EXPECT_NEAR(static_cast<double>(waiting.lag_ns()), 3e9, 1e8);
  EXPECT_EQ(waiting.report().totals().kernel_count(), 150);
  EXPECT_NEAR(static_cast<double>(waiting.devices(0).elapsed_ns()), 1e9, 1e7);
  EXPECT_THAT(waiting.devices(0).history(), testing::Each(testing::Gt(0.2)));

  now_ns_ += 20 * kSecondNs;
  const v1::View stuck = View(10 * kSecondNs);
  EXPECT_NEAR(static_cast<double>(stuck.lag_ns()), 23e9, 1e8);
  EXPECT_EQ(stuck.devices(0).elapsed_ns(), 0);
}

TEST_F(LiveView, TheLastWindowStaysOnceAllHaveEnded) {
  Open();
  RunFor(20 * kSecondNs);
  Deliver(/*ends=*/true);
  now_ns_ += 300 * kSecondNs;
  EXPECT_THAT(View(10 * kSecondNs).report().totals().kernel_count(),
              testing::AllOf(testing::Ge(1400), testing::Le(1600)));
}

TEST_F(LiveView, AResetClearsViewsAndNoCounter) {
  Open();
  RunFor(10 * kSecondNs);
  EXPECT_EQ(live_->Reset(8), 0);
  EXPECT_EQ(View().report().totals().kernel_count(), 1500);
  EXPECT_EQ(live_->Reset(7), 1);
  EXPECT_EQ(View().report().totals().kernel_count(), 0);
  RunFor(4 * kSecondNs);
  Deliver(/*ends=*/true);
  EXPECT_EQ(View().report().totals().kernel_count(), 600);
  EXPECT_THAT(live_->Metrics(),
              HasSubstr("brick_kernel_runs_total{kernel=\"kernel0\",run=\"run\"} 700\n"));
}

TEST_F(LiveView, ARunsSeriesEndAfterItAndItsLossesStay) {
  Open();
  recording_.builder.progress().set_dropped_by_cupti(5);
  RunFor(kSecondNs);
  Deliver(/*ends=*/true);
  live_->Disconnect(recording_.builder.stream());
  EXPECT_THAT(live_->Metrics(), testing::AllOf(HasSubstr("{reason=\"cupti\",run=\"run\"} 5\n"),
                                               HasSubstr("{reason=\"cupti\"} 0\n")));
  for (int i = 0; i < 2; ++i) {
    now_ns_ += 61 * kSecondNs;
    EXPECT_THAT(live_->Metrics(), testing::AllOf(testing::Not(HasSubstr("run=\"")),
                                                 HasSubstr("{reason=\"cupti\"} 5\n")));
  }
}

TEST_F(LiveView, RunsOfOneNameAreToldApartAndSeriesAreBounded) {
  Open();
  for (uint64_t id = 2; id < 400; ++id) live_->Connect(id, {}, "/elsewhere/run.pb", id);
  const std::string text = live_->Metrics();
  EXPECT_THAT(text, HasSubstr("brick_processes{state=\"running\",run=\"run#2\"} 1\n"));
  EXPECT_THAT(text, HasSubstr("brick_processes{state=\"running\",run=\"(other)\"} 143\n"));
}

TEST(StepSeams, StayFewWhenWorkStopsComing) {
  StepSeams seams{.edges = {}, .launched_ns = {INT64_MAX}, .answered_ns = {10}};
  for (int64_t ns = 0; ns < 1'000'000; ns += 10) seams.edges[ns] = {{ns}, {ns + 9}, {ns + 9}, true};
  std::vector<int64_t> lengths;
  seams.Close([&](int64_t length_ns) { lengths.push_back(length_ns); });
  EXPECT_THAT(lengths, testing::ElementsAre(9));
  EXPECT_LT(seams.edges.size(), 20'000);
}

TEST(Metrics, SayHowFarBehindTheyAre) {
  Epoch epoch;
  epoch.end_ns = kStartNs;
  MetricCounters counters;
  counters.Add(LivePart(), {}, epoch);
  epoch.end_ns += 7 * kSecondNs;
  LiveStore::Snapshot snapshot;
  snapshot.epochs.push_back(std::make_shared<Epoch>(epoch));
  EXPECT_THAT(counters.Text(snapshot, ReadEpoch(snapshot, {}, {})),
              HasSubstr("\nbrick_backlog_seconds 7\n"));
}

TEST_F(LiveView, TheNextRunStartsAfresh) {
  Open();
  RunFor(kSecondNs);
  Deliver(/*ends=*/true);
  live_->Disconnect(recording_.builder.stream());
  live_->Connect(1, {}, "run.pb", 1);
  EXPECT_EQ(View().report().totals().kernel_count(), 150);
  live_->Disconnect(1);
  live_->Connect(2, {}, "run.pb", 2);
  EXPECT_EQ(View().report().totals().kernel_count(), 0);
}

TEST_F(LiveView, WhatLeftMemoryUnseenIsSaidToBeMissing) {
  Open(/*kept_bytes=*/64 << 10);
  RunFor(60 * kSecondNs);
  const v1::View view = View();
  EXPECT_TRUE(view.truncated());
  EXPECT_LT(view.report().totals().kernel_count(), correlation_);
  EXPECT_FALSE(View(kSecondNs).truncated());
  EXPECT_THAT(live_->Metrics(), testing::Not(HasSubstr("brick_skipped_epochs_total 0\n")));
}

TEST_F(LiveView, AViewerKeepsWhatLeavesMemory) {
  Open(/*kept_bytes=*/64 << 10);
  for (int i = 0; i < 50; ++i) {
    RunFor(2 * kSecondNs);
    View(kSecondNs);
  }
  EXPECT_FALSE(View().truncated());
  ExpectTheSums();
}

TEST_F(LiveView, ARecordingIsBrowsedByWindows) {
  Open();
  RunFor(30 * kSecondNs);
  Deliver(/*ends=*/true);
  const RunReader run = OpenTrace("run.pb").value();
  const RecordingView recording(run);
  v1::ViewRequest request;
  EXPECT_EQ(recording.View(request)->report().totals().kernel_count(), correlation_);
  request.set_window_ns(10 * kSecondNs);
  request.set_back_ns(5 * kSecondNs);
  request.set_detail("kernel1");
  const v1::View view = recording.View(request).value();
  EXPECT_EQ(view.report().totals().kernel_count(), 1500);
  EXPECT_EQ(view.detail().shapes(0).count(), 500);
}

TEST(TopSeries, StaysBoundedAndFollowsTheWork) {
  TopSeries top;
  std::map<std::string, TopSeries::Counts> added;
  for (int i = 0; i < 1000; ++i) added[absl::StrCat("old", i)] = {1.0 + i, 1};
  top.Add(added, 1);
  int64_t calls = 0;
  for (const auto& [name, counts] : top.series()) calls += counts.calls;
  EXPECT_EQ(calls, 1000);
  EXPECT_EQ(top.series().size(), 33);
  EXPECT_TRUE(top.series().contains("old999"));
  top.Add({{"new", {1, 1}}}, 24 * 3600);
  EXPECT_TRUE(top.series().contains("new"));
  EXPECT_EQ(top.series().size(), 33);
}

}  // namespace
}  // namespace brick

// For every issue code, each command draws the same line between figures it trusts and does not.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <gmock/gmock.h>

#include <set>

#include "collector/analysis/diff/diff.h"
#include "collector/analysis/diff/gate.h"
#include "collector/analysis/findings/issue.h"
#include "collector/service/live/live.h"
#include "collector/service/live/part_report.h"
#include "collector/service/live/recording_view.h"
#include "collector/trace/chunks.h"
#include "collector/trace/model/problems.h"
#include "recording.h"
#include "tensor.pb.h"

namespace brick::trust_test {
namespace {

constexpr int64_t kMs = 1'000'000;
constexpr int64_t kStartNs = 1'700'000'000 * kSecondNs;
constexpr int64_t kSteps = 20;

// Steps of 20 ms, each with three kernels of 5 ms.
struct Job {
  Job() {
    process().set_pid(7);
    process().set_cupti_version(130001);
    process().set_follows_memory(true);
    progress().set_state(v1::Progress::STATE_EXITED);
    progress().set_realtime_ns(kStartNs + 2 * kSecondNs);
    events().memory.push_back(
        {kStartNs, kStartNs, MemoryEvent::kAllocation, 0, 0, v1::Shape::MEMORY_DEVICE, 64, 1000});
    for (int64_t i = 0; i < 3 * kSteps; ++i) {
      const int64_t step_ns = kStartNs + i / 3 * 20 * kMs;
      if (i % 3 == 0) events().ranges.push_back({step_ns, step_ns + 19 * kMs, 0, Scope(0, "step")});
      Launch(step_ns + i % 3 * 6 * kMs + 1, 5 * kMs);
    }
  }

  v1::Process& process() { return recording.builder.mutable_process(); }
  v1::Progress& progress() { return recording.builder.progress(); }
  EventTables& events() { return recording.builder.events(); }
  EntryId Scope(EntryId parent, const std::string& name) {
    return recording.builder.dictionary().ScopeId(parent, name, "");
  }

  void Launch(int64_t time_ns, int64_t length_ns, int64_t thread = 0) {
    const int64_t correlation = std::ssize(events().calls) + 1;
    recording.AddLaunch(
        correlation, time_ns,
        thread == 0 ? std::vector<std::string>{"step", "Mlp"} : std::vector<std::string>{});
    events().calls.back().thread = thread;
    recording.AddWork(correlation, time_ns + 1000, time_ns + 1000 + length_ns, "sgemm");
  }

  void KeepLaunches(size_t count) {
    events().calls.resize(count);
    events().works.resize(count);
  }

  // Returns the innermost scope.
  EntryId Nest(int depth, const std::string& name) {
    EntryId scope = 0;
    for (int i = 0; i < depth; ++i)
      events().ranges.push_back({kStartNs + i, kStartNs + kMs, 1, scope = Scope(scope, name)});
    return scope;
  }

  std::string Bytes() {
    recording.builder.Cut();
    v1::Chunk chunk;
    chunk.mutable_segment()->set_format_version(1);
    chunk.mutable_segment()->set_promises_end(true);
    chunk.mutable_segment()->set_file_number(file_number);
    std::string bytes = junk + FrameChunk(chunk);
    for (v1::Batch& batch : recording.batches) {
      batch.set_sequence(batch.sequence() + lost_batches);
      *chunk.mutable_batch() = batch;
      bytes += FrameChunk(chunk);
    }
    chunk.mutable_end();
    return has_end ? bytes + FrameChunk(chunk) : bytes;
  }

  Recording recording;
  // These change only the file.
  std::string junk;
  uint64_t file_number = 0;
  uint64_t lost_batches = 0;
  bool has_end = true;
  std::optional<std::string> neighbour;  // Another file of its folder.
};

struct Flaw {
  const char* code;
  const char* invalid;  // The figures.
  void (*spoil)(Job& job);
  bool is_of_files = false;  // A live view cannot have it.
};

constexpr const char* kLost = "bricks completeness idle memory steps totals verdict";

template <v1::Process::Loss kLoss>
void AddLoss(Job& job) {
  AddProblem({kLoss, "something happened"}, job.process());
}

const auto& Flaws() {
  static const auto flaws = std::to_array<Flaw>({
      {"failed_work", "completeness steps",
       [](Job& job) {
         job.recording.AddLaunch(99, kStartNs + 5, {"step"});
         job.events().calls.back().result = 1;
       }},
      {"unreadable_input", "completeness steps", [](Job& job) { job.neighbour = ""; }, true},
      {"damaged_file", "completeness", [](Job& job) { job.junk = "junk"; }, true},
      {"missing_batches", kLost, [](Job& job) { job.lost_batches = 1; }, true},
      {"cut_off", "completeness", [](Job& job) { job.has_end = false; }, true},
      {"no_end", "completeness", [](Job& job) { job.progress().clear_state(); }, true},
      {"killed", "completeness", [](Job& job) { job.progress().set_state(v1::Progress::STATE_VANISHED); }},
      {"dropped", kLost, [](Job& job) { job.progress().set_dropped_host(1); }},
      {"lost_events", kLost, AddLoss<v1::Process::LOSS_EVENTS>},
      {"possibly_lost_events", "completeness totals", AddLoss<v1::Process::LOSS_PERHAPS_EVENTS>},
      {"lost_ranges", "bricks", AddLoss<v1::Process::LOSS_RANGES>},
      {"lost_details", "", AddLoss<v1::Process::LOSS_DETAILS>},
      {"memory_gap", "memory",
       [](Job& job) {
         job.process().set_has_paused(true);
         job.process().clear_follows_memory();
       }},
      {"clock_step", "idle steps totals verdict",
       [](Job& job) {
         v1::ClockStep& step = *job.progress().add_clock_steps();
         step.set_step_ns(20 * kMs);
         step.set_to_ns(30 * kMs);
       }},
      {"impossible_duration", "idle shares steps totals verdict",
       [](Job& job) { job.events().works[4].end_ns += kSecondNs; }},
      {"no_record", kLost, [](Job& job) { job.events().works.resize(40); }},
      {"untimed", "completeness totals", [](Job& job) { job.events().works[4].end_ns = 0; }},
      {"no_launch", "bricks", [](Job& job) { job.events().calls.erase(job.events().calls.begin() + 20, job.events().calls.begin() + 29); }},
      {"before_launch", "", [](Job& job) { job.events().works[4].start_ns -= 2000; }},
      {"sampled", "idle totals verdict",
       [](Job& job) {
         for (Work& work : job.events().works) work.start_ns += 4 * kMs;
       }},
      {"handover", "memory", [](Job& job) { job.progress().set_handovers(1); }},
      {"pause", "steps",
       [](Job& job) {
         job.process().set_has_paused(true);
         job.events().ranges.push_back({kStartNs + kSecondNs, kStartNs + kSecondNs + 19 * kMs, 0, job.Scope(0, "step")});
         job.Launch(kStartNs + kSecondNs + 1, 5 * kMs);
       }},
      {"duty_cycle", "totals",
       [](Job& job) {
         job.process().set_duty_period_ns(kSecondNs);
         job.progress().set_traced_ns(kMs);
         job.progress().set_untraced_ns(kSecondNs);
       }},
      {"never_started", "completeness", [](Job& job) { job.process().set_always_paused(true); }},
      {"graph_launches_suspect", "bricks idle steps verdict", [](Job& job) { job.process().set_graph_launches_are_suspect(true); }},
      {"graph_loops_suspect", "idle totals verdict", [](Job& job) { job.process().set_graph_loops_are_suspect(true); }},
      {"long_trace", "",
       [](Job& job) {
         job.process().set_start_ns(kStartNs - 3600 * kSecondNs);
         job.progress().set_alive_ns(kStartNs);
       }},
      {"unknown_graph_nodes", "bricks", [](Job& job) { job.progress().set_unknown_graph_work(1); }},
      {"whole_graphs", "totals",
       [](Job& job) {
         v1::Shape shape;
         shape.set_type(v1::Shape::TYPE_GRAPH);
         job.events().works[4].shape = job.recording.builder.dictionary().ShapeId(shape);
       }},
      {"unplaced_backward", "bricks",
       [](Job& job) {
         job.events().ranges.push_back({kStartNs, kStartNs + 19 * kMs, 2, job.Scope(0, "other")});
         job.Launch(kStartNs + 17'100'000, 1000, 2);
         job.recording.builder.dictionary().NameThread(3, "pt_autograd_0");
         job.Launch(kStartNs + 18 * kMs, 1000, 3);
       }},
      {"folded_names", "",
       [](Job& job) {
         // Long paths make a tree large with few bricks.
         const EntryId parent = job.Nest(100, std::string(8000, 'x'));
         for (int64_t i = 0; i < 40; ++i)
           job.events().ranges.push_back({kStartNs + 200 + i, kStartNs + 201 + i, 1, job.Scope(parent, absl::StrCat("n", i))});
       }},
      {"too_many_names", "bricks", [](Job& job) { job.Nest(300, "deep"); }},
      {"tensor_logging", "idle steps verdict",
       [](Job& job) {
         v1::Tensor tensor;
         tensor.set_read_ns(100 * kMs);
         job.events().notes.push_back({.start_ns = kStartNs, .end_ns = kStartNs, .type = Note::kTensor, .content = tensor.SerializeAsString()});
       }},
      {"too_little", "verdict",
       [](Job& job) {
         job.KeepLaunches(9);
         job.events().ranges.resize(3);
       }},
      {"short_span", "", [](Job& job) { job.KeepLaunches(12); }},
      {"no_gpu_work", "",
       [](Job& job) {
         job.KeepLaunches(0);
         job.process().set_some_devices_only(true);
       }},
      {"no_ranges", "",
       [](Job& job) {
         job.events().ranges.clear();
         job.process().set_nvtx_attached_late(true);
       }},
      {"trimmed", "", [](Job& job) { job.file_number = 1; }, true},
      {"left_out", "", [](Job& job) { job.neighbour = "{}"; }, true},
      {"missing_ranks", "",
       [](Job& job) {
         job.process().set_rank(0);
         job.process().set_world_size(2);
       },
       true},
  });
  return flaws;
}

using Words = std::set<std::string>;

Words WordsOf(absl::string_view text) { return absl::StrSplit(text, ' ', absl::SkipEmpty()); }

bool Meet(const Words& some, const Words& others) {
  return std::ranges::any_of(some, [&](const std::string& word) { return others.contains(word); });
}

RunReader Open(Job& job, const std::string& folder) {
  std::filesystem::create_directory(folder);
  std::ofstream(folder + "/run.pb") << job.Bytes();
  if (job.neighbour) std::ofstream(folder + "/other.json") << *job.neighbour;
  return OpenJob({folder}).value();
}

Profile ProfileOf(const RunReader& run) {
  return Profile::Of(run, {}, Profile::Counting::kSteps).value();
}

class Agreement : public InTemporaryFolder, public testing::WithParamInterface<size_t> {
 protected:
  Agreement() { flaw_.spoil(job_); }

  void ExpectInReport(const v1::Report& report) const {
    Words codes;
    Words figures;
    std::vector<std::string> texts;
    for (const v1::Report::Issue& issue : report.quality().issues()) {
      codes.insert(issue.code());
      figures.insert(issue.invalidates().begin(), issue.invalidates().end());
      texts.push_back(issue.text());
    }
    EXPECT_EQ(codes, Words{flaw_.code});
    EXPECT_EQ(figures, invalid_);
    EXPECT_THAT(report.quality().warnings(), testing::ElementsAreArray(texts));
    EXPECT_EQ(report.verdict().trusted(),
              report.totals().kernel_count() > 0 && !invalid_.contains("verdict"));
    if (invalid_.contains("shares")) {
      EXPECT_TRUE(report.findings().empty() && report.hotspots().empty() &&
                  !report.verdict().has_bound());
    }
  }

  void ExpectInLiveViewAndMetrics() const {
    Live live(false, {.now_ns = [] { return kStartNs + 3 * kSecondNs; }});
    live.Connect(job_.recording.builder.stream(), job_.recording.builder.process(), "run.pb", 1);
    for (const v1::Batch& batch : job_.recording.batches) live.Add(batch);
    v1::ViewRequest request;
    request.set_once(true);
    ExpectInReport(live.View(request).value().report());
    const std::string metrics = live.Metrics();
    for (const absl::string_view name : figure::kNames) {
      EXPECT_THAT(metrics,
                  testing::HasSubstr(absl::StrCat("brick_figure_valid{figure=\"", name, "\"} ",
                                                  invalid_.contains(std::string(name)) ? 0 : 1)));
    }
    if (!invalid_.empty()) {
      EXPECT_THAT(metrics, testing::HasSubstr(absl::StrCat("brick_issues{code=\"", flaw_.code)));
    }
  }

  // Each limit is so wide that only doubt, or a figure that does not exist, can fail its rule.
  void ExpectInCheck(const RunReader& run, const Profile& baseline, const v1::Report& flawed,
                     bool only_baseline) const {
    const auto rules = std::to_array<std::pair<const char*, const char*>>({
        {"max-regression 9000%", "steps"},
        {"min-rate 0", "steps"},
        {"max-cv 9000%", "steps"},
        {"max-brick-time Mlp=9s", "totals bricks"},
        {"max-kernel-time gemm=9s", "totals"},
        {"max-category-share ffn=100%", "totals shares bricks"},
        {"max-idle-share 100%", "idle steps"},
        {"max-memory 1GB", "memory"},
        {"max-syncs 9", "totals"},
        {"max-copies 9", "totals"},
    });
    Gate gate;
    for (const auto& [rule, figures] : rules) ASSERT_TRUE(gate.AddLines(rule, "").ok());
    ASSERT_TRUE(gate.Add("baseline", "other.pb").ok());
    const v1::Check check = CheckRun(run, {}, gate, {baseline}).value();
    for (int i = 0; i < check.rules_size(); ++i) {
      const v1::Check::Rule& row = check.rules(i);
      const bool is_doubted =
          (i == 0 || !only_baseline) &&
          Meet(WordsOf(absl::StrCat("completeness ", rules[static_cast<size_t>(i)].second)),
               invalid_);
      const bool gives_the_reason = std::ranges::any_of(
          flawed.quality().warnings(),
          [&](const std::string& text) { return (row.reason() + ".").ends_with(text); });
      EXPECT_EQ(gives_the_reason, is_doubted) << row.DebugString();
      if (flawed.totals().kernel_count() > 0) {
        EXPECT_EQ(row.status(), is_doubted ? "fail" : "pass") << row.DebugString();
      }
    }
  }

  const Flaw& flaw_ = Flaws()[GetParam()];
  const Words invalid_ = WordsOf(flaw_.invalid);
  Job job_;
};

TEST_P(Agreement, ReportTopMetricsDiffAndCheck) {
  Job healthy_job;
  const RunReader healthy_run = Open(healthy_job, "healthy");
  const Profile healthy = ProfileOf(healthy_run);
  ASSERT_TRUE(healthy.report.quality().issues().empty());
  const RunReader run = Open(job_, "flawed");
  const Profile flawed = ProfileOf(run);

  ExpectInReport(Analyze(run));
  ExpectInReport(RecordingView(run).View({}).value().report());
  if (!flaw_.is_of_files) ExpectInLiveViewAndMetrics();
  ExpectInCheck(run, healthy, flawed.report, /*only_baseline=*/false);
  ExpectInCheck(healthy_run, flawed, flawed.report, /*only_baseline=*/true);
  for (const v1::Diff& diff : {DiffProfiles(healthy, "healthy", flawed, "flawed", 0.01),
                               DiffProfiles(flawed, "flawed", healthy, "healthy", 0.01)}) {
    const bool refuses =
        diff.text().starts_with("flawed: ") && diff.verdict() == "unknown" && !diff.has_percent();
    EXPECT_EQ(refuses, invalid_.contains("steps")) << diff.text();
    EXPECT_THAT(diff.warnings(),
                testing::Contains("flawed: " + flawed.report.quality().warnings(0)));
  }
}

INSTANTIATE_TEST_SUITE_P(EachIssue, Agreement, testing::Range<size_t>(0, Flaws().size()),
                         [](const auto& info) { return Flaws()[info.param].code; });

class Trust : public InTemporaryFolder {};

TEST_F(Trust, EveryCodeIsTried) {
  Job job;
  const RunReader run = Open(job, "healthy");
  // Only a live view can have this one.
  const v1::Report view = ReportOf(LivePart::Of(run, {}), run, {}, /*has_holes=*/true, nullptr);
  ASSERT_EQ(view.quality().issues_size(), 1);
  EXPECT_TRUE(view.verdict().trusted());
  std::vector<std::string> tried = {view.quality().issues(0).code()};
  // And this one only a file that has a writer.
  RunIndex open = run.index();
  open.lacks_end = true;
  open.open_inputs = {0};
  tried.push_back(Analyze(run.With(std::move(open))).quality().issues(0).code());
  // And this one never comes alone, since a hung job has not ended well.
  Job hung;
  hung.progress().set_state(v1::Progress::STATE_VANISHED);
  hung.progress().set_realtime_ns(kStartNs + 100 * kSecondNs);
  hung.progress().add_communicators()->add_overdue()->set_launch_ns(kStartNs + kSecondNs);
  tried.push_back(Analyze(Open(hung, "hung")).quality().issues(0).code());
  for (const Flaw& flaw : Flaws()) tried.emplace_back(flaw.code);
  EXPECT_THAT(tried, testing::UnorderedElementsAreArray(Issue::kCodeNames));
}

}  // namespace
}  // namespace brick::trust_test

#include "collector/analysis/report/job_summary.h"

#include <algorithm>

#include "collector/analysis/report/stored_summary.h"
#include "collector/analysis/steps/stored_steps.h"
#include "collector/analysis/summary/joined_steps.h"
#include "collector/base/map_in_order.h"

namespace brick {
namespace {

// The lists of more steps, at about 100 bytes each, are not read for a prediction.
constexpr int64_t kMostListedSteps = 1'000'000;

// A time that counts from the job's start or end must mean the same in each input.
ReportRequest RequestFor(const RunIndex& input, ReportRequest request, int64_t origin_ns,
                         Selection::Window time) {
  const auto moment = [&](int64_t ns) {
    return Moment{Moment::kFirstEvent, WrappingSub(WrappingAdd(origin_ns, ns), input.OriginNs())};
  };
  if (request.from) request.from = moment(time.start_ns);
  if (request.to) request.to = moment(time.end_ns);
  return request;
}

class JobMerger {
 public:
  void Add(RunSummary input) {
    const bool has_work = std::ranges::any_of(input.whole.summary.processes, [](const auto& entry) {
      return entry.second.facts.work > 0;
    });
    lacks_steady_ = lacks_steady_ || (has_work && !input.steady);
    has_steady_state_ = has_steady_state_ && (!has_work || input.has_steady_state);
    job_.devices.Include(input.devices);
    job_.whole.summary.Merge(input.whole.summary);
    whole_steps_.push_back(std::move(input.whole.steps));
    if (!input.steady || lacks_steady_) return;
    steady_.Merge(input.steady->summary);
    steady_steps_.push_back(std::move(input.steady->steps));
  }

  bool empty() const { return whole_steps_.empty(); }

  RunSummary Finish() && {
    job_.whole.steps = JoinStepFigures(std::move(whole_steps_));
    job_.has_steady_state = has_steady_state_;
    if (!lacks_steady_ && !steady_steps_.empty())
      job_.steady = {std::move(steady_), JoinStepFigures(std::move(steady_steps_))};
    return std::move(job_);
  }

 private:
  RunSummary job_;
  Summary steady_{job_.whole.summary.names};
  std::vector<StepFigures> whole_steps_;
  std::vector<StepFigures> steady_steps_;
  bool lacks_steady_ = false;
  bool has_steady_state_ = true;
};

// The steps to replay, if every input's list is at hand.
void ChooseReplayed(const RunReader& run, const std::vector<RunReader>& inputs, RunSummary& job) {
  job.whole.replayed = replay::ChosenSteps::OfSpan(run.index(), job.whole.summary);
  int64_t count = 0;
  for (const auto& [stream, steps] : job.whole.steps.processes) count += steps.first;
  if (!job.steady || count > kMostListedSteps) return;
  std::map<uint64_t, Steps> by_stream;
  for (const RunReader& input : inputs) {
    std::optional<std::vector<Steps>> own =
        input.index().IsLong() ? ReadStoredSteps(input) : FindSteps(input);
    if (!own) return;
    for (size_t i = 0; i < own->size(); ++i)
      by_stream[input.index().streams[i].id] = std::move((*own)[i]);
  }
  std::vector<Steps> steps;
  for (const IndexedStream& stream : run.index().streams)
    steps.push_back(std::move(by_stream[stream.id]));
  job.steady->replayed = replay::ChosenSteps::Among(steps, FirstNumbers(steps));
}

bool IsLarge(const RunIndex& index) {
  return std::cmp_greater(std::ranges::count_if(index.streams,
                                                [](const IndexedStream& stream) {
                                                  return stream.process.source() !=
                                                         v1::Process::SOURCE_KINETO;
                                                }),
                          RunIndex::kMostJointRanks);
}

}  // namespace

bool InputsShareAGpu(const RunIndex& index) {
  std::map<std::string, size_t> users;
  return std::ranges::any_of(index.streams, [&](const IndexedStream& stream) {
    return std::ranges::any_of(stream.process.devices(), [&](const v1::Device& device) {
      return users.try_emplace(DeviceTable::KeyOf(stream, device.id()), stream.input)
                 .first->second != stream.input;
    });
  });
}

bool GoesByInput(const RunReader& run, const ReportRequest& request) {
  const RunIndex& index = run.index();
  if (run.names().size() < 2 || index.is_live || request.ChoosesDevices() || index.HasAddresses() ||
      InputsShareAGpu(index))
    return false;
  return IsLarge(index) ||
         (index.IsLong() && !index.input_summaries.empty() && AsksWhatIsStored(index, request));
}

absl::StatusOr<RunSummary> SummariseByInput(
    const RunReader& run, const ReportRequest& request,
    absl::FunctionRef<absl::StatusOr<RunSummary>(const RunReader&, const ReportRequest&)>
        summarise) {
  const absl::StatusOr<Selection::Window> time = TimeBetween(run.index(), request.from, request.to);
  if (!time.ok()) return time.status();
  const int64_t origin_ns = run.index().OriginNs();
  std::vector<RunReader> inputs = run.ByInput();
  std::erase_if(inputs, [](const RunReader& input) { return input.index().streams.empty(); });
  JobMerger merger;
  absl::Status failure;  // An input may lack the chosen steps, as long as another has them.
  MapInOrder(
      inputs, RunReader::kMostThreads,
      [&](const RunReader& input) {
        return summarise(input, RequestFor(input.index(), request, origin_ns, *time));
      },
      [&](absl::StatusOr<RunSummary> summary) {
        summary.ok() ? merger.Add(*std::move(summary)) : failure.Update(summary.status());
      });
  if (merger.empty()) return failure;
  RunSummary job = std::move(merger).Finish();
  if (request.predicts && !IsLarge(run.index())) ChooseReplayed(run, inputs, job);
  job.why_not_replayed =
      IsLarge(run.index())
          ? absl::StrCat("over ", RunIndex::kMostJointRanks,
                         " ranks are not replayed. For a prediction, name the files of a few nodes")
          : "the files' lists of steps are too long, or are not stored. For a prediction, choose "
            "some steps with --steps";
  return job;
}

}  // namespace brick

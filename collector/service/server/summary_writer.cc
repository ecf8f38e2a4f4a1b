#include "collector/service/server/summary_writer.h"

#include <absl/time/time.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "collector/analysis/diff/profile.h"
#include "collector/analysis/report/long_run.h"
#include "collector/analysis/report/stored_summary.h"
#include "collector/analysis/steps/stored_steps.h"
#include "collector/trace/model/versions.h"
#include "collector/trace/summary_chunk.h"

namespace brick {
namespace {

constexpr int kNiceness = 10;
constexpr std::chrono::milliseconds kEffortPeriod{20};
// Of the collector's heap. A run's steps are listed until it closes, at about 100 bytes each.
constexpr size_t kMostHeapBytes = 640 << 20;
constexpr size_t kBatchesBetweenChecks = 64;
constexpr uint64_t kLargestShare = 10;  // All that is stored is at most this part of a long run.

bool IsHeapFull() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd > kMostHeapBytes;
}

bool FitsAFrame(const std::string& bytes) { return std::cmp_less(bytes.size(), kMaxMessageBytes); }

// A report on a large job cannot afford the events even of short files.
bool IsWorthASummary(const RunIndex& index) {
  return (index.IsLong() || index.IsOfALargeJob()) && AsksWhatIsStored(index, {});
}

// Only a whole file's index can be stored, and a full disk has better uses.
bool CanHaveASummary(const RunIndex& index) {
  return IsWorthASummary(index) && index.damaged_bytes == 0 && index.cut_off_bytes == 0 &&
         !index.lacks_end && !index.is_trimmed &&
         std::ranges::none_of(index.streams, [](const IndexedStream& stream) {
           return !stream.clock.empty() || stream.progress.has_unstored();
         });
}

}  // namespace

SummaryWriter::SummaryWriter(File file, std::shared_mutex& opening, uint64_t held_bytes)
    : file_(std::move(file)), opening_(opening), held_bytes_(held_bytes) {
  PromiseFrom(StoredPart::kSummary, file_);
  try {
    worker_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
  } catch (const std::system_error&) {
    file_ = File();
    is_done_ = true;
  }
}

void SummaryWriter::Run(const std::stop_token& stop) {
  try {
    clockid_t clock = 0;
    pthread_getcpuclockid(pthread_self(), &clock);
    // It starts first, to keep its priority.
    const std::jthread shower([&](const std::stop_token& own) { ShowEfforts(clock, own); });
    setpriority(PRIO_PROCESS, static_cast<id_t>(gettid()), kNiceness);
    Work(stop);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the events are the truth.
  }
  file_ = File();
  malloc_trim(0);
  is_done_ = true;
}

void SummaryWriter::ShowEfforts(clockid_t clock, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, stop, [&] { return written_.is_closed; });
  while (!stop.stop_requested()) {
    timespec used{};
    clock_gettime(clock, &used);
    ShowEffort(absl::ToChronoMilliseconds(absl::DurationFromTimespec(used)), file_);
    changed_.wait_for(lock, stop, kEffortPeriod, [] { return false; });
  }
}

void SummaryWriter::NoteWritten(GrowingRun::Written written) {
  const std::lock_guard lock(mutex_);
  written_ = written;
  if (written.is_closed || written.end >= wanted_end_) changed_.notify_all();
}

bool SummaryWriter::is_waiting() {
  const std::lock_guard lock(mutex_);
  return is_done_ || wanted_end_ > written_.end;
}

GrowingRun::Written SummaryWriter::Wait(uint64_t end, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  wanted_end_ = end;
  if (!changed_.wait(lock, stop, [&] { return written_.is_closed || written_.end >= end; }))
    throw GivenUp();
  wanted_end_ = 0;
  return written_;
}

// After being overtaken it starts again once the run has doubled, so it reads at most twice as
// much.
void SummaryWriter::Work(const std::stop_token& stop) {
  for (uint64_t start_at = 0;;) {
    const GrowingRun::Written began = Wait(start_at, stop);
    GrowingRun growing(
        file_, [&](uint64_t end) { return Wait(end, stop); }, held_bytes_);
    try {
      RunReader run = growing.Open();
      if (!IsWorthASummary(run.index())) return;
      run.set_on_progress([&, batches = size_t{0}](double /*share*/) mutable {
        if (stop.stop_requested() || (++batches % kBatchesBetweenChecks == 0 && IsHeapFull()))
          throw GivenUp();
      });
      return Store(run);
    } catch (const Overtaken&) {
      if (began.is_closed) return;
      start_at = 2 * std::max(began.end, GrowingRun::kShortestRound);
    }
  }
}

void SummaryWriter::Store(const RunReader& run) {
  std::string steps;
  SteadySteps steady;
  const auto on_steps = [&](const std::vector<Steps>& all) {
    if (const std::string plain = EncodeSteps(all); FitsAFrame(plain)) steps = FrameSteps(plain);
    steady = SteadySteps::Among(run.index(), all);
  };
  const std::string summary = EncodeSummary(SummariseLongRun(run, {}, {.on_steps = on_steps}));
  const RunIndex& index = run.index();
  if (!CanHaveASummary(index) || !FitsAFrame(summary)) return;
  const uint64_t events_end = index.intact_end;
  const uint64_t room = index.IsLong() ? events_end / kLargestShare : events_end;
  // The summary is stored twice, and the second time with a profile.
  const size_t others = 4 * FrameSummary(index, summary, "", 0, events_end).size();
  if (steps.size() > room / 2 && steps.size() + others > room) steps.clear();
  const uint64_t steps_offset = steps.empty() ? 0 : events_end;
  const std::string first =
      steps + FrameSummary(index, summary, "", steps_offset, events_end + steps.size());
  if (first.size() > room || !Append(events_end, first) || !index.IsLong()) return;
  PromiseFrom(StoredPart::kProfile, file_);

  // A profile divides the steps into equal groups, so it can be measured only now.
  if (steady.count == 0) steady = SteadySteps::Whole(run, {}).value();
  const std::string profile = Profile::Measure(run, steady, {}).Encode();
  if (!FitsAFrame(profile)) return;
  const uint64_t end = events_end + first.size();
  const std::string second = FrameSummary(index, summary, profile, steps_offset, end);
  if (first.size() + second.size() <= room) Append(end, second);
}

// Another writer may have gone on with the run.
bool SummaryWriter::Append(uint64_t end, const std::string& bytes) {
  const std::lock_guard lock(opening_);
  if (!file_.TryLock()) return false;
  const bool is_unchanged = file_.size() == end;
  const bool is_written = is_unchanged && file_.WriteAt(end, bytes);
  if (is_unchanged && !is_written) std::ignore = ftruncate(file_.fd(), static_cast<off_t>(end));
  file_.Unlock();
  return is_written;
}

}  // namespace brick

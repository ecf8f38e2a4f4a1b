#include "collector/service/stream_writer.h"

#include <absl/strings/str_cat.h>

#include "proto/event_codec.h"

namespace brick {
namespace {

// Left free for the counts, by this process and by others of the run.
constexpr size_t kSpareBytes = 64 << 10;
constexpr std::chrono::milliseconds kRetryPeriod{500};

bool IsLast(const v1::Batch& batch) {
  return batch.progress().state() != v1::Progress::STATE_RUNNING;
}

}  // namespace

absl::Status StreamWriter::Append(const v1::Batch& batch, RunWriter& run) {
  absl::Status status = cause_.empty() ? run.Append(batch, state_) : AppendAfterLoss(batch, run);
  if (!absl::IsResourceExhausted(status)) return status;
  const bool is_first = cause_.empty();
  if (is_first) cause_ = std::string(status.message());
  RunWriter::Skip(batch, state_);
  if (batch.sequence() <= run.LastSequence(batch.stream())) return absl::OkStatus();
  if (const absl::StatusOr<EventTables> events = DecodeEvents(batch.events()); events.ok()) {
    lost_work_ += events->works.size();
    lost_host_ += events->size() - events->works.size();
  }
  if (is_first || IsLast(batch)) AppendCounts(batch, run);
  return absl::OkStatus();
}

absl::Status StreamWriter::AppendAfterLoss(const v1::Batch& batch, RunWriter& run) {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_try_ && !IsLast(batch)) return absl::ResourceExhaustedError(cause_);
  v1::Batch counted = batch;
  AddLosses(*counted.mutable_progress());
  absl::Status status = run.HasRoom(batch.ByteSizeLong() + kSpareBytes)
                            ? run.Append(counted, state_)
                            : absl::ResourceExhaustedError(cause_);
  if (!status.ok()) next_try_ = now + kRetryPeriod;
  return status;
}

// If even this finds no room, only the warning has the counts.
void StreamWriter::AppendCounts(const v1::Batch& batch, RunWriter& run) const {
  v1::Batch counts;
  counts.set_stream(batch.stream());
  counts.set_sequence(batch.sequence());
  counts.set_dictionary(batch.dictionary());
  if (batch.has_process()) *counts.mutable_process() = batch.process();
  *counts.mutable_progress() = batch.progress();
  AddLosses(*counts.mutable_progress());
  run.AppendAlone(counts).IgnoreError();
}

void StreamWriter::AddLosses(v1::Progress& progress) const {
  progress.set_dropped_work(progress.dropped_work() + lost_work_);
  progress.set_dropped_host(progress.dropped_host() + lost_host_);
  progress.set_loss_cause(cause_);
}

std::string StreamWriter::Warning() const {
  if (cause_.empty()) return "";
  return absl::StrCat(cause_, ", so the run lacks ", lost_work_, " GPU operations and ", lost_host_,
                      " host events");
}

}  // namespace brick

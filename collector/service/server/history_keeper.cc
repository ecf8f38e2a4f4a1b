#include "collector/service/server/history_keeper.h"

#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <optional>
#include <system_error>
#include <utility>

#include "collector/analysis/report/keepsakes.h"
#include "collector/trace/excerpts.h"
#include "collector/trace/kept_files.h"
#include "collector/trace/summary_chunk.h"

namespace brick {
namespace {

constexpr int kKeeperNiceness = 10;
// A recorder has at least four files, so their summary is there before the first is deleted.
constexpr size_t kFilesOfAPass = 3;
constexpr size_t kMostHeldFiles = 128;
// The most that a pass reads again of the pass before, or copies around anomalous steps.
constexpr uint64_t kMostRereadBytes = 64 << 20;

// The number of the newest file in which some stream made its last launch.
std::optional<uint64_t> FileOfLastLaunch(const RunIndex& index) {
  std::optional<uint64_t> file;
  for (const IndexedBatch& batch : index.batches) {
    const int64_t launch_ns =
        index.streams[index.dictionaries[batch.dictionary].stream].progress.last_launch_ns();
    if (batch.first_ns <= launch_ns && launch_ns <= batch.last_ns)
      file = std::max<uint64_t>(file.value_or(0), batch.file_number);
  }
  return file;
}

// A gap is measured from the work before it, so the next pass needs the files from the last launch
// on. If those are too many, it gets only the newest.
ptrdiff_t FilesForNextPass(const RunIndex& index, uint64_t most_bytes) {
  const std::optional<uint64_t> first = FileOfLastLaunch(index);
  if (!first) return 1;
  uint64_t bytes = 0;
  for (const IndexedBatch& batch : index.batches)
    bytes += batch.file_number >= *first ? batch.bytes : 0;
  const uint64_t count = index.end_file - *first;
  return bytes <= most_bytes && count <= kMostHeldFiles ? static_cast<ptrdiff_t>(count) : 1;
}

uint64_t HeldBytes(const File& file) { return file.HasName() ? 0 : file.size(); }

}  // namespace

HistoryKeeper::HistoryKeeper(File code, uint64_t run_id, const RecorderFolder& folder)
    : code_(std::move(code)),
      run_id_(run_id),
      umask_(folder.umask()),
      kept_bytes_(folder.kept_bytes()),
      most_held_bytes_(folder.most_held_bytes()) {
  try {
    worker_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
  } catch (const std::system_error&) {
    is_done_ = true;
  }
}

void HistoryKeeper::Add(std::vector<File> finished) {
  if (is_done_) return;
  const std::lock_guard lock(mutex_);
  std::ranges::move(finished, std::back_inserter(waiting_));
  uint64_t held_bytes = 0;
  for (const RunPart& part : in_use_) held_bytes += HeldBytes(*part.Open());
  for (const File& file : waiting_) held_bytes += HeldBytes(file);
  for (; (held_bytes > most_held_bytes_ && HasDeletedFile()) || waiting_.size() > kMostHeldFiles;
       waiting_.pop_front())
    held_bytes -= std::min(held_bytes, HeldBytes(waiting_.front()));
  if (OwesAPass()) PromiseHistory(true, code_);
  changed_.notify_all();
}

void HistoryKeeper::Close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  changed_.notify_all();
}

void HistoryKeeper::Run(const std::stop_token& stop) {
  setpriority(PRIO_PROCESS, static_cast<id_t>(gettid()), kKeeperNiceness);
  std::unique_lock lock(mutex_);
  while (changed_.wait(
             lock, stop,
             [&] { return waiting_.size() >= kFilesOfAPass || OwesAPass() || is_closed_; }) &&
         !stop.stop_requested() && (!is_closed_ || OwesAPass())) {
    TakeWaitingFiles();
    PromiseHistory(true, code_);
    lock.unlock();
    ptrdiff_t needed = 1;
    try {
      needed = Keep(stop);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // A report says what is missing.
    }
    lock.lock();
    in_use_.erase(in_use_.begin(), in_use_.end() - std::min(std::ssize(in_use_), needed));
    PromiseHistory(OwesAPass(), code_);
  }
  waiting_.clear();
  in_use_.clear();
  PromiseHistory(false, code_);
  is_done_ = true;
}

bool HistoryKeeper::OwesAPass() const {
  return HasDeletedFile() ||
         (!waiting_.empty() && !in_use_.empty() && !in_use_.front().Open()->HasName());
}

void HistoryKeeper::TakeWaitingFiles() {
  uint64_t bytes = 0;
  for (const RunPart& part : in_use_) bytes += part.Open()->size();
  do {
    bytes += waiting_.front().size();
    in_use_.emplace_back(std::move(waiting_.front()));
    waiting_.pop_front();
  } while (!waiting_.empty() && bytes + waiting_.front().size() <= most_held_bytes_);
}

ptrdiff_t HistoryKeeper::Keep(const std::stop_token& stop) {
  const std::string folder = std::filesystem::path(code_.Path()).parent_path();
  if (folder.empty()) return 1;
  std::vector<RunPart> parts = in_use_;
  for (File& file : KeptFiles::Open(folder, {KeptFiles::kSummary}))
    parts.emplace_back(std::move(file));
  RunFiles all(RunFiles::kIgnored);
  if (!all.Add(parts, "").ok()) return 1;
  RunReader run = std::move(all).Finish();
  const ptrdiff_t needed =
      FilesForNextPass(run.index(), std::min(kMostRereadBytes, most_held_bytes_ / 2));
  run.set_on_progress([&](double /*share*/) {
    if (stop.stop_requested()) throw GivenUp();
  });
  const KeptFiles kept(folder, run_id_, umask_, kept_bytes_);
  std::optional<Keepsakes> keepsakes = Keepsakes::Of(run, kept.largest_history_bytes());
  if (!keepsakes) return needed;
  CopyExcerpts(run.index(), in_use_, std::min(kept.excerpt_bytes(), kMostRereadBytes),
               keepsakes->excerpts);
  for (const ExcerptDraft& draft : keepsakes->excerpts) {
    if (!draft.bytes.empty())
      kept.AddExcerpt(draft.description.start_ns(), draft.excess_ns, draft.bytes);
  }
  // The summary says that these files are done, so it comes last.
  if (!keepsakes->steps.content().empty()) kept.Append(keepsakes->steps);
  kept.Append(keepsakes->summary);
  return needed;
}

}  // namespace brick

#include "collector/service/server/history_keeper.h"

#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <map>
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
// If it falls behind, it gives up the oldest deleted files rather than hold more of the disk than
// this, or than the recorder's whole size.
constexpr uint64_t kLeastHeldBytes = 64 << 20;
constexpr size_t kMostHeldFiles = 128;

// With its own, and within the limits on held files. A gap is measured from the work before it.
ptrdiff_t FilesSinceTheLastLaunch(const RunIndex& index) {
  std::map<uint64_t, uint64_t, std::greater<>> bytes;  // By file.
  uint64_t launch_file = 0;
  for (const IndexedBatch& batch : index.batches) {
    bytes[batch.file_number] += batch.bytes;
    const int64_t launch_ns =
        index.streams[index.dictionaries[batch.dictionary].stream].progress.last_launch_ns();
    if (batch.first_ns <= launch_ns && launch_ns <= batch.last_ns)
      launch_file = std::max(launch_file, batch.file_number + 1);
  }
  uint64_t held_bytes = 0;
  for (const auto& [file, own_bytes] : bytes) {
    const uint64_t count = bytes.begin()->first - file + 1;
    if ((held_bytes += own_bytes) > kLeastHeldBytes || count > kMostHeldFiles) break;
    if (file + 1 == launch_file) return static_cast<ptrdiff_t>(count);
  }
  return 1;
}

}  // namespace

HistoryKeeper::HistoryKeeper(File code, uint64_t run_id, uint32_t umask, uint64_t kept_bytes)
    : code_(std::move(code)), run_id_(run_id), umask_(umask), kept_bytes_(kept_bytes) {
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
  for (const File& file : waiting_) held_bytes += file.HasName() ? 0 : file.size();
  for (;
       held_bytes > std::max(kLeastHeldBytes, 4 * kept_bytes_) || waiting_.size() > kMostHeldFiles;
       waiting_.pop_front())
    held_bytes -= std::min(held_bytes, waiting_.front().size());
  if (HasDeletedFile()) PromiseHistory(true, code_);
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
             [&] { return waiting_.size() >= kFilesOfAPass || HasDeletedFile() || is_closed_; }) &&
         !stop.stop_requested() && (!is_closed_ || HasDeletedFile())) {
    std::vector<File> files;
    std::ranges::move(std::exchange(waiting_, {}), std::back_inserter(files));
    PromiseHistory(true, code_);
    lock.unlock();
    try {
      Keep(std::move(files), stop);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // A report says what is missing.
    }
    lock.lock();
    PromiseHistory(HasDeletedFile(), code_);
  }
  waiting_.clear();
  context_.clear();
  PromiseHistory(false, code_);
  is_done_ = true;
}

void HistoryKeeper::Keep(std::vector<File> files, const std::stop_token& stop) {
  const std::string folder = std::filesystem::path(code_.Path()).parent_path();
  if (folder.empty()) return;
  std::vector<RunPart> events = context_;
  for (File& file : files) events.emplace_back(std::move(file));
  context_ = {events.back()};
  std::vector<RunPart> parts = events;
  for (File& file : KeptFiles::Open(folder, {KeptFiles::kSummary}))
    parts.emplace_back(std::move(file));
  RunFiles all(RunFiles::kIgnored);
  if (!all.Add(parts, "").ok()) return;
  RunReader run = std::move(all).Finish();
  context_.assign(events.end() - std::min(std::ssize(events), FilesSinceTheLastLaunch(run.index())),
                  events.end());
  run.set_on_progress([&](double /*share*/) {
    if (stop.stop_requested()) throw GivenUp();
  });
  const KeptFiles kept(folder, run_id_, umask_, kept_bytes_);
  std::optional<Keepsakes> keepsakes = Keepsakes::Of(run, kept.largest_history_bytes());
  if (!keepsakes) return;
  CopyExcerpts(run.index(), events, std::min(kept.excerpt_bytes(), kLeastHeldBytes),
               keepsakes->excerpts);
  for (const ExcerptDraft& draft : keepsakes->excerpts) {
    if (!draft.bytes.empty())
      kept.AddExcerpt(draft.description.start_ns(), draft.excess_ns, draft.bytes);
  }
  // The summary says that these files are done, so it comes last.
  if (!keepsakes->steps.content().empty()) kept.Append(keepsakes->steps);
  kept.Append(keepsakes->summary);
}

}  // namespace brick

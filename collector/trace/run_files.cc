#include "collector/trace/run_files.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <set>

#include <algorithm>

#include "collector/trace/chunks.h"
#include "collector/trace/summary_chunk.h"

namespace brick {
namespace {

// Checking this much takes about as long as starting the program.
constexpr uint64_t kMostCheckedBytes = 32 << 20;

}  // namespace

std::shared_ptr<const File> RunPart::Open() const {
  if (file_ != nullptr) return file_;
  absl::StatusOr<File> file = File::Open(path_, O_RDONLY | O_NONBLOCK);
  return file.ok() ? std::make_shared<File>(*std::move(file)) : nullptr;
}

// `diff` and `check` have several jobs open at once.
FilePool::FilePool() {
  constexpr rlim_t kMostOpen = 4096;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  room_ = std::min(files.rlim_cur / 8, kMostOpen);
}

absl::StatusOr<RunPart> FilePool::Keep(File file) {
  constexpr size_t kCopyBytes = 1 << 20;
  if (room_ > 0) {
    --room_;
    return RunPart(std::move(file));
  }
  RunPart part;
  part.extent_.end = file.size();
  if (part.path_ = file.Path(); !part.path_.empty()) return part;
  if (copies_ == nullptr) {
    absl::StatusOr<File> copies = File::Temporary();
    if (!copies.ok()) return copies.status();
    copies_ = std::make_shared<File>(*std::move(copies));
  }
  const uint64_t begin = copies_->size();
  for (uint64_t done = 0; done < part.extent_.end; done += kCopyBytes) {
    if (!copies_->WriteAt(begin + done, file.ReadAt(done, kCopyBytes)))
      return SystemError("cannot make a copy");
  }
  part.file_ = copies_;
  part.extent_ = {begin, copies_->size()};
  return part;
}

bool RunFiles::AddStored(const RunPart& part, const File& file) {
  std::optional<RunIndex> index =
      use_ != kIgnored && part.extent().end == file.size() ? ReadStoredIndex(file) : std::nullopt;
  if (!index) return false;
  if (use_ == kChecked || (use_ == kTrusted && file.size() <= kMostCheckedBytes)) {
    RunIndexer check;
    if (!check.Add(file, part.extent(), 0, 0).ok() || std::move(check).Finish().damaged_bytes > 0)
      return false;
  }
  stored_.push_back({*std::move(index), parts_.size(), names_.size()});
  parts_.push_back(part);
  return true;
}

absl::Status RunFiles::Add(const std::vector<RunPart>& parts, std::string name) {
  absl::Status status = absl::DataLossError("no part of it is an intact brick run");
  for (const RunPart& part : parts) {
    const std::shared_ptr<const File> file = part.Open();
    if (file == nullptr) continue;
    if (parts.size() == 1 && AddStored(part, *file)) {
      status = absl::OkStatus();
      break;
    }
    const std::optional<StoredChunk> first = ReadChunk(*file, part.extent().begin);
    if (first && first->chunk.segment().has_excerpt() && parts.size() > 1 && reads_recorders_) {
      excerpts_.push_back({first->chunk.segment().excerpt(), {part, parts.back()}, names_.size()});
      continue;
    }
    const absl::Status added = indexer_.Add(*file, part.extent(), parts_.size(), names_.size());
    parts_.push_back(part);
    // A recorder's newest file may still be empty. One that is lost shows as missing batches.
    if (!absl::IsDataLoss(added)) status = added;
    if (!status.ok() && !absl::IsDataLoss(status)) break;
  }
  if (status.ok()) names_.push_back(std::move(name));
  return status;
}

RunReader RunFiles::Finish(std::vector<LeftOutInput> left_out, bool is_folder) && {
  const auto read = [parts = std::make_shared<std::vector<RunPart>>(std::move(parts_))](
                        ChunkPlace place) -> std::shared_ptr<const v1::Chunk> {
    const std::shared_ptr<const File> file = (*parts)[place.file].Open();
    std::optional<StoredChunk> stored =
        file != nullptr ? ReadChunk(*file, place.offset) : std::nullopt;
    return stored ? std::make_shared<v1::Chunk>(std::move(stored->chunk)) : nullptr;
  };
  RunIndex index = std::move(indexer_).Finish();
  for (StoredIndex& stored : stored_)
    index.Append(std::move(stored.index), stored.file, stored.input);
  if (names_.size() == 1 && !stored_.empty()) index.summary = index.input_summaries[0];
  index.left_out = std::move(left_out);
  index.is_folder = is_folder;
  RunReader::Excerpts excerpts;
  for (const KeptExcerpt& kept : excerpts_) excerpts.list.push_back(kept.description);
  excerpts.open = [kept = std::move(excerpts_), names = names_](const std::vector<size_t>& chosen) {
    RunFiles files(kIgnored);
    files.reads_recorders_ = false;
    std::set<size_t> inputs;
    for (const size_t i : chosen) {
      if (inputs.insert(kept[i].input).second)
        files.Add(kept[i].parts, names[kept[i].input]).IgnoreError();
    }
    return std::move(files).Finish();
  };
  RunReader run = RunReader::OfFiles(std::move(index), read, std::move(names_));
  run.set_excerpts(std::move(excerpts));
  return run;
}

}  // namespace brick

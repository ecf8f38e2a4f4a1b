#include "collector/analysis/compare/tensor_log.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "collector/analysis/compare/tensor_values.h"
#include "collector/base/figures.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

constexpr uint64_t kHeadValues = 8;
constexpr size_t kKernelsBefore = 3;

// Keeps the latest launches of one process up to a time.
class LastKernels final : public Observer {
 public:
  struct Kernel {
    uint32_t id;
    uint32_t brick;
  };

  using Latest = std::multimap<std::pair<int64_t, int64_t>, Kernel>;

  explicit LastKernels(const TensorLog::Entry& entry) : entry_(entry) {}

  void OnPlaced(size_t process, const PlacedWork& placed) override {
    if (process != entry_.process || !placed.kernel) return;
    const int64_t launch_ns =
        placed.launch != nullptr ? placed.launch->start_ns : placed.work.start_ns;
    if (launch_ns > entry_.time_ns) return;
    Latest& kernels = placed.launch != nullptr && placed.launch->host_thread->id == entry_.thread
                          ? own_
                          : others_;
    kernels.emplace(std::pair(launch_ns, placed.work.start_ns),
                    Kernel{*placed.kernel, placed.brick});
    if (kernels.size() > kKernelsBefore) kernels.erase(kernels.begin());
  }

  const Latest& kernels() const { return own_.empty() ? others_ : own_; }

 private:
  const TensorLog::Entry& entry_;
  Latest own_;
  Latest others_;
};

}  // namespace

class TensorLog::Gatherer final : public Observer {
 public:
  explicit Gatherer(TensorLog& log) : log_(log) {}

  void OnNote(size_t process, const SeenNote& seen) override {
    const Note& note = seen.note;
    if (note.type != Note::kTensor) return;
    v1::Tensor tensor;
    if (!tensor.ParseFromString(note.content) || !v1::Tensor::Type_IsValid(tensor.type())) {
      ++unreadable;
      return;
    }
    Parts& parts = parts_[{process, note.thread}];
    if (tensor.part_offset() != 0) {
      // Otherwise those before it were for a tensor that is lost.
      if (tensor.part_offset() != parts.end)
        parts = {{}, tensor.part_offset(), tensor.part_offset()};
      parts.extents.push_back(Store(tensor.values()));
      parts.end += tensor.values().size();
      return;
    }
    Entry entry{.name = NameId(seen.name),
                .marker = seen.owner.empty() ? 0 : NameId(seen.owner),
                .brick = seen.brick,
                .process = static_cast<uint32_t>(process),
                .thread = note.thread,
                .in_capture = tensor.in_capture(),
                .time_ns = note.start_ns,
                .record = Store(note.content)};
    if (note.position != 0) entry.position = static_cast<uint64_t>(note.position) - 1;
    if (parts.start == tensor.values().size()) entry.more_values = std::move(parts.extents);
    parts = {};
    ranks.insert(log_.rank(entry).value_or(-1));
    if (entry.in_capture) return log_.entries_.push_back(std::move(entry));
    const std::pair writer(process, note.thread);
    auto& [count, first_writer] =
        occurrences_
            .try_emplace({log_.rank(entry).value_or(-1), entry.name, note.position}, 0, writer)
            .first->second;
    entry.occurrence = count++;
    if (writer != first_writer && contested.empty()) contested = log_.name(entry);
    log_.entries_.push_back(std::move(entry));
  }

  absl::Status status;
  int64_t unreadable = 0;
  absl::flat_hash_set<int32_t> ranks;
  std::string contested;  // A name that several threads have logged at one position.

 private:
  using Writer = std::pair<size_t, int64_t>;
  struct Parts {
    std::vector<Extent> extents;
    uint64_t start = 0;
    uint64_t end = 0;
  };

  uint32_t NameId(absl::string_view name) {
    const auto [entry, added] = name_ids_.try_emplace(name, log_.names_.size());
    if (added) log_.names_.push_back(ValidUtf8(name));
    return entry->second;
  }

  Extent Store(absl::string_view bytes) {
    if (status.ok() && !log_.file_.WriteAt(size_, bytes))
      status = SystemError("cannot write the tensors to a temporary file");
    return {std::exchange(size_, size_ + bytes.size()), bytes.size()};
  }

  TensorLog& log_;
  uint64_t size_ = 0;
  absl::flat_hash_map<std::string, uint32_t> name_ids_;
  absl::flat_hash_map<Writer, Parts> parts_;
  absl::flat_hash_map<std::tuple<int32_t, uint32_t, int64_t>, std::pair<int64_t, Writer>>
      occurrences_;
};

absl::StatusOr<TensorLog> TensorLog::Read(const RunReader& run) {
  absl::StatusOr<File> file = File::Temporary();
  if (!file.ok()) return file.status();
  TensorLog log;
  log.file_ = *std::move(file);
  log.walk_ = std::make_unique<Walk>(run);
  Gatherer gatherer(log);
  log.walk_->Visit({&gatherer});
  const size_t undecodable = log.walk_->undecodable();
  if (!gatherer.status.ok()) return gatherer.status;
  log.has_ranks_ = gatherer.ranks.size() > 1;

  bool is_damaged = undecodable > 0 || gatherer.unreadable > 0 || run.index().damaged_bytes > 0 ||
                    run.index().cut_off_bytes > 0 || run.index().lacks_end;
  bool is_unfinished = false;
  uint64_t dropped = 0;
  for (const IndexedStream& stream : run.index().streams) {
    is_damaged = is_damaged || stream.missing_batches > 0;
    is_unfinished = is_unfinished || stream.progress.state() != v1::Progress::STATE_EXITED;
    dropped += stream.progress.dropped_host();
  }
  if (is_damaged)
    log.warnings_.emplace_back("a part of it is lost or damaged, so tensors may be missing");
  if (is_unfinished) log.warnings_.emplace_back("a process has not ended normally");
  if (dropped > 0)
    log.warnings_.push_back(
        Counted(static_cast<int64_t>(dropped), "host event was", "host events were") +
        " dropped. A tensor is among them only if it found no room for 10 s");
  if (!gatherer.contested.empty())
    log.warnings_.push_back(
        absl::StrCat("several threads or processes log '", gatherer.contested,
                     "' at one position, so its occurrences are in the order of their timing"));
  return log;
}

std::optional<int32_t> TensorLog::rank(const Entry& entry) const {
  const v1::Process& process = walk_->stream(entry.process).process;
  return process.has_rank() ? std::optional(process.rank()) : std::nullopt;
}

v1::Tensor TensorLog::Load(const Entry& entry) const {
  v1::Tensor tensor;
  if (!tensor.ParseFromString(file_.ReadAt(entry.record.offset, entry.record.size)))
    tensor.set_skipped("the temporary file cannot be read");
  return tensor;
}

uint64_t TensorLog::KeptCount(const Entry& entry, const v1::Tensor& tensor) {
  uint64_t bytes = tensor.values().size();
  for (const Extent& extent : entry.more_values) bytes += extent.size;
  return std::min(tensor.count(), bytes / SizeOf(tensor.type()));
}

std::vector<double> TensorLog::Values(const Entry& entry, const v1::Tensor& tensor, uint64_t first,
                                      uint64_t count) const {
  const size_t size = SizeOf(tensor.type());
  uint64_t skip = first * size;
  std::string bytes =
      tensor.values().substr(std::min<uint64_t>(skip, tensor.values().size()), count * size);
  skip -= std::min<uint64_t>(skip, tensor.values().size());
  for (const Extent& extent : entry.more_values) {
    if (bytes.size() == count * size) break;
    if (skip < extent.size)
      bytes += file_.ReadAt(extent.offset + skip,
                            std::min(extent.size - skip, count * size - bytes.size()));
    skip -= std::min(skip, extent.size);
  }
  return Decode(tensor.type(), bytes);
}

v1::LoggedTensor TensorLog::Describe(const Entry& entry, const v1::Tensor& tensor) const {
  v1::LoggedTensor row;
  row.set_name(name(entry));
  if (entry.position) row.set_position(*entry.position);
  row.set_occurrence(entry.occurrence);
  if (const std::optional<int32_t> own = rank(entry)) row.set_rank(*own);
  walk_->bricks().WritePath(entry.brick, *row.mutable_path());
  if (entry.marker != 0) row.set_marker(names_[entry.marker]);
  DescribeValues(tensor, row);
  if (row.has_skipped()) return row;
  for (const double value : Values(entry, tensor, 0, kHeadValues)) row.add_head(value);
  return row;
}

void TensorLog::AddKernelsBefore(const Entry& entry, v1::LoggedTensor& row) const {
  Walk walk(walk_->run());
  LastKernels last(entry);
  walk.Visit({&last});
  for (const auto& [order, kernel] : last.kernels()) {
    v1::LoggedTensor::Kernel& out = *row.add_kernels_before();
    out.set_short_name(ValidUtf8(walk.kernels().short_name(kernel.id)));
    walk.bricks().WritePath(kernel.brick, *out.mutable_path());
  }
}

}  // namespace brick

#include "collector/analysis/report/stored_summary.h"

#include <utility>

#include "collector/analysis/report/long_run.h"
#include "collector/base/binary.h"

namespace brick {
namespace {

void WriteNames(const NameTables& names, BinaryWriter& out) {
  const auto write_each = [&](size_t first, size_t end, auto entry) {
    out.Write(end - first);
    for (auto id = static_cast<uint32_t>(first); id < end; ++id) out.Write(entry(id));
  };
  const BrickTree& bricks = names.bricks;
  write_each(0, names.kernels.size(), [&](uint32_t id) { return names.kernels[id]; });
  write_each(1, bricks.size(), [&](uint32_t id) {
    return std::pair(BrickId(bricks.parent(id)), bricks.full_name(id));
  });
  write_each(CallTable::kFirstCall, names.calls.size(),
             [&](uint32_t id) { return names.calls[id]; });
  write_each(0, names.setups.size(), [&](uint32_t id) { return names.setups[id]; });
}

// Turns each id in the bytes into that of the tables being filled, and refuses what is out of
// range.
struct StoredIds {
  template <typename Table>
  bool operator()(TypedId<Table>& id) const {
    const std::vector<uint32_t>& ids = std::same_as<Table, KernelTable> ? kernels
                                       : std::same_as<Table, BrickTree> ? bricks
                                       : std::same_as<Table, CallTable> ? calls
                                                                        : setups;
    if (id >= ids.size()) return false;
    id = ids[id];
    return true;
  }

  template <typename Enum>
  bool operator()(std::type_identity<Enum> /*type*/, int64_t value) const {
    constexpr std::tuple kLast{
        Category::kEmbedding,         Pattern::kDeviceCopy, Basis::kUnknown,
        ptx::Precision::kOther,       DeclaredWork::kMicro, StepSource::kKernels,
        Summary::Role::kWorkersOwner, HostState::kNoCore};
    return value >= 0 && value <= static_cast<int64_t>(get<Enum>(kLast));
  }

  std::vector<uint32_t> kernels;
  std::vector<uint32_t> bricks;
  std::vector<uint32_t> calls;
  std::vector<uint32_t> setups;
};

template <typename Entry, typename Add>
bool ReadEach(BinaryReader<StoredIds>& in, std::vector<uint32_t>& ids, Add add) {
  size_t left = 0;
  if (!in.Read(left)) return false;
  for (; left > 0; --left) {
    Entry entry;
    if (!in.Read(entry)) return false;
    ids.push_back(add(std::move(entry)));
  }
  return true;
}

bool ReadNames(BinaryReader<StoredIds>& in, StoredIds& ids, NameTables& names) {
  ids.bricks.push_back(BrickTree::kRoot);
  for (uint32_t id = 0; id < CallTable::kFirstCall; ++id) ids.calls.push_back(id);
  return ReadEach<KernelTable::Kernel>(
             in, ids.kernels, [&](const auto& entry) { return names.kernels.Add(entry); }) &&
         ReadEach<std::pair<BrickId, BrickTree::Name>>(
             in, ids.bricks,
             [&](const auto& entry) { return names.bricks.Adopt(entry.first, entry.second); }) &&
         ReadEach<std::string>(in, ids.calls,
                               [&](const auto& entry) { return names.calls.IdOf(entry); }) &&
         ReadEach<Setup>(in, ids.setups,
                         [&](const auto& entry) { return names.setups.IdOf(entry); });
}

}  // namespace

bool AsksWhatIsStored(const RunIndex& index, const ReportRequest& request) {
  return IsOfAllEvents(index, request) && request.rules.empty() && request.step_name.empty();
}

// The steady steps' summaries have the whole run's tables of names.
std::string EncodeSummary(const RunSummary& summary) {
  BinaryWriter out;
  WriteNames(*summary.whole.summary.names, out);
  out.Write(std::tie(summary.whole, summary.steady, summary.whole_steps, summary.has_steady_state));
  return std::move(out).Finish();
}

std::optional<RunSummary> DecodeSummary(const std::string& bytes) {
  StoredIds ids;
  BinaryReader in(bytes, ids);
  RunSummary summary;
  auto fields =
      std::tie(summary.whole, summary.steady, summary.whole_steps, summary.has_steady_state);
  if (!ReadNames(in, ids, *summary.whole.summary.names) || !in.Read(fields)) return std::nullopt;
  for (std::optional<RunSummary::Part>* part : {&summary.steady, &summary.whole_steps}) {
    if (*part) (*part)->summary.names = summary.whole.summary.names;
  }
  return summary;
}

// The work that operators give is placed under the device's own roof as it is summarised.
std::optional<RunSummary> ReadStoredSummary(const RunReader& run, const ReportRequest& request) {
  if (!run.index().summary || !AsksWhatIsStored(run.index(), request)) return std::nullopt;
  std::optional<RunSummary> summary = DecodeSummary(run.ReadStored(StoredPart::kSummary));
  const bool has_peaks = request.peaks.tflops || request.peaks.gb_per_s;
  if (summary && has_peaks && !summary->whole.summary.known_work.kernels.empty()) summary.reset();
  return summary;
}

}  // namespace brick

#include "collector/service/live/recording_view.h"

#include <algorithm>
#include <utility>

#include "collector/service/live/view.h"

namespace brick {
namespace {

// How far from a window its launches, ranges and steps are looked for.
constexpr int64_t kContextNs = 30 * kSecondNs;

}  // namespace

RecordingView::RecordingView(const RunReader& run) : run_(run) {
  const RunIndex& index = run.index();
  begin_ns_ = std::max<int64_t>(0, index.batches.empty() ? 0 : index.OriginNs());
  end_ns_ = std::max(begin_ns_, index.EndNs());
  history_step_ns_ = (end_ns_ - begin_ns_) / (kHistorySteps - 1) + 1;
  whole_ = LivePart::Of(run, {.device = "", .history_step_ns = history_step_ns_});
}

RunReader RecordingView::Part(const Filter& filter, int64_t from_ns, int64_t to_ns) const {
  const RunIndex& whole = run_.index();
  RunIndex index = whole;
  index.streams.clear();
  index.batches.clear();
  std::vector<size_t> positions;
  for (const IndexedStream& stream : whole.streams) {
    positions.push_back(index.streams.size());
    if (!filter.Has(stream)) continue;
    index.streams.push_back(stream);
    index.streams.back().awaits_work = to_ns < end_ns_;
    if (from_ns > begin_ns_)
      index.streams.back().from_ns = WrappingSub(from_ns, stream.process.time_base_ns());
  }
  for (IndexedDictionary& dictionary : index.dictionaries)
    dictionary.stream = positions[dictionary.stream];
  for (IndexedBatch batch : whole.batches) {
    const IndexedStream& stream = whole.streams[whole.dictionaries[batch.dictionary].stream];
    const int64_t base_ns = stream.process.time_base_ns();
    if (!filter.Has(stream) || WrappingAdd(batch.last_ns, base_ns) < from_ns - kContextNs ||
        WrappingSub(WrappingAdd(batch.first_ns, base_ns), kContextNs) > to_ns)
      continue;
    if (to_ns < end_ns_) batch.to_ns = WrappingSub(to_ns, base_ns);
    index.batches.push_back(batch);
  }
  index.lacks_start = index.lacks_start || from_ns > begin_ns_;
  return run_.With(std::move(index));
}

absl::StatusOr<v1::View> RecordingView::View(const v1::ViewRequest& request) const {
  const absl::StatusOr<Filter> filter = FilterOf(request, run_.index(), whole_.activity);
  if (!filter.ok()) return filter.status();
  const int64_t length_ns = end_ns_ - begin_ns_;
  const int64_t window_ns =
      request.window_ns() > 0 ? std::min(request.window_ns(), length_ns) : length_ns;
  const int64_t to_ns = end_ns_ - std::clamp<int64_t>(request.back_ns(), 0, length_ns - window_ns);
  const int64_t from_ns = to_ns - window_ns;
  const bool is_all = window_ns == length_ns;
  const RunReader all_processes = Part({}, from_ns, to_ns);
  const RunReader chosen_processes = Part(*filter, from_ns, to_ns);
  LivePart all;
  is_all ? all.Merge(whole_) : void(all = LivePart::Of(all_processes, {}));
  std::optional<LivePart> chosen;
  if (*filter != Filter()) chosen = LivePart::Of(chosen_processes, {.device = filter->device});
  const auto details_of = [&](uint64_t id) {
    const std::vector<IndexedStream>& streams = run_.index().streams;
    return run_.ReadDetails(
        static_cast<size_t>(std::ranges::find(streams, id, &IndexedStream::id) - streams.begin()));
  };
  v1::View view = MakeView(
      request, {.all = std::move(all),
                .chosen = std::move(chosen),
                .all_processes = all_processes,
                .chosen_processes = chosen_processes,
                .activity = whole_.activity,
                .from_ns = from_ns,
                .until_ns = is_all ? INT64_MIN : to_ns,
                .history_end_ns = end_ns_,
                .history_step_ns = history_step_ns_,
                .details_of = details_of,
                .stack_of = [&](const std::string& kernel) { return whole_.StackOf(kernel); }});
  view.set_recording_ns(length_ns);
  return view;
}

}  // namespace brick

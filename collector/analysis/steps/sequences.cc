#include "collector/analysis/steps/sequences.h"

#include <algorithm>

namespace brick {

std::vector<uint32_t> Sequence::Kernels(size_t start, size_t end) const {
  std::vector<uint32_t> kernels;
  for (size_t i = start; i < end; ++i) {
    if (is_kernel[i]) kernels.push_back(serials[i]);
  }
  return kernels;
}

size_t Sequence::WaitsBetween(size_t first, size_t last) const {
  const auto from = std::ranges::lower_bound(waits_ns, launches_ns[first]);
  const int64_t to_ns = last < size() ? launches_ns[last] : INT64_MAX;
  return static_cast<size_t>(std::lower_bound(from, waits_ns.end(), to_ns) - from);
}

void Sequences::Add(const WorkRow& work) {
  const WorkShape& shape = *work.site->shape;
  const StreamId id = StreamId{shape.shape.device()} << 32 | shape.shape.stream();
  Stream& stream = streams_[id];
  // The stream of the collectives is often the longest, and says least.
  if (shape.kind != Category::kCommunication && shape.kind != Category::kTransfer)
    stream.compute_ns = WrappingAdd(stream.compute_ns, work.ns);
  stream.is_cut = entries_.size() == most_kept_;
  if (!stream.is_cut) [[unlikely]]
    AddEntry(work, id, stream);
}

[[gnu::noinline]] void Sequences::AddEntry(const WorkRow& work, StreamId id, Stream& stream) {
  const WorkSite& site = *work.site;
  if (stream.number == 0) {
    numbered_streams_.push_back(id);
    stream.number = static_cast<uint32_t>(numbered_streams_.size());
  }
  // Doubling all the way would leave as much behind in freed blocks.
  if (entries_.size() == most_kept_ / 16) entries_.reserve(most_kept_);
  entries_.push_back({site.has_launch() ? work.launch_start_ns : work.start_ns, site.shape->serial,
                      stream.number & INT32_MAX, site.shape->kernel ? 1U : 0U});
  const bool has_blocked =
      site.has_launch() && !site.is_graph_launch && work.launch_end_ns >= work.end_ns;
  if (has_blocked && site.shape->shape.direction() == v1::Shape::DIRECTION_DEVICE_TO_HOST)
    AddWait(work.launch_start_ns);
}

void Sequences::AddWait(int64_t time_ns) {
  if (waits_ns_.size() < most_kept_) waits_ns_.push_back(time_ns);
}

Sequence Sequences::Select(bool whole_device) const {
  Sequence sequence;
  if (entries_.empty()) return sequence;
  const auto& [id, stream] = *std::ranges::max_element(streams_.all(), {}, [](const auto& entry) {
    return std::pair(entry.second.compute_ns, entry.first);
  });
  sequence.device = static_cast<uint32_t>(id >> 32);
  if (!whole_device) sequence.stream = static_cast<uint32_t>(id);
  sequence.is_cut = stream.is_cut;
  sequence.serials.reserve(entries_.size());
  sequence.launches_ns.reserve(entries_.size());
  for (const Entry& entry : entries_) {
    const StreamId own = numbered_streams_[entry.stream - 1];
    if (whole_device ? own >> 32 != sequence.device : own != id) continue;
    sequence.serials.push_back(entry.serial);
    sequence.is_kernel.push_back(entry.is_kernel != 0);
    sequence.launches_ns.push_back(entry.launch_ns);
  }
  sequence.waits_ns = waits_ns_;
  std::ranges::sort(sequence.waits_ns);
  return sequence;
}

}  // namespace brick

#include "collector/analysis/sequences.h"

#include <algorithm>

#include "collector/analysis/layers.h"

namespace brick {
namespace {

constexpr size_t kMaxSize = 1 << 19;

}  // namespace

void Sequences::Add(const Work& work, const WorkShape& shape, const Launch* launch) {
  Stream& stream = streams_[StreamOf(shape)];
  // The stream of the collectives is often the longest, and says least.
  if (shape.kind != Category::kCommunication && shape.kind != Category::kTransfer) {
    stream.gpu_ns = WrappingAdd(stream.gpu_ns, DurationNs(work));
  }
  stream.is_cut = size_ == kMaxSize;
  if (stream.is_cut) return;
  ++size_;
  stream.serials.push_back(shape.serial);
  stream.is_kernel.push_back(shape.kernel.has_value());
  stream.launches_ns.push_back(launch != nullptr ? launch->start_ns : work.start_ns);
  const bool has_blocked = launch != nullptr && !launch->is_graph && launch->end_ns >= work.end_ns;
  if (has_blocked && shape.shape.direction() == v1::Shape::DIRECTION_DEVICE_TO_HOST)
    AddSync(launch->start_ns);
}

void Sequences::AddSync(int64_t time_ns) {
  if (syncs_ns_.size() < kMaxSize) syncs_ns_.push_back(time_ns);
}

auto Sequences::Busiest() const {
  return std::ranges::max_element(streams_.all(), {}, [](const auto& entry) {
    return std::pair(entry.second.gpu_ns, entry.first);
  });
}

std::vector<uint32_t> Sequences::KernelsOf(const Stream& stream, size_t start, size_t end) {
  std::vector<uint32_t> kernels;
  for (size_t i = start; i < end; ++i) {
    if (stream.is_kernel[i]) kernels.push_back(stream.serials[i]);
  }
  return kernels;
}

std::vector<uint32_t> Sequences::Kernels() const {
  if (streams_.all().empty() || Busiest()->second.is_cut) return {};
  return KernelsOf(Busiest()->second, 0, Busiest()->second.serials.size());
}

bool Sequences::IsALayer(const Stream& stream, const Repeat& repeat,
                         const KernelTable& kernels) const {
  const auto syncs = std::ranges::count_if(syncs_ns_, [&](int64_t time_ns) {
    return stream.launches_ns[repeat.start] <= time_ns &&
           time_ns <= stream.launches_ns[repeat.start + repeat.length - 1];
  });
  return MayBeOneLayer(KernelsOf(stream, repeat.start, repeat.start + repeat.period), kernels) &&
         static_cast<size_t>(syncs) + 1 < repeat.count() &&
         !FindRepeat(std::span(stream.serials).subspan(repeat.start, repeat.period));
}

std::optional<Sequences::Loop> Sequences::FindLoop(const KernelTable& kernels) const {
  if (streams_.all().empty()) return std::nullopt;
  const auto& [id, stream] = *Busiest();
  const std::optional<Repeat> repeat = FindRepeat(stream.serials);
  if (!repeat || IsALayer(stream, *repeat, kernels)) return std::nullopt;
  const auto unit = std::span(stream.serials).subspan(repeat->start, repeat->period);
  const size_t end = repeat->start + std::min(repeat->length, repeat->count() * repeat->period);
  const bool goes_on = stream.is_cut && repeat->start + repeat->length == stream.serials.size();
  if (const std::optional<size_t> start =
          goes_on ? std::nullopt : FindLooseStart(*repeat, stream.serials)) {
    const auto last = std::span(stream.serials)
                          .subspan(repeat->start + repeat->length - repeat->period, repeat->period);
    return Loop{.stream = id,
                .serial = last.front(),
                .marks_per_step = static_cast<size_t>(std::ranges::count(last, last.front())),
                .first_ns = stream.launches_ns[*start],
                .last_ns = stream.launches_ns[repeat->start + repeat->length - 1],
                .count = repeat->length / repeat->period + 1};
  }
  return Loop{.stream = id,
              .serial = unit.front(),
              .marks_per_step = static_cast<size_t>(std::ranges::count(unit, unit.front())),
              .first_ns = stream.launches_ns[repeat->start],
              .last_ns = goes_on ? Loop::kNoEndNs : stream.launches_ns[end - 1],
              .count = goes_on ? SIZE_MAX / 2 : repeat->count()};
}

}  // namespace brick

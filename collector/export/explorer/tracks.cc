#include "collector/export/explorer/tracks.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "collector/trace/model/events.h"

namespace brick::explorer {
namespace {

// Whatever is nested deeper shares the last.
constexpr size_t kMaxLanes = 256;
constexpr std::array kTypeNames = {"path",   "idle",    "waits", "replayed", "stream",
                                   "memory", "markers", "calls", "bricks"};

}  // namespace

uint32_t Tracks::Add(const Key& key, const Event& event) {
  const auto [place, added] = places_.try_emplace(key, tracks_.size());
  if (added) tracks_.push_back({key});
  events_.push_back(event);
  return tracks_[place->second].events.emplace_back(events_.size() - 1);
}

std::vector<std::vector<uint32_t>> Tracks::LanesOf(Track& track) const {
  const auto is_before = [&](uint32_t first, uint32_t second) {
    const Event& a = events_[first];
    const Event& b = events_[second];
    return std::tie(a.start_ns, b.end_ns, a.brick, first) <
           std::tie(b.start_ns, a.end_ns, b.brick, second);
  };
  std::ranges::sort(track.events, is_before);
  std::vector<std::vector<uint32_t>> lanes;
  for (const uint32_t id : track.events) {
    size_t lane = 0;
    while (lane < std::min(lanes.size(), kMaxLanes - 1) &&
           events_[lanes[lane].back()].end_ns > events_[id].start_ns)
      ++lane;
    if (lane == lanes.size()) lanes.emplace_back();
    lanes[lane].push_back(id);
  }
  return lanes;
}

std::string Tracks::Encode(v1::Explorer& data) {
  std::ranges::sort(tracks_, {}, &Track::key);
  places_.clear();
  std::vector<uint32_t> order;
  for (Track& track : tracks_) {
    v1::Explorer::Track& row = *data.add_tracks();
    row.set_group(track.group);
    row.set_label(track.label);
    row.set_type(kTypeNames.at(static_cast<size_t>(track.key.type)));
    if (track.key.has_process()) row.set_process(static_cast<uint32_t>(track.key.process));
    for (const std::vector<uint32_t>& lane : LanesOf(track)) {
      row.add_lanes(static_cast<uint32_t>(lane.size()));
      order.insert(order.end(), lane.begin(), lane.end());
    }
  }
  std::vector<int64_t> positions(order.size());
  for (size_t i = 0; i < order.size(); ++i) positions[order[i]] = static_cast<int64_t>(i);

  std::string bytes;
  {
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::CodedOutputStream output(&sink);
    const auto column = [&](bool is_delta, auto value_of) {
      int64_t last = 0;
      for (const uint32_t id : order) {
        const int64_t value = value_of(events_[id]);
        output.WriteVarint64(
            google::protobuf::internal::WireFormatLite::ZigZagEncode64(WrappingSub(value, last)));
        if (is_delta) last = value;
      }
    };
    column(true, [](const Event& event) { return event.start_ns; });
    column(false, [](const Event& event) { return WrappingSub(event.end_ns, event.start_ns); });
    column(false, [](const Event& event) { return event.subject; });
    column(true,
           [&](const Event& event) { return event.launch ? positions[*event.launch] + 1 : 0; });
    column(false, [](const Event& event) { return event.value; });
    column(false, [](const Event& event) { return event.marks; });
  }
  return bytes;
}

}  // namespace brick::explorer

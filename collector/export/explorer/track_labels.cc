#include "collector/export/explorer/track_labels.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <array>
#include <map>
#include <set>

#include "collector/base/utf8.h"

namespace brick::explorer {
namespace {

// In the order of Tracks::Type.
constexpr std::array kLabels = {"Critical path", "Idle",    "Why idle",   "Graph bricks", "Stream",
                                "Memory",        "Markers", "CUDA calls", "Bricks"};

// PyTorch's name for a thread repeats its number: "thread 25286 (python3)".
std::string NameOfThread(const Timeline& timeline, const Tracks::Key& key) {
  const auto known = timeline.thread_names().find({key.process, key.thread});
  absl::string_view name =
      known != timeline.thread_names().end() ? known->second : absl::string_view();
  if (name == absl::StrCat("thread ", key.thread)) name = "";
  if (absl::ConsumePrefix(&name, absl::StrCat("thread ", key.thread, " (")))
    absl::ConsumeSuffix(&name, ")");
  return absl::StrCat("Thread ", key.thread, name.empty() ? "" : " · ", ValidUtf8(name));
}

}  // namespace

std::string NameOfProcess(const IndexedStream& stream) {
  return stream.process.has_rank() ? absl::StrCat("Rank ", stream.process.rank())
                                   : absl::StrCat("Process ", stream.process.pid());
}

void LabelTracks(const RunIndex& index, const DeviceTable& devices, const Timeline& timeline,
                 Tracks& tracks) {
  std::map<size_t, std::set<size_t>> users;  // The processes of each GPU.
  for (const Tracks::Track& track : tracks.all()) {
    if (track.key.area == Tracks::Area::kGpu && track.key.has_process())
      users[track.key.group].insert(track.key.process);
  }
  std::map<size_t, std::string> models;
  for (const auto& [key, device] : devices.all()) {
    if (!device.description.name().empty())
      models[device.id] = " · " + ValidUtf8(device.description.name());
  }
  const auto owner = [&](size_t process) {
    return index.streams.size() > 1 ? NameOfProcess(index.streams[process]) + " · " : "";
  };
  for (Tracks::Track& track : tracks.all()) {
    const Tracks::Key& key = track.key;
    track.label = kLabels.at(static_cast<size_t>(key.type));
    if (key.type == Tracks::Type::kStream) absl::StrAppend(&track.label, " ", key.stream);
    if (key.area == Tracks::Area::kJob) track.group = "What sets the pace";
    if (key.area == Tracks::Area::kHost)
      track.group = owner(key.process) + NameOfThread(timeline, key);
    if (key.area != Tracks::Area::kGpu) continue;
    const std::set<size_t>& own = users[key.group];
    track.group = absl::StrCat(own.size() == 1 ? owner(*own.begin()) : "", "GPU ", key.group,
                               models[key.group]);
    if (own.size() > 1 && key.has_process()) track.label = owner(key.process) + track.label;
  }
}

}  // namespace brick::explorer

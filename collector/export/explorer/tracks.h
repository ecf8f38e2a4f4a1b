// The timeline's events, in rows, and their coding for page/load.js.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "explorer.pb.h"

namespace brick::explorer {

class Tracks {
 public:
  // Both are in the order of the page.
  enum class Area : uint8_t { kJob, kGpu, kHost };
  enum class Type : uint8_t {
    kPath,
    kIdle,
    kWaits,
    kReplayed,
    kStream,
    kMemory,
    kMarkers,
    kCalls,
    kBricks
  };

  // An event's marks say whether the verdict judges it, and which findings are about it.
  static constexpr uint32_t kJudged = 1;
  static constexpr int kMostFindings = 30;
  static constexpr uint32_t kLacksRanks = 1U << 31;  // A collective whose wait may be longer.
  static constexpr uint32_t MarkOf(int finding) { return 2U << finding; }

  struct Key {
    bool has_process() const {
      return type != Type::kPath && type != Type::kIdle && type != Type::kWaits;
    }

    Area area = Area::kGpu;
    size_t group = 0;    // A GPU's id, or a process.
    int64_t thread = 0;  // On the host.
    size_t process = 0;
    uint32_t stream = 0;  // On a GPU.
    Type type = Type::kStream;

    auto operator<=>(const Key&) const = default;
    template <typename Hash>
    friend Hash AbslHashValue(Hash hash, const Key& key) {
      return Hash::combine(std::move(hash), key.area, key.group, key.thread, key.process,
                           key.stream, key.type);
    }
  };

  struct Track {
    Key key;
    std::string group = {};
    std::string label = {};
    std::vector<uint32_t> events = {};
  };

  struct Event {
    int64_t start_ns = 0;
    int64_t end_ns = 0;
    uint32_t subject = 0;
    uint32_t brick = 0;  // Of two that have the same times, the lower id is the outer.
    // Of work, the call that launched it. Of a gap, the work that ends it.
    std::optional<uint32_t> launch = {};
    // Bytes, an error code, a counter's increase, a note's position, or how long a collective waits
    // for other ranks, which is -1 if unknown.
    int64_t value = 0;
    uint32_t marks = 0;
  };

  // Returns the event's id.
  uint32_t Add(const Key& key, const Event& event);
  Event& event(uint32_t id) { return events_[id]; }
  std::vector<Track>& all() { return tracks_; }
  const std::vector<Track>& all() const { return tracks_; }

  // Adds the tracks, each split into lanes whose events do not overlap. Returns six columns of
  // zigzag varints, with the events in that order: start (delta), duration, subject, one more than
  // the launch's position (delta), value and marks.
  std::string Encode(v1::Explorer& data);

 private:
  std::vector<std::vector<uint32_t>> LanesOf(Track& track) const;

  std::vector<Event> events_;
  std::vector<Track> tracks_;
  absl::flat_hash_map<Key, size_t> places_;
};

}  // namespace brick::explorer

// Reads the ring. The host may have scribbled over it, so nothing in it is trusted.
#pragma once

#include <cstring>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "inject/ring/layout.h"
#include "inject/ring/records.h"

namespace brick::ring {

struct Record {
  Type type;
  std::span<const std::byte> body;
  std::string_view text;
  bool continues;

  template <typename Body>
  Body As() const {
    Body value{};
    if (body.size() >= sizeof(value)) std::memcpy(&value, body.data(), sizeof(value));
    return value;
  }
};

// Consecutive records of one writer.
struct Piece {
  Lane lane;
  uint32_t writer;
  uint32_t thread;
  std::span<const std::byte> bytes;

  // Returns false if it had to stop at a malformed record.
  template <typename Visitor>
  bool ForEachRecord(Visitor visit) const {
    for (std::span<const std::byte> rest = bytes; !rest.empty();) {
      Prefix prefix{};
      if (rest.size() < sizeof(prefix)) return false;
      std::memcpy(&prefix, rest.data(), sizeof(prefix));
      const size_t size = RecordBytes(prefix.body_bytes, prefix.text_bytes);
      if (size > rest.size()) return false;
      const std::span<const std::byte> body = rest.subspan(sizeof(prefix), prefix.body_bytes);
      const auto* text = reinterpret_cast<const char*>(body.data() + body.size());
      visit(Record{prefix.type, body, {text, prefix.text_bytes}, prefix.continues != 0});
      rest = rest.subspan(size);
    }
    return true;
  }
};

// All events so far, whether or not they have been read. It is exact while no writer is at work.
EventCounts CountWritten(Header& header);

class Reader {
 public:
  Reader(Header& header, size_t block_count);

  // Visits what was written since the last call, frees finished blocks and returns the bytes read.
  //
  // Each writer's pieces come in order. The control lane comes first, then the threads, then the
  // activity lane, and each includes all that was written before any record of the lanes after it.
  // So a range's end by another thread is known before later launches, and a graph's nodes before
  // their work. `after_threads` gets a serial number: the records up to it have been visited, with
  // all that led to them.
  size_t Drain(const std::function<void(const Piece&)>& visit,
               const std::function<void(uint64_t serial)>& after_threads = {});

 private:
  struct Snapshot {
    uint64_t ticket;
    size_t index;
    uint32_t fill;
  };

  std::vector<Snapshot> TakeSnapshots(Lane lane) const;
  size_t Read(const Snapshot& snapshot, const std::function<void(const Piece&)>& visit);

  Header& header_;
  std::vector<uint32_t> read_bytes_;  // By block.
};

}  // namespace brick::ring

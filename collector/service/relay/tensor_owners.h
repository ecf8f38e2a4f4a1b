// Follows the blocks of PyTorch's caching allocator, and knows who held them at the peak.
//
// A run does not store those events, of which there are more than kernels. It gets only the
// figures.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "collector/trace/model/batch_builder.h"
#include "collector/trace/model/open_ranges.h"
#include "inject/ring/records.h"

namespace brick::relay {

class TensorOwners {
 public:
  void Add(const ring::TensorChange& change, EntryId stack, const OpenRanges& ranges);
  // After each drain of the ring. It writes new figures into the process, but not often.
  void Update(BatchBuilder& builder, int64_t now_ns, bool is_last);

 private:
  using Name = std::pair<std::string, int64_t>;  // A range and a stack.
  // A new peak only takes a new number, and each owner catches up before it next changes.
  struct Owner {
    int64_t live_bytes = 0;
    int64_t at_peak_bytes = 0;
    int64_t peak_number = 0;
  };
  struct Device {
    void Change(Owner& owner, int64_t bytes) const;
    void WriteOwners(bool at_peak, v1::TensorMemory::Moment& moment) const;

    v1::TensorMemory figures;
    int64_t peak_number = 0;
    absl::node_hash_map<Name, Owner> owners;
    absl::flat_hash_map<uint64_t, std::pair<Owner*, int64_t>> blocks;  // By address.
  };
  struct Pending {
    ring::TensorChange change;
    Name name;
  };

  void Apply(const Pending& pending);

  std::map<uint32_t, Device> devices_;
  // Threads' records are read in any order, so each waits until all earlier ones must have come.
  std::vector<Pending> pending_;
  uint64_t complete_order_ = 0;
  bool has_changed_ = false;
  int64_t written_ns_ = 0;
};

}  // namespace brick::relay

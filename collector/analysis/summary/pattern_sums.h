// The time in each pattern that findings are about.
#pragma once

#include <cstdint>
#include <optional>
#include <tuple>

#include "collector/analysis/join/name_tables.h"
#include "collector/base/merge.h"
#include "collector/base/row_table.h"

namespace brick {

enum class Pattern : uint8_t {
  kChain,  // Unfused elementwise kernels and reductions, back to back.
  kLayoutConversion,
  kAttention,  // A softmax, and what is with it between two matmuls.
  kPlainMath,  // Matmuls and convolutions off the tensor cores.
  kMisaligned,
  kSmallGrid,   // Only its unused time counts.
  kSmallBlock,  // Only the time of the lanes that it leaves empty counts.
  kCollective,
  kHostCopy,    // Between the host and a device.
  kDeviceCopy,  // Memsets too.
};

// Work that shows a pattern: its kernel, its brick, and its stack.
using Suspect = std::tuple<Pattern, std::optional<KernelId>, BrickId, int64_t>;

struct PatternSums {
  struct SmallGrid {
    static auto Fields(auto& self) {
      return std::tie(self.unused_ns, self.blocks, self.sm_count, self.tally);
    }

    int64_t unused_ns = 0;  // Its time, by the share of the SMs that it leaves empty.
    Most blocks;
    Most sm_count;
    Tally tally;
  };

  static auto Fields(auto& self) {
    return std::tie(self.fused_chains_ns, self.small_grid_kernels, self.small_block_threads,
                    self.migrations, self.migrated_bytes, self.migrations_ns,
                    self.page_fault_gaps_ns, self.host_copy_bytes, self.pageable_copies,
                    self.pinned_copies, self.managed_copies, self.host_copies_alone_ns,
                    self.small_grids_alone_ns, self.small_grids_filled_ns, self.blocking_copies,
                    self.round_trips, self.overlapping_copies, self.replayed, self.eager,
                    self.has_python_stacks);
  }

  int64_t fused_chains_ns = 0;  // The longest kernel of each chain, which fusion cannot save.
  RowTable<KernelId, SmallGrid> small_grid_kernels;
  RowTable<KernelId, Most> small_block_threads;
  Tally migrations;  // Of managed memory, on demand.
  int64_t migrated_bytes = 0;
  int64_t migrations_ns = 0;       // With the whole of each kernel that they run inside.
  int64_t page_fault_gaps_ns = 0;  // Before them, while the host touches the pages.
  int64_t host_copy_bytes = 0;
  Tally pageable_copies;
  Tally pinned_copies;
  Tally managed_copies;
  // The time in which nothing else runs.
  int64_t host_copies_alone_ns = 0;
  int64_t small_grids_alone_ns = 0;
  int64_t small_grids_filled_ns = 0;  // Their time, by the share of the SMs that they use.
  Tally blocking_copies;
  Tally round_trips;         // Uploads of as many bytes as a download that the host has waited for.
  Tally overlapping_copies;  // Those that start beside work on another stream.
  Tally replayed;            // Work from graphs, after warm-up.
  Tally eager;
  bool has_python_stacks = false;  // From PyTorch's tracer, which slows the host.
};

}  // namespace brick

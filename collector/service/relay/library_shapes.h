// Adds what NCCL and cuBLASLt say of their work to the names of the ranges that launch it, as
// fields such as `, gemm = [m, n, k, batch]`. Graph nodes then keep them with their ranges.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "collector/service/relay/communicators.h"
#include "collector/service/relay/graph_tracker.h"
#include "collector/trace/model/open_ranges.h"
#include "inject/ring/records.h"

namespace brick::relay {

// Empty unless the line describes a matmul.
std::string GemmFields(std::string_view log_line);

class LibraryShapes {
 public:
  struct Collective {
    std::string name;
    uint64_t bytes = 0;
    uint64_t received_bytes = 0;
    uint32_t ranks = 0;
    uint64_t communicator = 0;
  };
  struct Thread {
    bool is_idle() const { return !queued && !has_own_range; }

    // A group's calls launch nothing until ncclGroupEnd.
    std::optional<Collective> queued;
    std::vector<Communicators::Call> queued_calls;
    bool has_own_range = false;
  };

  LibraryShapes(BatchBuilder& builder, GraphTracker& graphs) : builder_(builder), graphs_(graphs) {}

  void AddPayload(const ring::NcclPayload& payload, Thread& thread, OpenRanges& ranges);
  void AddGemmLog(int64_t time_ns, std::string_view text, Thread& thread, OpenRanges& ranges);

  // These are needed only while the thread is not idle.
  static void BeforePush(OpenRanges::Entry& entry, Thread& thread, OpenRanges& ranges);
  // `call` is the batch's last. If it `is_awaited`, CUPTI is to deliver its work.
  void AfterCall(const ring::Call& call, bool is_awaited, Thread& thread, OpenRanges& ranges);
  static void CloseOwnRange(int64_t time_ns, Thread& thread, OpenRanges& ranges);

  Communicators& communicators() { return communicators_; }

 private:
  void ExtendInnermost(const std::string& fields, OpenRanges& ranges);

  BatchBuilder& builder_;
  GraphTracker& graphs_;
  Communicators communicators_;
  absl::flat_hash_map<uint64_t, uint32_t> ranks_;  // By communicator. 0 if unknown.
};

}  // namespace brick::relay

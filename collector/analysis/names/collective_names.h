// The collectives that brick knows, and how NCCL, PyTorch and their kernels spell them.
//
// Results name a collective by one of these words, or by its recorded name if it is none of them.
#pragma once

#include <absl/strings/string_view.h>

#include <array>
#include <optional>
#include <string>

#include "collector/analysis/names/vocabulary.h"

namespace brick {

enum class CollectiveKind {
  kAllReduce,
  kAllGather,
  kReduceScatter,
  kAllToAll,
  kBroadcast,
  kSendOrReceive,
  // The words of the rest occur inside other names, so only a whole name is one of them.
  kReduce,
  kGather,
  kScatter,
};
constexpr auto WordsOf(CollectiveKind /*any*/) {
  return std::array{"allreduce", "allgather", "reducescatter", "alltoall", "broadcast",
                    "sendrecv",  "reduce",    "gather",        "scatter"};
}

// "_allgather_base" and "all_gather_into_tensor_coalesced" both give "allgather". "send" and "recv"
// give "sendrecv".
std::string CollectiveOfCall(absl::string_view name);
// "ncclDevKernel_AllReduce_Sum_f32" gives "allreduce".
std::string CollectiveOfKernel(const std::string& short_name);

// Whether the collective's buffer is divided into one share for each rank.
bool IsInShares(absl::string_view collective);
// What turns the algorithm's bandwidth into that of the links, as in nccl-tests.
std::optional<double> BusFactorOf(absl::string_view collective, std::optional<double> ranks);

}  // namespace brick

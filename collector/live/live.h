// The live view of a collector's processes.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>
#include <string>

#include "live.pb.h"

namespace brick {

// Any thread may call it. Add and the other calls of the ingest path never wait for an analysis.
class Live {
 public:
  // With `counts_always`, all work is analysed for Metrics, whether or not anybody watches.
  explicit Live(bool counts_always = false);
  ~Live();

  // A process's link is up. `run` is the path of its run, or empty.
  void Connect(uint64_t stream, const v1::Process& process, const std::string& run);
  // Takes restatements too. A batch that it has had before is ignored.
  void Add(const v1::Batch& batch);
  void Disconnect(uint64_t stream);

  // Clears what views show of the processes with this pid, or of all with 0. Returns their number.
  size_t Reset(int64_t pid);

  absl::StatusOr<v1::View> View(const v1::ViewRequest& request);
  // In Prometheus's text format.
  std::string Metrics();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace brick

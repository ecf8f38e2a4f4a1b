// The live view of a collector's processes, and its metrics.
//
//   batches --> LiveStore --> epochs --summarise once--> LivePart --+--> LiveWindows --> View
//                                                                   `--> MetricCounters --> text
//
// A part is a Summary, so a window is the merge of its epochs' parts, rendered as a file's report
// is. The price is that steps are found in each epoch by itself. The window `all` avoids that price
// where it can: see whole_window.h.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "live.pb.h"

namespace brick {

// Any thread may call it. Add and the other calls of the ingest path never wait for an analysis.
class Live {
 public:
  struct Tuning {
    size_t kept_bytes = 64 << 20;
    size_t epoch_bytes = 128 << 10;
    std::function<int64_t()> now_ns;
  };

  // With `counts_always`, all work is analysed for Metrics, whether or not anybody watches.
  explicit Live(bool counts_always = false);
  Live(bool counts_always, Tuning tuning);
  ~Live();

  // A process's link is up. `run` is the path of its run, or empty. If no other is running, views
  // forget those of other runs.
  void Connect(uint64_t stream, const v1::Process& process, const std::string& run,
               uint64_t run_id = 0);
  // Takes restatements too. A batch that it has had before is ignored.
  void Add(const v1::Batch& batch);
  void Disconnect(uint64_t stream);

  // Clears what views show of the processes with this pid, or of all with 0. Returns their number.
  size_t Reset(int64_t pid);

  // For a request with `once` it may take long, unless `is_cancelled` says otherwise.
  absl::StatusOr<v1::View> View(const v1::ViewRequest& request,
                                const std::function<bool()>& is_cancelled = {});
  // In Prometheus's text format.
  std::string Metrics();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace brick

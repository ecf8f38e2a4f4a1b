// Where views come from. Its calls block.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "cli/top/model.h"
#include "collector/trace/run_reader.h"
#include "live.pb.h"

namespace brick::cli::top {

class Source {
 public:
  // `named` is its address, or empty for this user's own. It is looked for at each call.
  static std::unique_ptr<Source> OfCollector(std::string named);
  static std::unique_ptr<Source> OfRecording(RunReader run);
  virtual ~Source() = default;

  // OK once it is stopped, or if no other view will come. Unavailable is worth a retry.
  virtual absl::Status Watch(const v1::ViewRequest& request,
                             const std::function<void(v1::View)>& on_view,
                             std::stop_token stop) = 0;
  // Returns the number of processes that obeyed.
  virtual absl::StatusOr<size_t> Send(const Command& command) = 0;
  // How far the view in the making has come, from 0 to 1. Any thread may ask.
  virtual double progress() const { return 0; }
};

}  // namespace brick::cli::top

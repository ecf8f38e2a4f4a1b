// Which run a process asks for, and how much of it is to be kept.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>

#include "collector.pb.h"

namespace brick {

struct RunChoice {
  // For a Hello or a HoldRequest.
  template <typename Request>
  void Fill(Request& request) const {
    request.set_output(output);
    request.set_umask(umask);
    request.set_by_name(!name.empty());
    *request.mutable_keep() = keep;
  }

  std::string output;  // An absolute path, or empty to store nothing.
  std::string name;    // BRICK_RUN, if that chose the output.
  std::string label;   // BRICK_RUN, if there is no output.
  uint32_t umask = 0;
  v1::Keep keep;
  v1::RunLocation held;  // The run of the `brickctl run` above this process, if it is to join it.
};

// From the environment. Call it before any thread starts.
absl::StatusOr<RunChoice> ChooseRun(const std::string& directory, int64_t pid);

// From a time such as 10m and a size such as 1G. Either may be empty.
absl::StatusOr<v1::Keep> ParseKeep(const std::string& time, const std::string& size);

}  // namespace brick

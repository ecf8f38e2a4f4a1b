// What a recorded launch asks of memory, counted from its kernel's PTX.
#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>

#include "collector/code/ptx/requests.h"
#include "collector/trace/run_reader.h"
#include "ptx.pb.h"

namespace brick {

struct LaunchRequests {
  // Nothing if the run lacks the PTX, or the launch's shape.
  static std::optional<LaunchRequests> Of(const RunReader& run, const v1::KernelCode& code,
                                          const v1::Shape& shape, const std::string& arguments);

  ptx::Requests requests;
  uint64_t declared_local_bytes = 0;
  uint32_t target_arch = 0;
};

v1::PtxRequests MessageOf(const ptx::Requests::Row& row);

// "32 sectors a request, where 4 would do", or "32-way bank conflicts". Empty if nothing is wasted.
std::string DescribeWaste(const v1::PtxRequests& row);

}  // namespace brick

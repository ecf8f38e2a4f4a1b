// Counts a kernel's FLOPs and bytes from its PTX, without running it.
//
//   text -> syntax -> lower -> flow -> slice          once for each kernel
//   arguments -> grid -> machine -> footprint         once for each launch
//
// Only the code that decides branches and global addresses is run, a warp at a time, and whatever
// is loaded from memory is unknown. A value also carries how it changes from block to block, warp
// to warp and iteration to iteration (sweep.h), so one pass stands for all that behave like it.
#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "collector/code/ptx/counts.h"
#include "collector/code/ptx/footprint/accesses.h"
#include "collector/code/ptx/launch.h"
#include "collector/code/ptx/requests.h"
#include "collector/code/ptx_module.h"

namespace brick::ptx {

// In steps, each about one instruction for one warp. Spending all of it takes about half a second.
inline constexpr uint64_t kDefaultBudget = 20'000'000;

// Cheap to copy, and safe to use from several threads.
class Kernel {
 public:
  // NotFound if the module is whole and lacks it, InvalidArgument if its PTX is malformed.
  static absl::StatusOr<Kernel> Parse(absl::string_view module_text, absl::string_view name,
                                      Purpose purpose = Purpose::kWork);
  static absl::StatusOr<Kernel> Parse(const code::PtxModule& module, absl::string_view name,
                                      Purpose purpose = Purpose::kWork);

  uint32_t target_arch() const;  // 90 for sm_90 and sm_90a. 0 if it names none.
  std::vector<Parameter> parameters() const;
  // What in its code cannot be counted. It matters only to a launch that gets there.
  std::vector<std::string> obstacles() const;

  // Equal for launches that must give equal counts. Pointers are replaced by their order of first
  // appearance, and bytes that the work cannot depend on are left out.
  std::string Key(const KernelLaunch& launch) const;
  Counts Evaluate(const KernelLaunch& launch, uint64_t budget = kDefaultBudget) const;
  // A launch often uses few of the bytes that its code could. PyTorch's kernels have room for 25
  // dimensions, and the unused ones hold whatever was on the stack.
  struct Evaluation {
    Counts counts;
    UsedBytes used = {};
  };
  Evaluation EvaluateAndNoteUse(const KernelLaunch& launch, uint64_t budget = kDefaultBudget) const;
  // With one grid, block and cluster: equal for launches that have the counts of the one that used
  // these bytes.
  std::string KeyOfUsed(const KernelLaunch& launch, const UsedBytes& used) const;

  // Equal for launches that must give equal accesses, and equal counts.
  std::string TraceKey(const KernelLaunch& launch) const;
  Accesses Trace(const KernelLaunch& launch, uint64_t budget = kDefaultBudget) const;

  // This needs a kernel that was parsed for kRequests, and all above need one for kWork.
  Requests CountRequests(const KernelLaunch& launch, uint64_t budget = kDefaultBudget) const;
  // What its variables take of each thread's local memory. Spilled registers come on top.
  uint64_t declared_local_bytes() const;

 private:
  struct Code;

  explicit Kernel(std::shared_ptr<const Code> code) : code_(std::move(code)) {}

  std::shared_ptr<const Code> code_;
};

}  // namespace brick::ptx

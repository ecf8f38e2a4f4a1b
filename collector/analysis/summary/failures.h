// The calls that failed, and the launches that were never seen to finish.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <string>
#include <tuple>

#include "collector/analysis/summary/scan.h"

namespace brick {

class Failures {
 public:
  explicit Failures(Scan& scan) : scan_(scan) {}

  void AddCall(size_t process, const SeenCall& seen) {
    if (seen.call.result != 0 && !seen.call.nested) AddFailure(process, seen);
    if (seen.call.stack != 0) AddStack(process, seen);
  }
  void AddUntimed(const WorkRow& work);
  void AddUnanswered(size_t process, const Launch& launch);

 private:
  void AddFailure(size_t process, const SeenCall& seen);
  void AddStack(size_t process, const SeenCall& seen);

  Scan& scan_;
  absl::flat_hash_set<std::tuple<std::string, int64_t>> rows_;  // With their stacks.
  absl::flat_hash_set<std::pair<uint32_t, int64_t>> errors_;    // Calls and their codes.
};

}  // namespace brick

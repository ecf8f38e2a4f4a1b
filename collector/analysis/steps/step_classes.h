// Tells prefill from decode where the steps' own names do not: by the ranges around a step's
// launches, or else by its kernels.
#pragma once

#include <cstdint>
#include <vector>

#include "collector/analysis/join/columns.h"
#include "collector/analysis/steps/kernel_roles.h"

namespace brick {

struct Steps;

// What one piece of work says of the step that it is in.
struct PassClue {
  enum class Named : int8_t { kPrefill = -1, kNeither, kDecode };

  KernelRole role;
  Named brick;
};

class PassClues {
 public:
  explicit PassClues(Walk& walk) : bricks_(walk.bricks()), roles_(walk.kernels()) {}

  const KernelRoles& roles() const { return roles_; }
  // Only for work with a launch.
  PassClue Of(const WorkSite& site);

 private:
  const BrickTree& bricks_;
  const KernelRoles roles_;
  std::vector<PassClue::Named> named_{PassClue::Named::kNeither};  // By brick.
};

// The clues of one step.
class PassEvidence {
 public:
  void Add(PassClue clue);

  PassClue::Named named() const;
  bool IsInference() const { return attends_ && !trains_; }
  bool TakesOneToken() const {
    return has_decode_attention_ || vector_lead_ > 0 || (looks_up_few_tokens_ && generates_);
  }

 private:
  int16_t vector_lead_ = 0;  // Matrix-vector products, less matrix-matrix products.
  int16_t decode_lead_ = 0;  // Work in ranges named decode, less that in ranges named prefill.
  bool attends_ : 1 = false;
  bool has_decode_attention_ : 1 = false;
  bool looks_up_few_tokens_ : 1 = false;
  bool generates_ : 1 = false;
  bool trains_ : 1 = false;
};

// Does nothing unless the steps have no classes yet, and some decode while others do not.
void InferClasses(Steps& steps);

}  // namespace brick

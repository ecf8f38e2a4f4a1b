// The registers and local memory of a warp, and the instructions that act on them.
#pragma once

#include <array>
#include <cstdint>
#include <set>
#include <utility>
#include <vector>

#include "collector/code/ptx/arguments.h"
#include "collector/code/ptx/execute/budget.h"
#include "collector/code/ptx/execute/request_tally.h"
#include "collector/code/ptx/execute/sweep.h"
#include "collector/code/ptx/execute/tally.h"
#include "collector/code/ptx/execute/value.h"
#include "collector/code/ptx/footprint/footprint.h"
#include "collector/code/ptx/lower/program.h"

namespace brick::ptx {

// What kept the counts of a launch from being exact.
struct Doubts {
  void Add(const Doubts& other) {
    branches |= other.branches;
    loops |= other.loops;
    addresses |= other.addresses;
    obstacles.insert(other.obstacles.begin(), other.obstacles.end());
    hidden |= other.hidden;
    unplaced.insert(other.unplaced.begin(), other.unplaced.end());
  }

  // Each is a set of Cause.
  uint8_t branches = 0;
  uint8_t loops = 0;
  uint8_t addresses = 0;

  std::set<uint64_t> obstacles = {};
  uint8_t hidden = 0;  // A set of Hides.
  // The origins of accesses at unknown addresses, and whether they write.
  std::set<std::pair<uint64_t, bool>> unplaced = {};
};

// The state of one pass, which stands for all the blocks of its sweep.
struct Pass {
  Sweep sweep = {};
  Tally tally = {};
  Footprint footprint = {};
  RequestTally requests = {};
  // The first lanes that pinned an axis of the grid by moving unlike the rest of their warp.
  Mask apart = 0;
};

class Warp {
 public:
  // One side of a branch on data.
  struct Side {
    Mask lanes = 0;          // None outside any such branch.
    uint32_t depth = 0;      // Among such branches.
    bool is_uneven = false;  // Its lanes did not all do the same work.
  };

  Warp(const Program& program, const BoundArguments& arguments, Pass& pass, Doubts& doubts,
       Budget& budget);
  // Tells the arguments which of their fields were used.
  ~Warp();

  // Forgets all but the constants, the arguments and the fixed registers.
  void Reset();
  void Execute(const Instruction& instruction, Mask lanes);

  Value& operator[](Register r) {
    NoteUse(r);
    return values_[r];
  }
  // For a value whose slopes are about to be relied on.
  const Value& Use(Register r, Mask lanes);
  // Each place of local memory that has been written is a register as well.
  std::vector<Register> WithLocalMemory(std::vector<Register> registers) const;
  Side& side() { return side_; }

 private:
  // Places of local memory past these are not followed, and read as unknown.
  static constexpr size_t kMaxSlots = 512;

  struct Slot {
    uint64_t address;
    uint32_t size;
  };

  void NoteUse(Register r) { is_used_[std::min(r, first_variable_)] = 1; }
  void Calculate(const Instruction& instruction, Mask lanes, Value& result);
  void Shuffle(const Instruction& instruction, Mask lanes, Value& result);
  void Combine(const Instruction& instruction, Mask lanes, Value& result);
  void Count(uint8_t meter, double amount, Mask lanes, bool is_certain);
  void Access(const Instruction& instruction, Mask lanes, bool is_certain);
  void Request(const Instruction& instruction, Mask lanes, bool is_certain);

  // Calls `visit(address, lanes)` for each distinct address that is local or a parameter's.
  template <typename Visit>
  void ForEachPrivateAddress(const Instruction& instruction, Mask lanes, Visit visit);
  void LoadPrivate(const Instruction& instruction, Mask lanes, Value& result);
  void StorePrivate(const Instruction& instruction, Mask lanes, bool is_certain);
  Value LoadLocal(uint64_t address, Type type, Mask lanes);

  const Program& program_;
  const BoundArguments& arguments_;
  Pass& pass_;
  Doubts& doubts_;
  Budget& budget_;
  std::vector<Value> values_;
  Register first_variable_;
  std::vector<uint8_t> is_used_;  // By register. All variables share the last.
  std::vector<Slot> slots_;
  Side side_;
  Value scratch_;
};

}  // namespace brick::ptx

// A kernel reduced to a few simple operations with one result each, and with its calls inlined.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "collector/code/ptx/counts.h"
#include "collector/code/ptx/launch.h"
#include "collector/code/ptx/parse/opcode.h"

namespace brick::ptx {

// Constants and kernel parameters are registers too, which nothing writes.
using Register = uint32_t;

// The first registers. Those with three axes take three numbers.
enum : Register {
  kNoRegister = 0,
  kThreadIndex = 1,
  kBlockSize = 4,
  kBlockIndex = 7,
  kGridSize = 10,
  kClusterSize = 13,
  kLaneIndex = 16,
  kWarpIndex = 17,
  kFixedRegisters = 18,
};

// Why a value is unknown, as bits.
enum Cause : uint8_t { kLoaded = 1, kNoArgument = 2, kNotModeled = 4, kNoClusterSize = 8 };

// What is counted: FLOPs for each precision on ordinary and on tensor cores, then bytes.
enum Meter : uint8_t {
  kFlopMeters = 2 * kPrecisionNames.size(),
  kMicroBytes = kFlopMeters,
  kScatteredBytes,  // Global bytes at unknown addresses.
  kRequestedBytes,  // All global bytes, as often as they are accessed.
  kMeters,
};

constexpr uint8_t FlopMeter(Precision precision, bool tensor_core) {
  return static_cast<uint8_t>(2 * static_cast<int>(precision) + (tensor_core ? 1 : 0));
}

// Every space has a window among the generic addresses, far from any real pointer.
inline constexpr int kWindowBits = 48;
inline constexpr uint64_t kFirstWindow = uint64_t{0x7f} << 56;
// A module's global variables lie below the windows, one to a slot.
inline constexpr int kVariableBits = 40;
inline constexpr uint64_t kFirstVariable = uint64_t{0x7e} << 56;

constexpr bool IsInAVariable(uint64_t address) { return address >> 56 == kFirstVariable >> 56; }

constexpr uint64_t WindowOf(Space space) {
  if (space == Space::kGeneric || space == Space::kGlobal) return 0;
  return kFirstWindow + (static_cast<uint64_t>(space) << kWindowBits);
}

constexpr Space SpaceAt(uint64_t address) {
  // Rounded, because an address may start a little below its window.
  const uint64_t window = (address - kFirstWindow + (uint64_t{1} << 32)) >> kWindowBits;
  const bool is_in_one = window > 1 && window <= static_cast<uint64_t>(Space::kConst);
  return is_in_one ? static_cast<Space>(window) : Space::kGlobal;
}

enum class Op : uint8_t {
  // Each lane's result follows from its own operands.
  kConvert,  // Also a move.
  kAdd,
  kSubtract,
  kMultiply,
  kMultiplyAdd,
  kMultiplyHigh,
  kDivide,
  kRemainder,
  kMin,
  kMax,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,
  kShiftRight,
  kCompare,  // `variant` is the Outcomes that give true.
  kSelect,
  kCountOnes,
  kLeadingZeros,
  kReverseBits,
  kPermute,
  kSquareRoot,
  kExp2,
  kLog2,
  kLastArithmetic = kLog2,

  kShuffle,  // in[0] from the lane in[1].
  kBallot,
  kReduce,  // `variant` is the Op.
  kForget,  // `variant` is the Cause.

  // Their address is in[0] + number.
  kLoadPrivate,   // From local memory or the parameters. `variant` is 1 if generic.
  kStorePrivate,  // in[1] to local memory. `variant` is 1 if generic.
  kAccess,        // in[1] bytes. `variant` is AccessFlags. Without in[0], it is only counted.
  kRequest,       // `origins` is its position in Program::requests.

  kCount,     // Adds `number` for each warp of 32 lanes to the Meter `variant`.
  kObstacle,  // `number` is its position in Program::obstacles, and `variant` what it Hides.

  kLabel,  // `number` names it.
  kJump,
  kExit,
  kTrap,
};

enum Outcomes : uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };
enum Rounding : uint8_t { kAsIs, kToNearest, kToZero, kDown, kUp };
enum AccessFlags : uint8_t { kWrites = 1, kThroughRegisters = 2, kIsGeneric = 4 };
enum Hides : uint8_t { kHidesFootprint = 1, kHidesMicro = 2, kHidesFlops = 4, kHidesAll = 7 };

struct Instruction {
  bool is_arithmetic() const { return op <= Op::kLastArithmetic; }

  Op op = Op::kConvert;
  uint8_t variant = 0;
  Type type = kU64;  // Of the operands.
  Type result = kU64;
  Register out = kNoRegister;
  std::array<Register, 3> in = {};
  uint64_t number = 0;
  Register guard = kNoRegister;
  bool is_guard_negated = false;
  uint64_t origins = 0;  // Of an access's address (origins.h).
};

// Bytes of the packed parameters that are read into a register.
struct Field {
  Register value = kNoRegister;
  uint32_t offset = 0;
  uint32_t size = 0;
};

// An instruction with which a whole warp accesses global or shared memory.
struct RequestSite {
  const char* opcode;  // It points into the PTX, and may be used only while that is there.
  Space space;
  uint32_t bytes;  // For each lane.
};

struct Program {
  std::vector<Parameter> parameters;
  std::array<uint32_t, 3> cluster = {};
  std::vector<Instruction> instructions;
  Register registers = kFixedRegisters;
  std::vector<std::pair<Register, uint64_t>> constants;
  std::vector<Field> fields;
  std::vector<uint32_t> pointer_offsets;  // Of the fields that `origins` has bits for.
  std::vector<std::string> obstacles;
  std::vector<RequestSite> requests;
  bool has_generic_private = false;  // A generic address may be of local memory or a parameter.
  bool has_generic_parameters = false;
  bool indexes_parameters = false;  // It may read any of their bytes.
};

inline bool MayLoadParameter(const Instruction& load, const Program& program) {
  return load.variant == 1 ? program.has_generic_parameters : SpaceAt(load.number) == Space::kParam;
}

}  // namespace brick::ptx

// Tensor core instructions, and the loads and stores of their tiles.
#include <algorithm>
#include <array>
#include <utility>

#include "collector/code/ptx/lower/lower.h"

namespace brick::ptx {
namespace {

void CountProduct(const Opcode& opcode, Builder& out) {
  const auto [m, n, k] = opcode.Shape();
  if (n * k == 0 || opcode.type_count() < 2) return out.Fail("no shape or type in", opcode.text());
  // The types are those of D, A, B and C, but a wmma of halves gives only D's and C's.
  const bool is_of_halves = opcode.name() == "wmma" && opcode.type_count() == 2;
  const Precision precision = is_of_halves ? Precision::kF16 : opcode.type(1).precision;
  uint64_t flops = uint64_t{2} * m * n * k;
  if (opcode.name() == "wgmma") flops /= 4;  // Four warps share one.
  // In this shape each group of eight lanes has a product of its own.
  if (opcode.name() == "mma" && m == 8 && k == 4 && precision == Precision::kF16) flops *= 4;
  out.Count(FlopMeter(precision, true), flops);
}

// One thread issues a whole tcgen05 product, also for a pair of blocks. M and N are fields of its
// instruction descriptor, which is a register, so each pair of their bits has a count of its own.
void CountDescribedProduct(const Opcode& opcode, Builder& out) {
  struct Kind {
    absl::string_view name;
    Precision precision;
    uint64_t k;
  };
  constexpr auto kKinds = std::to_array<Kind>({{"kind::tf32", Precision::kTf32, 8},
                                               {"kind::f16", Precision::kF16, 16},
                                               {"kind::f8f6f4", Precision::kF8, 32},
                                               {"kind::mxf8f6f4", Precision::kF8, 32},
                                               {"kind::i8", Precision::kInt8, 32},
                                               {"kind::mxf4", Precision::kF4, 64},
                                               {"kind::mxf4nvf4", Precision::kF4, 64}});
  constexpr int kBf16Bit = 7;
  constexpr int kDeeperBit = 31;    // K is 96 and not 64.
  constexpr int kFirstBitOfN = 17;  // Six bits of N / 8.
  constexpr int kFirstBitOfM = 24;  // Five bits of M / 16. M is a power of two from 32 on.
  const auto* kind =
      std::ranges::find_if(kKinds, [&](const Kind& one) { return opcode.Has(one.name); });
  if (kind == kKinds.end()) return out.Obstacle("an unknown kind of `tcgen05.mma`", kHidesFlops);
  const bool is_sparse = opcode.Has("sp");
  const Register descriptor = out.Read(is_sparse ? 4 : 3, kU32);
  const auto count = [&](uint64_t mask, uint64_t bits, Precision precision, uint64_t k) {
    for (int m = 1; m < 5; ++m) {
      for (int n = 0; n < 6; ++n) {
        const uint64_t pair = uint64_t{1} << (kFirstBitOfM + m) | uint64_t{1} << (kFirstBitOfN + n);
        const Register masked = out.Compute(Op::kAnd, kU32, descriptor, out.Constant(mask | pair));
        out.CountEachLane(FlopMeter(precision, true), 2 * k * (16U << m) * (8U << n),
                          out.Compare(kEqual, kU32, masked, out.Constant(bits | pair)));
      }
    }
  };
  const uint64_t k = is_sparse ? 2 * kind->k : kind->k;
  if (kind->precision == Precision::kF16) {
    count(1U << kBf16Bit, 0, Precision::kF16, k);
    count(1U << kBf16Bit, 1U << kBf16Bit, Precision::kBf16, k);
    return;
  }
  count(0, 0, kind->precision, k);
  if (kind->precision == Precision::kF4 && !is_sparse)
    count(1U << kDeeperBit, 1U << kDeeperBit, kind->precision, k / 2);
}

// Tensor memory is on the SM, and is neither global nor shared memory, so only products count.
void LowerTensorMemory(const Opcode& opcode, Builder& out) {
  if (opcode.word(1) == "mma") CountDescribedProduct(opcode, out);
  if (opcode.word(1) == "ld") out.ForgetResults(kLoaded);
}

// Lane i stands for the tile's line i.
void TransferTile(const Opcode& opcode, Builder& out) {
  const bool is_store = opcode.Has("store");
  const auto [m, n, k] = opcode.Shape();
  uint32_t lines = opcode.Has("b") ? k : m;
  uint32_t width = opcode.Has("a") ? k : n;
  if (opcode.Has("col")) std::swap(lines, width);
  if (lines == 0 || lines > 32) return out.Fail("no such tile:", opcode.text());
  const uint32_t bits = opcode.type().bits;
  if (opcode.space() == Space::kShared) return out.Count(kMicroBytes, lines * width * bits / 8);

  const Address address = out.AddressOf(is_store ? 0 : 1, opcode.space());
  const Register stride = out.operand_count() > 2 ? out.Read(2, kU32) : out.Constant(width);
  const Register stride_bits =
      out.Compute(Op::kMultiply, kU64, out.Convert(kU64, kU32, stride), out.Constant(bits));
  const Register pitch = out.Compute(Op::kShiftRight, kU64, stride_bits, out.Constant(3));
  const Register line = out.Compute(Op::kMultiplyAdd, kU64, kLaneIndex, pitch, address.base);
  const Register bytes =
      out.Compute(Op::kSelect, kU32, out.Constant(width * bits / 8), out.Constant(0),
                  out.Compare(kLess, kU32, kLaneIndex, out.Constant(lines)));
  const int flags = (is_store ? kWrites : 0) | (opcode.space() == Space::kGeneric ? kIsGeneric : 0);
  out.Emit({.op = Op::kAccess,
            .variant = static_cast<uint8_t>(kThroughRegisters | flags),
            .in = {line, bytes},
            .number = address.offset});
}

}  // namespace

bool LowerMatrix(const Opcode& opcode, Builder& out) {
  if (opcode.name() == "tcgen05") {
    LowerTensorMemory(opcode, out);
    return true;
  }
  if (opcode.Is({"ldmatrix", "stmatrix"})) {
    const MatrixShape shape = opcode.Shape();
    const uint32_t element_bytes = opcode.Has("b16") ? 2 : 1;
    out.Count(kMicroBytes, uint64_t{shape.m} * shape.n * element_bytes * opcode.Multiplier('x'));
    // A lane gives the address of a row of 16 bytes.
    out.Request(opcode.name() == "ldmatrix" ? 1 : 0, opcode.space(), 16,
                shape.m * opcode.Multiplier('x'));
  } else if (opcode.name() == "wmma" && opcode.HasAny({"load", "store"})) {
    out.OpaqueRequest(opcode.space());
    TransferTile(opcode, out);
  } else if (opcode.Is({"mma", "wmma"}) || (opcode.name() == "wgmma" && opcode.Has("mma_async"))) {
    CountProduct(opcode, out);
  } else if (!opcode.Is({"wgmma", "movmatrix"})) {
    return false;
  }
  out.ForgetResults(kLoaded);
  return true;
}

}  // namespace brick::ptx

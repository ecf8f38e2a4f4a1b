// Loads, stores, atomics and copies, and the bytes that they count.
#include "collector/code/ptx/lower/lower.h"

namespace brick::ptx {
namespace {

void Access(Address address, Register bytes, int flags, Builder& out) {
  out.Emit({.op = Op::kAccess,
            .variant = static_cast<uint8_t>(flags),
            .in = {address.base, bytes},
            .number = address.offset});
}

// Between registers and the address in operand `i`.
void Transfer(const Opcode& opcode, size_t i, int flags, Builder& out) {
  const uint32_t bytes = opcode.type().bytes() * opcode.Multiplier('v');
  const Space space = opcode.space();
  if (opcode.type_count() == 0) out.Fail("no type for", opcode.text());
  const Address address = out.AddressOf(i, space);
  // An atomic comes here twice, to read and to write.
  const bool is_atomic = opcode.Is({"atom", "red"});
  if (!is_atomic || flags == kWrites) out.Request(i, space, bytes);
  if (space == Space::kShared) out.Count(kMicroBytes, 32 * bytes);
  if (space == Space::kGeneric) flags |= kIsGeneric;
  if (space == Space::kGlobal || space == Space::kGeneric) {
    Access(address, out.Constant(bytes), flags | kThroughRegisters, out);
  }
}

// Each register of a load from, or a store to, a space whose contents are followed.
void FollowElements(const Opcode& opcode, bool is_store, Builder& out) {
  const size_t at = is_store ? 0 : 1;
  const Type type = opcode.type().is_float() ? opcode.type().Unsigned() : opcode.type();
  const std::optional<uint64_t> parameter = out.CallParameter(out.term(at));
  const uint8_t is_generic = opcode.space() == Space::kGeneric ? 1 : 0;
  Address address =
      parameter ? Address{.offset = out.term(at).number} : out.AddressOf(at, opcode.space());
  const std::vector<Term>& elements = out.operand(1 - at).terms;
  // One of the results may be the register that holds the address.
  if (!parameter && elements.size() > 1) address.base = out.Convert(kU64, kU64, address.base);
  for (const Term& element : elements) {
    const Register value = is_store ? out.Read(element, opcode.type()) : out.Target(element);
    if (parameter) {
      const Register part = out.PartOf(*parameter, address.offset, type.bytes());
      out.Move(is_store ? part : value, is_store ? value : part, type);
    } else if (is_store) {
      out.Emit({Op::kStorePrivate,
                is_generic,
                type,
                type,
                kNoRegister,
                {address.base, value},
                address.offset});
    } else {
      out.Emit({Op::kLoadPrivate, is_generic, type, type, value, {address.base}, address.offset});
    }
    address.offset += type.bytes();
  }
}

bool IsFollowed(Space space) {
  return space == Space::kParam || space == Space::kLocal || space == Space::kGeneric;
}

void LowerAtomic(const Opcode& opcode, Builder& out) {
  const size_t at = opcode.name() == "atom" ? 1 : 0;
  const Type type = opcode.type();
  Transfer(opcode, at, 0, out);
  Transfer(opcode, at, kWrites, out);
  if (type.is_float() && opcode.Has("add")) {
    out.Count(FlopMeter(type.precision, false), 32U * type.packed * opcode.Multiplier('v'));
  }
  out.ForgetResults(kLoaded);
}

void LowerBulkCopy(const Opcode& opcode, Builder& out) {
  if (opcode.Has("tensor")) return out.Obstacle("a copy through a tensor map", kHidesFootprint);
  const bool is_reduction = opcode.Has("reduce");
  if (is_reduction && opcode.type().is_float() && opcode.Has("add")) {
    out.Obstacle("a bulk floating-point reduction", kHidesFlops);
  }
  const Register bytes = out.Read(2, kU32);
  if (opcode.space(1) == Space::kGlobal) Access(out.AddressOf(1, Space::kGlobal), bytes, 0, out);
  if (opcode.space(0) != Space::kGlobal) return;
  const Address destination = out.AddressOf(0, Space::kGlobal);
  Access(destination, bytes, kWrites, out);
  if (is_reduction) Access(destination, bytes, 0, out);
}

void LowerCopy(const Opcode& opcode, Builder& out) {
  if (opcode.HasAny({"commit_group", "wait_group", "wait_all", "mbarrier", "prefetch"})) return;
  if (opcode.Has("bulk")) return LowerBulkCopy(opcode, out);
  out.Request(0, Space::kShared, static_cast<uint32_t>(out.term(2).number));
  out.Request(1, Space::kGlobal, static_cast<uint32_t>(out.term(2).number));
  Register bytes = out.Read(2, kU32);
  if (out.operand_count() > (opcode.Has("L2::cache_hint") ? 4 : 3)) {
    const Declaration* declared = out.Find(out.term(3));
    const bool ignores_source = declared != nullptr && declared->type == "pred";
    bytes = ignores_source
                ? out.Compute(Op::kSelect, kU32, out.Constant(0), bytes, out.Read(3, kPredicate))
                : out.Read(3, kU32);
  }
  Access(out.AddressOf(1, Space::kGlobal), bytes, 0, out);
}

void LowerAddressConversion(const Opcode& opcode, Builder& out) {
  const Space space = opcode.space();
  if (space == Space::kLocal || space == Space::kParam) out.program().has_generic_private = true;
  if (space == Space::kParam) out.program().has_generic_parameters = true;
  const uint64_t window = opcode.Has("to") ? 0 - WindowOf(space) : WindowOf(space);
  out.Emit({.op = Op::kAdd, .out = out.Target(0), .in = {out.Read(1, kU64), out.Constant(window)}});
}

void LowerSpaceTest(const Opcode& opcode, Builder& out) {
  const bool is_global = opcode.space() == Space::kGlobal;
  const uint64_t first = WindowOf(opcode.space());
  const Register offset = out.Compute(Op::kSubtract, kU64, out.Read(1, kU64), out.Constant(first));
  const Register size = out.Constant(is_global ? kFirstWindow : uint64_t{1} << kWindowBits);
  out.Move(out.Target(0), out.Compare(kLess, kU64, offset, size), kPredicate);
}

}  // namespace

bool LowerMemory(const Opcode& opcode, Builder& out) {
  if (opcode.Is({"ld", "ldu"})) {
    Transfer(opcode, 1, 0, out);
    IsFollowed(opcode.space()) ? FollowElements(opcode, false, out) : out.ForgetResults(kLoaded);
  } else if (opcode.name() == "st") {
    if (opcode.Has("bulk")) return true;
    Transfer(opcode, 0, kWrites, out);
    if (IsFollowed(opcode.space())) FollowElements(opcode, true, out);
  } else if (opcode.Is({"atom", "red"})) {
    LowerAtomic(opcode, out);
  } else if (opcode.name() == "cp") {
    LowerCopy(opcode, out);
  } else if (opcode.name() == "cvta") {
    LowerAddressConversion(opcode, out);
  } else if (opcode.name() == "isspacep") {
    LowerSpaceTest(opcode, out);
  } else if (opcode.name() == "mapa") {
    // Another block's shared memory counts like this one's.
    out.Move(out.Target(0), out.Read(1, opcode.type()), opcode.type());
  } else if (opcode.Is({"tex", "tld4", "suld", "sust", "sured"})) {
    out.Obstacle("a texture or surface access", kHidesFootprint | kHidesMicro);
    out.ForgetResults(kLoaded);
  } else if (opcode.Is({"txq", "suq", "istypep", "createpolicy", "getctarank"})) {
    out.ForgetResults(kNotModeled);
  } else {
    return opcode.Is({"prefetch", "prefetchu", "applypriority", "discard", "tensormap"});
  }
  return true;
}

}  // namespace brick::ptx

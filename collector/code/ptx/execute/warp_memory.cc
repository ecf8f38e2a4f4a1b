// A warp's accesses: global ones become boxes, and local ones are carried out.
#include <algorithm>
#include <bit>
#include <utility>

#include "collector/code/ptx/execute/warp.h"

namespace brick::ptx {
namespace {

struct Run {
  uint64_t start;
  uint64_t end;
};

// Returns how many are left.
size_t JoinRuns(std::array<Run, kWarpSize>& runs, size_t count) {
  std::sort(runs.begin(), runs.begin() + count,
            [](const Run& a, const Run& b) { return a.start < b.start; });
  size_t last = 0;
  for (size_t i = 1; i < count; ++i) {
    if (runs[i].start > runs[last].end) runs[++last] = runs[i];
    runs[last].end = std::max(runs[last].end, runs[i].end);
  }
  return last + 1;
}

}  // namespace

void Warp::Access(const Instruction& instruction, Mask lanes, bool is_certain) {
  const Value& address = Use(instruction.in[0], lanes);
  const Value& size = Use(instruction.in[1], lanes);
  pass_.sweep.Pin(size.moving);
  if ((lanes & ~size.known) != 0) {
    doubts_.addresses |= size.cause;
    Count(kScatteredBytes, kUnlimited, lanes, false);
    Count(kRequestedBytes, kUnlimited, lanes, false);
  }
  std::array<Run, kWarpSize> runs;
  size_t count = 0;
  uint64_t moved = 0;
  uint64_t shared = 0;
  uint64_t scattered = 0;
  for (const size_t lane : Bits(lanes & size.known)) {
    const uint64_t bytes = size.lanes[lane] & UINT32_MAX;
    const uint64_t start = (address.lanes[lane] + instruction.number) & Box::kAddressMask;
    if (instruction.in[0] == kNoRegister) {
      moved += bytes;
    } else if ((address.known >> lane & 1) == 0) {
      scattered += bytes;
    } else if (const Space space = SpaceAt(start); space != Space::kGlobal || bytes == 0) {
      if (space == Space::kShared) shared += bytes;
    } else {
      moved += bytes;
      if (count > 0 && start >= runs[count - 1].start && start <= runs[count - 1].end) {
        runs[count - 1].end = std::max(runs[count - 1].end, start + bytes);
      } else {
        runs[count++] = {start, start + bytes};
      }
    }
  }
  if ((instruction.variant & kThroughRegisters) != 0) {
    Count(kMicroBytes, static_cast<double>(moved + shared + scattered), lanes, is_certain);
  }
  Count(kRequestedBytes, static_cast<double>(moved + scattered), lanes, is_certain);
  if (scattered > 0) {
    doubts_.addresses |= address.cause;
    Count(kScatteredBytes, static_cast<double>(scattered), lanes, false);
  }
  if (scattered > 0 || (lanes & ~size.known) != 0) {
    doubts_.unplaced.insert({instruction.origins, (instruction.variant & kWrites) != 0});
  }
  budget_.Spend(3 + count / 4);
  if (count == 0) return;

  count = JoinRuns(runs, count);
  const auto buffer_of = [&](size_t i) { return arguments_.BufferAt(runs[i].start); };
  for (size_t i = 0, copies = 1; i < count; i += copies) {
    const uint64_t length = runs[i].end - runs[i].start;
    const uint64_t stride = i + 1 < count ? runs[i + 1].start - runs[i].start : 0;
    copies = 1;
    while (i + copies < count && runs[i + copies].start == runs[i].start + copies * stride &&
           runs[i + copies].end == runs[i].end + copies * stride) {
      ++copies;
    }
    if ((copies == 2 && count > 2) || buffer_of(i) != buffer_of(i + copies - 1)) copies = 1;
    Touch touch{.box = {runs[i].start, length},
                .stream = 2 * buffer_of(i) + (instruction.variant & kWrites),
                .doubts = side_.depth + (is_certain ? 0 : 1)};
    if (!touch.box.Repeat(static_cast<int64_t>(stride), copies)) copies = 1;
    for (const size_t axis : Bits(address.moving & pass_.sweep.live())) {
      touch.drift[axis] = address.slopes[axis];
    }
    pass_.footprint.Add(std::move(touch));
    budget_.Spend(2);
  }
}

void Warp::Request(const Instruction& instruction, Mask lanes, bool is_certain) {
  const auto index = static_cast<uint32_t>(instruction.origins);
  const Value& address = Use(instruction.in[0], lanes);
  if (!is_certain || side_.depth > 0 || (lanes & ~address.known) != 0)
    return pass_.requests.AddUnknown(index);
  budget_.Spend(pass_.requests.Add(program_.requests[index], index, address, instruction.number,
                                   lanes, pass_.sweep.live()));
}

std::vector<Register> Warp::WithLocalMemory(std::vector<Register> registers) const {
  for (Register r = program_.registers; r < values_.size(); ++r) registers.push_back(r);
  return registers;
}

template <typename Visit>
void Warp::ForEachPrivateAddress(const Instruction& instruction, Mask lanes, Visit visit) {
  const Value& base = Use(instruction.in[0], lanes);
  for (lanes &= base.known; lanes != 0;) {
    const uint64_t first = base.lanes[*Bits(lanes)];
    const Space space = SpaceAt(first + instruction.number);
    if (space != Space::kLocal && space != Space::kParam) {
      lanes &= lanes - 1;
      continue;
    }
    pass_.sweep.Pin(base.moving);
    Mask alike = 0;
    for (const size_t lane : Bits(lanes))
      alike |= static_cast<Mask>(base.lanes[lane] == first) << lane;
    lanes &= ~alike;
    budget_.Spend(3 + slots_.size() / 16);
    visit(first + instruction.number, alike);
  }
}

Value Warp::LoadLocal(uint64_t address, Type type, Mask lanes) {
  Value loaded{.cause = kNotModeled};
  for (size_t i = 0; i < slots_.size(); ++i) {
    const uint64_t offset = address - slots_[i].address;
    if (offset >= slots_[i].size || offset + type.bytes() > slots_[i].size) continue;
    Value part = Use(program_.registers + static_cast<Register>(i), lanes);
    if (type.bytes() < slots_[i].size) pass_.sweep.Pin(part.moving);
    for (uint64_t& lane : part.lanes) lane = type.Extend(lane >> 8 * offset);
    part.astray = 0;
    if ((part.known & lanes) == 0) {
      loaded.cause |= part.cause;
    } else {
      pass_.sweep.Pin(loaded.known != 0 ? loaded.Disagreement(part, pass_.sweep.live()) : 0);
      loaded.Assign(part, part.known & lanes, pass_.sweep.live());
    }
  }
  return loaded;
}

void Warp::LoadPrivate(const Instruction& instruction, Mask lanes, Value& result) {
  const Type type = instruction.type;
  uint8_t cause = values_[instruction.in[0]].cause;
  Mask visited = 0;
  ForEachPrivateAddress(instruction, lanes, [&](uint64_t address, Mask which) {
    Value loaded{.cause = kNoArgument};
    if (SpaceAt(address) != Space::kLocal)
      arguments_.NoteUse(address - WindowOf(Space::kParam), type.bytes());
    if (SpaceAt(address) == Space::kLocal) {
      loaded = LoadLocal(address, type, which);
    } else if (const auto number =
                   arguments_.Read(address - WindowOf(Space::kParam), type.bytes())) {
      loaded = Value::Uniform(type.Extend(*number));
    }
    if ((which & ~loaded.known) != 0) cause |= loaded.cause;
    result.Assign(loaded, which, pass_.sweep.live());
    visited |= which;
  });
  if (result.astray != 0) pass_.sweep.Pin(result.astray_axes);
  result.cause = cause | (visited != lanes && instruction.variant == 1 ? kLoaded : 0);
}

void Warp::StorePrivate(const Instruction& instruction, Mask lanes, bool is_certain) {
  const uint32_t size = instruction.type.bytes();
  const auto forget = [&](size_t slot, Mask which, uint8_t cause) {
    values_[program_.registers + slot].Forget(which, cause);
  };
  // A generic pointer that came from memory is not to this thread's own.
  if (const Value& base = values_[instruction.in[0]];
      (lanes & ~base.known) != 0 && instruction.variant == 0) {
    budget_.Spend(slots_.size() / 8);
    for (size_t i = 0; i < slots_.size(); ++i) forget(i, lanes & ~base.known, base.cause);
  }
  ForEachPrivateAddress(instruction, lanes, [&](uint64_t address, Mask which) {
    Value stored = Use(instruction.in[1], which);
    stored.astray = 0;
    if (!is_certain) stored.Forget(which, values_[instruction.guard].cause);
    size_t exact = slots_.size();
    for (size_t i = 0; i < slots_.size(); ++i) {
      if (slots_[i].address == address && slots_[i].size == size) {
        exact = i;
      } else if (slots_[i].address < address + size &&
                 address < slots_[i].address + slots_[i].size) {
        forget(i, which, stored.cause);
      }
    }
    if (exact == kMaxSlots || size > 8) return;
    if (exact == slots_.size()) {
      slots_.push_back({address, size});
      values_.emplace_back();
    }
    values_[program_.registers + exact].Assign(stored, which, pass_.sweep.live());
  });
}

}  // namespace brick::ptx

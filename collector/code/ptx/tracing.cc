#include "collector/code/ptx/tracing.h"

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <utility>

#include "collector/code/ptx/execute/cover.h"
#include "collector/code/ptx/figures.h"
#include "collector/code/ptx/lower/origins.h"
#include "collector/code/ptx/lower/rows.h"

namespace brick::ptx {
namespace {

// Shares of what is left of the budget.
constexpr double kTracedBlocksShare = 0.3;
constexpr double kTracedRowsShare = 0.7;

// With more, all that lies between them is taken as doubtful.
constexpr size_t kMaxBoxes = 1024;

std::optional<Footprint> FootprintOf(Machine& machine, Budget& budget) {
  const bool is_flat = HasFlatIndex(machine, budget);
  absl::StatusOr<Coverage> blocks =
      CoverGrid(machine, budget.left(), budget, is_flat ? kTracedBlocksShare : 1);
  if (!blocks.ok()) return std::nullopt;
  std::optional<Coverage> whole;
  if (blocks->is_whole) {
    whole = *std::move(blocks);
  } else if (is_flat) {
    whole = CoverRows(machine, kTracedRowsShare * budget.left(), budget);
  }
  if (!whole || whole->touched.is_incomplete()) return std::nullopt;
  whole->touched.Coalesce(0, budget);
  return std::move(whole->touched);
}

Box HullOf(const std::vector<Box>& boxes) {
  const uint64_t start = std::ranges::min_element(boxes, {}, &Box::start)->start;
  return {start, std::ranges::max_element(boxes, {}, &Box::end)->end() - start};
}

// Returns the number of their bytes, if it is known.
std::optional<double> Simplify(std::vector<Box>& boxes, Budget& budget) {
  if (boxes.empty()) return 0;
  const std::optional<double> bytes = UnionBytes(boxes, budget);
  if (const Box hull = HullOf(boxes); bytes == static_cast<double>(hull.length)) boxes = {hull};
  return bytes;
}

class Gatherer {
 public:
  Gatherer(const Program& program, const BoundArguments& arguments)
      : program_(program), arguments_(arguments) {}

  void Add(const Touch& touch) {
    Box box = touch.box;
    box.start &= Box::kAddressMask;
    const std::vector<uint32_t>& offsets = arguments_.buffer_offsets;
    if (IsInAVariable(box.start)) {
      found_.uses_variables = true;
    } else if (offsets.empty() || !LooksLikePointer(box.start)) {
      found_.follows_loaded_pointers = true;
    } else {
      // A kernel may reach below the lowest of its pointers.
      const size_t buffer = std::clamp<size_t>(touch.stream / 2, 1, offsets.size()) - 1;
      Access& access = Of(offsets[buffer], (touch.stream & kWrites) != 0);
      (touch.doubts > 0 ? access.doubtful : access.certain).push_back(std::move(box));
    }
  }

  void AddUnplaced(uint64_t origins, bool writes) {
    bool has_pointer = false;
    const auto add = [&](uint32_t offset) {
      if (!LooksLikePointer(arguments_.Read(offset, 8).value_or(0))) return;
      has_pointer = Of(offset, writes).is_unplaced = true;
    };
    for (size_t i = 0; i < std::min(program_.pointer_offsets.size(), kMaxPointerFields); ++i) {
      if ((origins >> i & 1) != 0) add(program_.pointer_offsets[i]);
    }
    for (uint32_t at = 0; (origins & kFromAnyArgument) != 0 && at < arguments_.bytes.size();
         at += 8)
      add(at);
    found_.uses_variables |= (origins & kFromVariable) != 0;
    found_.follows_loaded_pointers |=
        !has_pointer && (origins & (kFromVariable | kFromWindow)) == 0;
  }

  void AddCode(const Flow& flow) {
    for (const BasicBlock& block : flow.blocks) {
      for (const Instruction& one : block.instructions) {
        // A pointer that is null cannot be used.
        if (one.op == Op::kAccess && !IsFromNull(one.origins))
          AddUnplaced(one.origins, (one.variant & kWrites) != 0);
        found_.is_opaque |= one.op == Op::kObstacle && (one.variant & kHidesFootprint) != 0;
      }
    }
  }

  Accesses Finish(Budget& budget) {
    for (auto& [key, access] : accesses_) {
      Tidy(access, budget);
      const uint64_t pointer = arguments_.Read(access.pointer, 8).value_or(0);
      for (std::vector<Box>* boxes : {&access.certain, &access.doubtful}) {
        for (Box& box : *boxes) box.start = (box.start - pointer) & Box::kAddressMask;
      }
      found_.list.push_back(std::move(access));
    }
    return std::move(found_);
  }

 private:
  Access& Of(uint32_t pointer, bool writes) {
    return accesses_.try_emplace({pointer, writes}, Access{pointer, writes}).first->second;
  }

  bool IsFromNull(uint64_t origins) const {
    const auto i = static_cast<size_t>(std::countr_zero(origins));
    return std::has_single_bit(origins) && i < kMaxPointerFields &&
           arguments_.Read(program_.pointer_offsets[i], 8) == 0;
  }

  void Tidy(Access& access, Budget& budget) {
    const std::optional<double> certain = Simplify(access.certain, budget);
    if (access.doubtful.empty() && access.certain.size() <= kMaxBoxes) return;
    access.doubtful.insert(access.doubtful.end(), access.certain.begin(), access.certain.end());
    const std::optional<double> all = Simplify(access.doubtful, budget);
    if (access.certain.size() > kMaxBoxes) {
      access.certain.clear();
    } else if (certain && all == certain) {
      access.doubtful.clear();
    }
    if (access.doubtful.size() <= kMaxBoxes) return;
    access.doubtful = {HullOf(access.doubtful)};
    found_.reason = "its addresses are too irregular to keep apart";
  }

  const Program& program_;
  const BoundArguments& arguments_;
  std::map<std::pair<uint32_t, bool>, Access> accesses_;
  Accesses found_;
};

}  // namespace

Accesses TraceGrid(Machine& machine, const BoundArguments& arguments, Budget& budget) {
  machine.Trace();
  const std::optional<Footprint> footprint = FootprintOf(machine, budget);
  const Doubts& doubts = machine.doubts();
  Gatherer gatherer(machine.program(), arguments);
  if (footprint) {
    for (const Touch& touch : footprint->touches()) gatherer.Add(touch);
    for (const auto& [origins, writes] : doubts.unplaced) gatherer.AddUnplaced(origins, writes);
  } else {
    gatherer.AddCode(machine.flow());
  }
  Accesses found = gatherer.Finish(budget);
  found.is_opaque |= (doubts.hidden & kHidesFootprint) != 0;
  const bool is_exact = !found.is_opaque && std::ranges::all_of(found.list, [](const Access& one) {
    return one.doubtful.empty() && !one.is_unplaced;
  });
  if (!footprint) {
    found.reason = "its addresses could not be worked out in the time allowed";
  } else if (!is_exact && found.reason.empty()) {
    found.reason = ReasonFor(doubts, machine.program());
  }
  found.steps = budget.spent();
  return found;
}

}  // namespace brick::ptx

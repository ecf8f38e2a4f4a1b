#include "collector/analysis/dataflow/uses.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "collector/code/ptx/lower/origins.h"
#include "dataflow.pb.h"

namespace brick::dataflow {
namespace {

// How far a tensor may reach, if nothing says where it ends.
constexpr uint64_t kLongestGuess = uint64_t{1} << 32;

// An allocation's number and an address in it.
using Place = std::pair<uint32_t, uint64_t>;

uint64_t WordAt(const std::string& arguments, size_t offset) {
  uint64_t word = 0;
  if (offset + sizeof(word) <= arguments.size())
    std::memcpy(&word, arguments.data() + offset, sizeof(word));
  return word;
}

void AddReason(absl::string_view reason, Uses& uses) {
  absl::StrAppend(&uses.reason, uses.reason.empty() ? "" : "; ", reason);
}

bool IsOnHost(v1::Shape::Memory memory) {
  return memory == v1::Shape::MEMORY_PAGEABLE || memory == v1::Shape::MEMORY_PINNED;
}

Uses TransferUses(const Operation& operation) {
  const v1::Invocation& invocation = operation.invocation;
  v1::Pitches pitches;
  if (!invocation.has_arguments() || !pitches.ParseFromString(invocation.arguments()))
    pitches.set_row_bytes(static_cast<uint64_t>(operation.work.bytes));
  Uses uses;
  bool is_whole = true;
  const auto add = [&](uint64_t pointer, bool writes, v1::Shape::Memory memory,
                       const v1::Pitches::Side& side) {
    Use use{.pointer = pointer, .writes = writes, .is_on_host = IsOnHost(memory)};
    ptx::Box box{pointer, std::min(pitches.row_bytes(), kLongestGuess << 16)};
    if (pointer != 0 && box.Repeat(static_cast<int64_t>(side.row()), pitches.rows()) &&
        box.Repeat(static_cast<int64_t>(side.slice()), pitches.slices()))
      use.bytes.Add(box);
    is_whole = is_whole && (!use.bytes.is_empty() || box.length == 0);
    if (!use.bytes.is_empty()) uses.list.push_back(std::move(use));
  };
  if (operation.shape.type() == v1::Shape::TYPE_COPY)
    add(invocation.source(), false, operation.shape.source(), pitches.source());
  add(invocation.destination(), true, operation.shape.destination(), pitches.destination());
  if (!is_whole) uses.reason = "its addresses are not on record";
  return uses;
}

// Those that lack an end for now have only the boxes that are known, if any.
Uses KernelUses(const Operation& operation, KernelCache& kernels) {
  if (!operation.invocation.has_arguments()) return {{}, "its arguments are not on record"};
  const std::string& arguments = operation.invocation.arguments();
  const ptx::Accesses& accesses = kernels.AccessesOf(operation);
  // By whether it writes, its pointer, and whether it is an exact write.
  std::map<std::tuple<bool, uint64_t, bool>, Use> merged;
  const auto add = [&](uint64_t pointer, bool writes, UseBasis basis,
                       const std::vector<ptx::Box>& boxes = {}) {
    if (boxes.empty() && basis < UseBasis::kPointer) return;
    Use& use = merged
                   .try_emplace({writes, pointer, writes && basis == UseBasis::kExact},
                                Use{pointer, writes})
                   .first->second;
    use.basis = std::max(use.basis, basis);
    for (ptx::Box box : boxes) {
      box.start = (box.start + pointer) & ptx::Box::kAddressMask;
      use.bytes.Add(std::move(box));
    }
  };
  for (const ptx::Access& access : accesses.list) {
    const uint64_t pointer = WordAt(arguments, access.pointer);
    add(pointer, access.writes, UseBasis::kExact, access.certain);
    access.is_unplaced ? add(pointer, access.writes, UseBasis::kPointer)
                       : add(pointer, access.writes, UseBasis::kConditional, access.doubtful);
  }
  for (uint32_t offset = 0; accesses.is_opaque && offset < arguments.size(); offset += 8) {
    const uint64_t word = WordAt(arguments, offset);
    if (!ptx::LooksLikePointer(word)) continue;
    add(word, false, UseBasis::kUncertain);
    if (!kernels.IsConst(operation, offset)) add(word, true, UseBasis::kUncertain);
  }
  Uses uses{{}, accesses.reason};
  for (auto& [key, use] : merged) uses.list.push_back(std::move(use));
  if (accesses.follows_loaded_pointers)
    AddReason("it uses pointers that are not among its arguments, which have no edges", uses);
  if (accesses.uses_variables) AddReason("it uses __device__ variables, which have no edges", uses);
  return uses;
}

// A pointer may lie just outside its buffer, and so may an access that a test of data guards.
Allocation AllocationOf(const Use& use, const Allocations& allocations) {
  const Allocation at_pointer = allocations.At(use.pointer);
  if (use.bytes.is_empty() || at_pointer.span.Meets(use.bytes.span())) return at_pointer;
  return allocations.At(use.bytes.span().start);
}

// Guesses where the tensor at a pointer ends. Other tensors may follow it in its allocation.
class Ends {
 public:
  Ends(const RecordedWork& recorded, const std::vector<Uses>& all) {
    for (const Uses& uses : all) {
      for (const Use& use : uses.list) Note(use, uses);
    }
    const auto add = [&](const std::vector<Tensor>& tensors) {
      for (const Tensor& tensor : tensors) {
        uint64_t& end = logged_[tensor.span.start];
        end = std::max(end, tensor.span.end);
      }
    };
    add(recorded.earlier_tensors);
    add(recorded.tensors);
    for (const auto& [call, tensors] : recorded.captured_tensors) add(tensors);
  }

  // A word among the arguments of a kernel without PTX may be two integers.
  bool IsPointer(const Use& use) const {
    return use.allocation.number != 0 || known_pointers_.contains(use.pointer);
  }

  uint64_t Of(const Use& use) const {
    const uint32_t number = use.allocation.number;
    uint64_t end = number != 0 ? use.allocation.span.end : use.pointer + kLongestGuess;
    const auto next = starts_.upper_bound({number, use.pointer});
    const uint64_t next_start = next != starts_.end() && next->first == number ? next->second : end;
    const auto logged = logged_.find(use.pointer);
    return std::min(end, logged != logged_.end() ? logged->second : next_start);
  }

 private:
  // A pointer that is only written through, or updated in place, may be to a row of a larger
  // tensor, as when a cache grows.
  void Note(const Use& use, const Uses& uses) {
    if (use.basis != UseBasis::kUncertain) known_pointers_.insert(use.pointer);
    const bool is_written = std::ranges::any_of(uses.list, [&](const Use& other) {
      return other.writes && other.pointer == use.pointer && other.basis != UseBasis::kUncertain;
    });
    if (!is_written) starts_.insert({use.allocation.number, use.pointer});
  }

  std::set<Place> starts_;
  std::set<uint64_t> known_pointers_;
  std::map<uint64_t, uint64_t> logged_;
};

}  // namespace

std::vector<Uses> FindUses(const RecordedWork& recorded, KernelCache& kernels) {
  Allocations allocations = recorded.allocations;
  std::vector<Uses> all;
  all.reserve(recorded.operations.size());
  for (const Operation& operation : recorded.operations) {
    allocations.AdvanceTo(operation.launch_ns);
    all.push_back(operation.kernel ? KernelUses(operation, kernels) : TransferUses(operation));
    for (Use& use : all.back().list) use.allocation = AllocationOf(use, allocations);
  }
  const Ends ends(recorded, all);
  for (Uses& uses : all) {
    for (Use& use : uses.list) {
      if (use.basis >= UseBasis::kPointer && ends.IsPointer(use))
        use.bytes.Add(Span{use.pointer, ends.Of(use)});
    }
    std::erase_if(uses.list, [](const Use& use) { return use.bytes.is_empty(); });
    // Unlike addresses, these are the same in every run.
    std::ranges::stable_sort(uses.list, {}, [](const Use& use) { return use.allocation.number; });
  }
  return all;
}

}  // namespace brick::dataflow

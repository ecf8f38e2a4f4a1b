#include "collector/code/stack_copy.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <array>
#include <cstdlib>

#include "collector/code/bytes.h"
#include "collector/code/elf_file.h"
#include "collector/code/mapped_file.h"

namespace brick::code {
namespace {

constexpr size_t kMaxFrames = 128;
// Arm's pointer authentication signs a saved return address in the bits above these.
constexpr uint64_t kAddressBits = (uint64_t{1} << 48) - 1;
// As DWARF numbers them.
#ifdef __aarch64__
constexpr int kStackPointer = 31;
constexpr int kFramePointer = 29;
#else
constexpr int kStackPointer = 7;
constexpr int kFramePointer = 6;
#endif

// Where a register is saved, from the frame's end.
std::optional<int64_t> SavedAt(Dwarf_Frame* frame, int number) {
  std::array<Dwarf_Op, 3> room{};
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (dwarf_frame_register(frame, number, room.data(), &ops, &count) != 0 || count != 2 ||
      ops[0].atom != DW_OP_call_frame_cfa || ops[1].atom != DW_OP_plus_uconst)
    return std::nullopt;
  return static_cast<int64_t>(ops[1].number);
}

}  // namespace

class StackCopyUnwinder::File {
 public:
  explicit File(const LoadedObject& object) : mapping_(MappedFile::Open(object.path)) {
    if (mapping_ == nullptr || !ElfFile(mapping_->bytes()).HasBuildId(object.build_id)) return;
    elf_version(EV_CURRENT);
    elf_.reset(elf_memory(const_cast<char*>(mapping_->bytes().data()), mapping_->bytes().size()));
    if (elf_ != nullptr) frames_.reset(dwarf_getcfi_elf(elf_.get()));
  }

  std::optional<Rule> RuleAt(uint64_t offset) const {
    Dwarf_Frame* found = nullptr;
    if (frames_ == nullptr || dwarf_cfi_addrframe(frames_.get(), offset, &found) != 0)
      return std::nullopt;
    const std::unique_ptr<Dwarf_Frame, void (*)(void*)> frame(found, std::free);
    Dwarf_Op* end = nullptr;
    size_t count = 0;
    const std::optional<int64_t> return_address =
        SavedAt(found, dwarf_frame_info(found, nullptr, nullptr, nullptr));
    if (!return_address || dwarf_frame_cfa(found, &end, &count) != 0 || count != 1 ||
        end->atom != DW_OP_bregx || (end->number != kStackPointer && end->number != kFramePointer))
      return std::nullopt;
    return Rule{end->number == kFramePointer, static_cast<int64_t>(end->number2), *return_address,
                SavedAt(found, kFramePointer)};
  }

 private:
  std::shared_ptr<const MappedFile> mapping_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_{nullptr, elf_end};
  std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)> frames_{nullptr, dwarf_cfi_end};
};

StackCopyUnwinder::StackCopyUnwinder(const LoadedObjects& objects) : objects_(objects) {}
StackCopyUnwinder::~StackCopyUnwinder() = default;

const std::optional<StackCopyUnwinder::Rule>& StackCopyUnwinder::RuleAt(const LoadedObject& object,
                                                                        uint64_t address) {
  const auto [rule, added] = rules_.try_emplace({&object, address});
  if (added) {
    std::unique_ptr<File>& file = files_[&object];
    if (file == nullptr) file = std::make_unique<File>(object);
    rule->second = file->RuleAt(address - object.bias);
  }
  return rule->second;
}

std::vector<uint64_t> StackCopyUnwinder::Unwind(const StackCopy& copy, uint64_t loads) {
  // 0 outside the copy.
  const auto word_at = [&](uint64_t end, int64_t offset) {
    return ReadAt<uint64_t>(copy.bytes, end + static_cast<uint64_t>(offset) - copy.stack_pointer);
  };
  std::vector<uint64_t> addresses;
  uint64_t stack_pointer = copy.stack_pointer;
  uint64_t frame_pointer = 0;
  for (uint64_t address = copy.program_counter; addresses.size() < kMaxFrames;) {
    const LoadedObject* object = objects_.At(address, loads);
    if (object == nullptr) break;
    addresses.push_back(address);
    // The first is no return address, but the next instruction to run.
    const std::optional<Rule>& rule = RuleAt(*object, address - (addresses.size() > 1 ? 1 : 0));
    if (!rule) break;
    const uint64_t end = (rule->is_from_frame_pointer ? frame_pointer : stack_pointer) +
                         static_cast<uint64_t>(rule->end_offset);
    if (end <= stack_pointer) break;
    if (rule->frame_pointer_offset) frame_pointer = word_at(end, *rule->frame_pointer_offset);
    address = word_at(end, rule->return_address_offset) & kAddressBits;
    stack_pointer = end;
  }
  return addresses;
}

}  // namespace brick::code

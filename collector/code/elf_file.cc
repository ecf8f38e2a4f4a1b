#include "collector/code/elf_file.h"

#include <absl/strings/match.h>
#include <elfutils/libdwelf.h>

#include <algorithm>
#include <string>

#include "collector/code/bytes.h"

namespace brick::code {
namespace {

Elf* Open(absl::string_view bytes) {
  elf_version(EV_CURRENT);
  // libelf writes to the image only to change its byte order.
  if (!IsElf(bytes) || ReadAt<char>(bytes, EI_DATA) != ELFDATA2LSB) return nullptr;
  return elf_memory(const_cast<char*>(bytes.data()), bytes.size());
}

}  // namespace

bool IsElf(absl::string_view bytes) { return absl::StartsWith(bytes, ELFMAG); }

ElfFile::ElfFile(absl::string_view bytes) : elf_(Open(bytes), elf_end) {
  size_t count = 0;
  size_t names_index = 0;
  GElf_Shdr header{};
  if (elf_getshdrnum(elf(), &count) != 0 || elf_getshdrstrndx(elf(), &names_index) != 0 ||
      gelf_getshdr(elf_getscn(elf(), names_index), &header) == nullptr) {
    return;
  }
  const absl::string_view names = Slice(bytes, header.sh_offset, header.sh_size);
  for (size_t i = 0; i < count && gelf_getshdr(elf_getscn(elf(), i), &header) != nullptr; ++i) {
    const absl::string_view name = Slice(names, header.sh_name);
    const uint64_t size = header.sh_type == SHT_NOBITS ? 0 : header.sh_size;
    sections_.push_back(
        {name.substr(0, name.find('\0')), Slice(bytes, header.sh_offset, size), header});
  }
}

const ElfFile::Section* ElfFile::Find(absl::string_view name) const {
  const auto section = std::ranges::find(sections_, name, &Section::name);
  return section == sections_.end() ? nullptr : &*section;
}

bool ElfFile::HasBuildId(absl::string_view id) const {
  const void* bits = nullptr;
  const ssize_t size = elf() != nullptr ? dwelf_elf_gnu_build_id(elf(), &bits) : 0;
  std::string own;
  if (size > 0) own.assign(static_cast<const char*>(bits), static_cast<size_t>(size));
  own.resize(id.size());
  return own == id;
}

}  // namespace brick::code

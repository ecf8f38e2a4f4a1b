// The sections of an ELF file in memory: a program, a library or a cubin.
#pragma once

#include <absl/strings/string_view.h>
#include <gelf.h>

#include <memory>
#include <vector>

namespace brick::code {

bool IsElf(absl::string_view bytes);

class ElfFile {
 public:
  struct Section {
    absl::string_view name;
    absl::string_view bytes;
    GElf_Shdr header;
  };

  // The bytes must outlive it. Anything but an ELF file has no sections.
  explicit ElfFile(absl::string_view bytes);

  // In the file's order, so a section's number is its position.
  const std::vector<Section>& sections() const { return sections_; }
  const Section* Find(absl::string_view name) const;
  Elf* elf() const { return elf_.get(); }

  // Whether it is the file that had this id in memory, cut or padded with zeros.
  bool HasBuildId(absl::string_view id) const;

 private:
  std::unique_ptr<Elf, decltype(&elf_end)> elf_;
  std::vector<Section> sections_;
};

}  // namespace brick::code

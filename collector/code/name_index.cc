#include "collector/code/name_index.h"

#include <absl/hash/hash.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>

#include "collector/code/elf_file.h"

namespace brick::code {
namespace {

// Binary data is full of shorter runs that look like names. Such a name is never ruled out.
constexpr size_t kShortestIndexedName = 8;
constexpr size_t kBytesBetweenDrops = 8 << 20;

bool IsInAName(char c) {
  return absl::ascii_isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '$';
}

}  // namespace

NameIndex::NameIndex(const MappedFile& file) {
  const ElfFile elf(file.bytes());
  for (const ElfFile::Section& section : elf.sections()) {
    if (absl::StartsWith(section.name, ".rodata") || absl::StartsWith(section.name, ".lrodata"))
      AddNamesIn(section.bytes, file);
  }
  std::ranges::sort(hashes_);
  file.DropPages();
}

void NameIndex::AddNamesIn(absl::string_view strings, const MappedFile& file) {
  size_t dropped_at = 0;
  for (size_t end = 0; (end = strings.find('\0', end)) != absl::string_view::npos; ++end) {
    size_t start = end;
    while (start > 0 && IsInAName(strings[start - 1])) --start;
    if (end - start >= kShortestIndexedName)
      hashes_.push_back(absl::Hash<absl::string_view>()(strings.substr(start, end - start)));
    if (end - dropped_at < kBytesBetweenDrops) continue;
    file.DropPages();
    dropped_at = end;
  }
}

bool NameIndex::Has(absl::string_view name) const {
  return name.size() < kShortestIndexedName || !std::ranges::all_of(name, IsInAName) ||
         std::ranges::binary_search(hashes_, absl::Hash<absl::string_view>()(name));
}

}  // namespace brick::code

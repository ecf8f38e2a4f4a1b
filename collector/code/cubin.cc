#include "collector/code/cubin.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <map>

#include "collector/code/bytes.h"

namespace brick::code {
namespace {

// Separate compilation adds a suffix for each of its parts.
constexpr absl::string_view kPtxSection = ".nv_debug_ptx_txt";
constexpr absl::string_view kSourceTable = ".debug_line";
constexpr absl::string_view kPtxTable = ".nv_debug_line_sass";

struct Row {
  std::string file;
  int line = 0;
};
using LineTable = std::map<uint64_t, Row>;  // By address.

template <typename Value>
void Overwrite(std::string& bytes, uint64_t offset, const Value& value) {
  if (Slice(bytes, offset, sizeof(value)).size() == sizeof(value)) {
    std::memcpy(&bytes[offset], &value, sizeof(value));
  }
}

// Every function starts at address 0 of a section of its own. This makes its number the address's
// upper half.
void Relocate(const ElfFile& cubin, const ElfFile::Section& table, std::string& copy) {
  const std::vector<ElfFile::Section>& sections = cubin.sections();
  for (const auto& [name, bytes, header] : sections) {
    if ((header.sh_type != SHT_REL && header.sh_type != SHT_RELA) ||
        header.sh_info != &table - sections.data() || header.sh_link >= sections.size()) {
      continue;
    }
    const size_t step = header.sh_type == SHT_REL ? sizeof(Elf64_Rel) : sizeof(Elf64_Rela);
    for (size_t at = 0; at < bytes.size(); at += step) {
      const auto entry = ReadAt<Elf64_Rela>(Slice(bytes, at, step), 0);
      const auto symbol = ReadAt<Elf64_Sym>(sections[header.sh_link].bytes,
                                            ELF64_R_SYM(entry.r_info) * sizeof(Elf64_Sym));
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || entry.r_offset >= table.bytes.size())
        continue;
      Overwrite(copy, table.header.sh_offset + entry.r_offset,
                (uint64_t{symbol.st_shndx} << 32) + symbol.st_value +
                    static_cast<uint64_t>(entry.r_addend));
    }
  }
}

// libdw reads only the section named .debug_line, so that header is pointed at the wanted table.
LineTable ReadLineTable(absl::string_view bytes, const ElfFile& cubin, absl::string_view name) {
  const ElfFile::Section* table = cubin.Find(name);
  const ElfFile::Section* known_to_libdw = cubin.Find(kSourceTable);
  if (table == nullptr || known_to_libdw == nullptr) return {};
  std::string copy(bytes);
  Relocate(cubin, *table, copy);
  Elf64_Shdr header = table->header;
  header.sh_name = known_to_libdw->header.sh_name;
  const auto number = static_cast<size_t>(known_to_libdw - cubin.sections().data());
  Overwrite(copy, ReadAt<Elf64_Ehdr>(bytes, 0).e_shoff + number * sizeof(header), header);

  const ElfFile patched(copy);
  if (patched.elf() == nullptr) return {};
  const std::unique_ptr<Dwarf, decltype(&dwarf_end)> dwarf(
      dwarf_begin_elf(patched.elf(), DWARF_C_READ, nullptr), dwarf_end);
  LineTable rows;
  Dwarf_CU* unit = nullptr;
  Dwarf_Lines* lines = nullptr;
  size_t count = 0;
  for (Dwarf_Off at = 0;
       dwarf_next_lines(dwarf.get(), at, &at, &unit, nullptr, nullptr, &lines, &count) == 0;) {
    for (size_t i = 0; i < count; ++i) {
      Dwarf_Line* line = dwarf_onesrcline(lines, i);
      Dwarf_Addr address = 0;
      bool is_end = false;
      int line_number = 0;
      if (dwarf_lineaddr(line, &address) != 0 || dwarf_lineno(line, &line_number) != 0 ||
          dwarf_lineendsequence(line, &is_end) != 0 || is_end) {
        continue;
      }
      const char* file = dwarf_linesrc(line, nullptr, nullptr);
      rows.try_emplace(address, Row{file != nullptr ? file : "", line_number});
    }
  }
  return rows;
}

// The text keeps an empty line wherever it had a `.loc` or a comment. This is the one that goes
// before a statement, or that comes first in a function's body. Past the end if there is none.
size_t PlaceOfLoc(const std::vector<absl::string_view>& lines, size_t line) {
  if (line >= lines.size()) return lines.size();
  const auto opens_body = [&](size_t at) { return lines[at] == "{"; };
  const int direction = opens_body(line) ? +1 : -1;
  do {
    line += static_cast<size_t>(direction);
  } while (line < lines.size() && !lines[line].empty() && lines[line] != "}" && !opens_body(line));
  return line < lines.size() && lines[line].empty() ? line : lines.size();
}

std::string WithLocations(absl::string_view bytes, const ElfFile& cubin, absl::string_view text) {
  std::vector<absl::string_view> lines = absl::StrSplit(text, '\0');
  const LineTable source_rows = ReadLineTable(bytes, cubin, kSourceTable);
  std::map<size_t, std::string> locs;
  std::map<std::string, size_t> file_numbers;
  std::string files;
  for (const auto& [address, ptx_row] : ReadLineTable(bytes, cubin, kPtxTable)) {
    auto source = source_rows.upper_bound(address);
    const size_t place = PlaceOfLoc(lines, static_cast<size_t>(ptx_row.line) - 1);
    if (source == source_rows.begin() || place == lines.size()) continue;
    const auto& [source_address, row] = *--source;
    if (source_address >> 32 != address >> 32 || row.file.empty()) continue;
    const auto [file, added] = file_numbers.try_emplace(row.file, file_numbers.size() + 1);
    if (added) absl::StrAppend(&files, ".file ", file->second, " \"", row.file, "\"\n");
    locs.try_emplace(place, absl::StrCat(".loc ", file->second, " ", row.line, " 0"));
  }
  for (const auto& [place, loc] : locs) lines[place] = loc;
  return absl::StrCat(absl::StrJoin(lines, "\n"), "\n", files);
}

}  // namespace

std::vector<absl::string_view> FunctionNames(const ElfFile& cubin) {
  std::vector<absl::string_view> names;
  for (const ElfFile::Section& section : cubin.sections()) {
    if (absl::string_view name = section.name; absl::ConsumePrefix(&name, ".text."))
      names.push_back(name);
  }
  return names;
}

bool HasEmbeddedPtx(const ElfFile& cubin) {
  return std::ranges::any_of(cubin.sections(), [](const ElfFile::Section& section) {
    return absl::StartsWith(section.name, kPtxSection);
  });
}

std::string EmbeddedPtx(absl::string_view cubin) {
  const ElfFile elf(cubin);
  std::string ptx;
  for (const ElfFile::Section& section : elf.sections()) {
    if (section.name == kPtxSection) return WithLocations(cubin, elf, section.bytes);
    if (absl::StartsWith(section.name, kPtxSection)) absl::StrAppend(&ptx, section.bytes);
  }
  std::ranges::replace(ptx, '\0', '\n');
  return ptx;
}

}  // namespace brick::code

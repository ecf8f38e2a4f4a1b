// Finds the file, the line and the inlined calls at an address, from DWARF.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <elfutils/libdw.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace brick::code {

// libdw's own searches need .debug_aranges, which clang leaves out, and miss lambdas, which GCC
// describes inside a function that does not hold their code.
class DebugInfo {
 public:
  struct Place {
    std::string function;  // Mangled if it can be.
    std::string file;
    uint32_t line = 0;
  };

  explicit DebugInfo(Dwarf* dwarf);

  // Innermost first. All but the last were inlined. Empty if the address is not described.
  std::vector<Place> At(Dwarf_Addr address);

 private:
  struct Range {
    Dwarf_Addr start;
    Dwarf_Addr end;
    Dwarf_Die die;
  };

  static void AddRanges(Dwarf_Die die, std::vector<Range>& ranges);
  static void AddFunctions(Dwarf_Die parent, int depth, std::vector<Range>& ranges);
  static std::optional<Dwarf_Die> Find(const std::vector<Range>& ranges, Dwarf_Addr address);

  // Each is sorted by start.
  std::vector<Range> units_;
  absl::flat_hash_map<Dwarf_Off, std::vector<Range>> functions_by_unit_;
};

}  // namespace brick::code

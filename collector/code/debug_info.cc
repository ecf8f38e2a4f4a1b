#include "collector/code/debug_info.h"

#include <dwarf.h>

#include <algorithm>
#include <filesystem>

namespace brick::code {
namespace {

constexpr int kMaxDepth = 256;

std::string Text(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  const char* text = dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
  return text != nullptr ? text : "";
}

Dwarf_Word Number(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  return dwarf_formudata(dwarf_attr(&die, name, &attribute), &number) == 0 ? number : 0;
}

std::string FunctionName(Dwarf_Die& die) {
  const std::string mangled = Text(die, DW_AT_linkage_name);
  return mangled.empty() ? Text(die, DW_AT_name) : mangled;
}

std::string WholePath(Dwarf_Die& unit, const char* file) {
  if (file == nullptr) return "";
  return (std::filesystem::path(Text(unit, DW_AT_comp_dir)) / file).lexically_normal();
}

// The function, and the calls inlined into it that hold the address, outermost first.
std::vector<Dwarf_Die> CallsAt(Dwarf_Die scope, Dwarf_Addr address) {
  std::vector<Dwarf_Die> calls = {scope};
  for (int depth = 0; depth < kMaxDepth && dwarf_child(&scope, &scope) == 0; ++depth) {
    while (dwarf_haspc(&scope, address) != 1) {
      if (dwarf_siblingof(&scope, &scope) != 0) return calls;
    }
    if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine) calls.push_back(scope);
  }
  return calls;
}

}  // namespace

DebugInfo::DebugInfo(Dwarf* dwarf) {
  Dwarf_CU* unit = nullptr;
  Dwarf_Die die;
  while (dwarf_get_units(dwarf, unit, &unit, nullptr, nullptr, &die, nullptr) == 0)
    AddRanges(die, units_);
  std::ranges::sort(units_, {}, &Range::start);
}

void DebugInfo::AddRanges(Dwarf_Die die, std::vector<Range>& ranges) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t at = 0; (at = dwarf_ranges(&die, at, &base, &start, &end)) > 0;) {
    // The linker leaves code that it has discarded at address 0.
    if (start != 0 && start < end) ranges.push_back({start, end, die});
  }
}

void DebugInfo::AddFunctions(Dwarf_Die parent, int depth, std::vector<Range>& ranges) {
  Dwarf_Die die;
  if (depth > kMaxDepth || dwarf_child(&parent, &die) != 0) return;
  do {
    if (dwarf_tag(&die) == DW_TAG_subprogram) AddRanges(die, ranges);
    AddFunctions(die, depth + 1, ranges);
  } while (dwarf_siblingof(&die, &die) == 0);
}

std::optional<Dwarf_Die> DebugInfo::Find(const std::vector<Range>& ranges, Dwarf_Addr address) {
  const auto after = std::ranges::upper_bound(ranges, address, {}, &Range::start);
  if (after == ranges.begin() || address >= std::prev(after)->end) return std::nullopt;
  return std::prev(after)->die;
}

std::vector<DebugInfo::Place> DebugInfo::At(Dwarf_Addr address) {
  std::optional<Dwarf_Die> unit = Find(units_, address);
  if (!unit) return {};
  const auto [functions, added] = functions_by_unit_.try_emplace(dwarf_dieoffset(&*unit));
  if (added) {
    AddFunctions(*unit, 0, functions->second);
    std::ranges::sort(functions->second, {}, &Range::start);
  }

  Place place;
  if (Dwarf_Line* line = dwarf_getsrc_die(&*unit, address)) {
    int number = 0;
    dwarf_lineno(line, &number);
    place = {"", WholePath(*unit, dwarf_linesrc(line, nullptr, nullptr)),
             static_cast<uint32_t>(number)};
  }
  const std::optional<Dwarf_Die> function = Find(functions->second, address);
  if (!function) return {place};

  Dwarf_Files* files = nullptr;
  dwarf_getsrcfiles(&*unit, &files, nullptr);
  std::vector<Place> places;
  for (std::vector<Dwarf_Die> calls = CallsAt(*function, address); !calls.empty();
       calls.pop_back()) {
    Dwarf_Die& call = calls.back();
    place.function = FunctionName(call);
    places.push_back(place);
    place.file =
        WholePath(*unit, dwarf_filesrc(files, Number(call, DW_AT_call_file), nullptr, nullptr));
    place.line = static_cast<uint32_t>(Number(call, DW_AT_call_line));
  }
  return places;
}

}  // namespace brick::code

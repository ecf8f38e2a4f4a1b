#include "collector/code/symbol_file.h"

#include <absl/strings/match.h>
#include <elfutils/libdwfl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "collector/code/debug_info.h"
#include "collector/code/elf_file.h"
#include "collector/code/mapped_file.h"

namespace brick::code {
namespace {

// Separate debug files are found by build id or debug link, as gdb finds them.
constexpr Dwfl_Callbacks kCallbacks = {.find_elf = dwfl_build_id_find_elf,
                                       .find_debuginfo = dwfl_standard_find_debuginfo,
                                       .section_address = dwfl_offline_section_address,
                                       .debuginfo_path = nullptr};

// libtorch's symbols and their names are 25 MB of libdw's mapping, and few are looked at again.
void DropSymbolPages(Dwfl_Module* module) {
  GElf_Addr bias = 0;
  size_t size = 0;
  char* start = elf_rawfile(dwfl_module_getelf(module, &bias), &size);
  if (start == nullptr) return;
  const auto page_bytes = static_cast<size_t>(getpagesize());
  const ElfFile elf({start, size});
  for (const char* name : {".symtab", ".strtab", ".dynsym", ".dynstr"}) {
    const ElfFile::Section* section = elf.Find(name);
    if (section == nullptr || section->bytes.size() < 2 * page_bytes) continue;
    // Only whole pages: libdw may have changed its copy of a neighbouring section.
    const size_t first = (section->header.sh_offset / page_bytes + 1) * page_bytes;
    const size_t end =
        (section->header.sh_offset + section->bytes.size()) / page_bytes * page_bytes;
    madvise(start + first, end - first, MADV_DONTNEED);
  }
}

}  // namespace

SymbolFile::SymbolFile(std::string path, const std::string& build_id)
    : path_(std::move(path)), session_(dwfl_begin(&kCallbacks), dwfl_end) {
  const std::shared_ptr<const MappedFile> file = MappedFile::Open(path_);
  if (file == nullptr || session_ == nullptr || !ElfFile(file->bytes()).HasBuildId(build_id))
    return;
  modified_s_ = file->modified_s();
  module_ = dwfl_report_elf(session_.get(), path_.c_str(), path_.c_str(), -1, 0, true);
  dwfl_report_end(session_.get(), nullptr, nullptr);
  if (module_ == nullptr) return;
  ReadSymbols();
  DropSymbolPages(module_);
  if (Dwarf* dwarf = dwfl_module_getdwarf(module_, &debug_bias_)) {
    debug_info_ = std::make_unique<DebugInfo>(dwarf);
  }
}

SymbolFile::~SymbolFile() = default;

void SymbolFile::ReadSymbols() {
  const int count = dwfl_module_getsymtab(module_);
  for (int i = 0; i < count; ++i) {
    GElf_Sym symbol;
    GElf_Addr address = 0;
    const char* name =
        dwfl_module_getsym_info(module_, i, &symbol, &address, nullptr, nullptr, nullptr);
    if (name != nullptr && GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size > 0) {
      symbols_.push_back({address, symbol.st_size, name});
    }
  }
  std::ranges::sort(symbols_, {}, &Symbol::start);
}

// The nearest symbol before an address in stripped code is usually another function's.
std::string SymbolFile::SymbolAt(uint64_t offset) const {
  const auto after = std::ranges::upper_bound(symbols_, offset, {}, &Symbol::start);
  if (after == symbols_.begin()) return "";
  const Symbol& symbol = *std::prev(after);
  if (offset - symbol.start >= symbol.size) return "";
  // Without a version, or a suffix such as .isra.0.
  const absl::string_view name = symbol.name;
  return std::string(name.substr(0, name.find_first_of("@.", 1)));
}

const std::vector<v1::Frame>& SymbolFile::FramesAt(uint64_t offset) {
  std::vector<v1::Frame>& frames = frames_[offset];
  if (!frames.empty()) return frames;
  const uint64_t call = offset - 1;
  std::vector<DebugInfo::Place> places;
  if (debug_info_ != nullptr) places = debug_info_->At(call - debug_bias_);
  if (places.empty()) places.emplace_back();
  // DWARF has only the bare name of a function that is local to its file.
  if (const std::string symbol = SymbolAt(call);
      !symbol.empty() && !absl::StartsWith(places.back().function, "_Z")) {
    places.back().function = symbol;
  }
  // GCC describes a function that it has split as inlined into itself.
  for (size_t i = places.size() - 1; i > 0; --i) {
    if (places[i].function == places[i - 1].function)
      places.erase(places.begin() + static_cast<ptrdiff_t>(i));
  }
  for (const DebugInfo::Place& place : places) {
    v1::Frame& frame = frames.emplace_back();
    frame.set_function(place.function);
    frame.set_file(place.file);
    frame.set_line(place.line);
    frame.set_object(path_);
    frame.set_offset(offset);
    frame.set_inlined(&place != &places.back());
  }
  return frames;
}

}  // namespace brick::code

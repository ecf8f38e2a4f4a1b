#include "inject/capture/cupti/symbol_redirect.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "inject/capture/stacks/objects.h"

namespace brick::capture {
namespace {

constexpr int kMostAliases = 4;

// Writing through this file changes no page's protection. mprotect could instead fault a thread
// that is relocating the same library.
class OwnMemory {
 public:
  OwnMemory() = default;
  ~OwnMemory() {
    if (fd_ >= 0) close(fd_);
  }
  OwnMemory(const OwnMemory&) = delete;
  OwnMemory& operator=(const OwnMemory&) = delete;

  void Write(const void* place, uintptr_t value) {
    const auto offset = static_cast<off_t>(reinterpret_cast<uintptr_t>(place));
    if (pwrite(fd_, &value, sizeof(value), offset) != sizeof(value)) has_failed_ = true;
  }
  bool has_failed() const { return has_failed_; }

 private:
  int fd_ = open("/proc/self/mem", O_WRONLY | O_CLOEXEC);
  bool has_failed_ = false;
};

template <typename Value>
const Value* ValueAt(uintptr_t address) {
  return reinterpret_cast<const Value*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// 0 if the object has no such entry.
uintptr_t DynamicEntry(const dl_phdr_info& object, ElfW(Sxword) tag) {
  for (const ElfW(Phdr) & segment : Segments(object)) {
    if (segment.p_type != PT_DYNAMIC) continue;
    for (const auto* entry = ValueAt<ElfW(Dyn)>(object.dlpi_addr + segment.p_vaddr);
         entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
  }
  return 0;
}

std::span<const ElfW(Rela)> Relocations(const dl_phdr_info& object, ElfW(Sxword) table_tag,
                                        ElfW(Sxword) size_tag) {
  const uintptr_t table = DynamicEntry(object, table_tag);
  if (table == 0) return {};
  // The loader makes the entry an address, unless the dynamic section is read-only.
  return {ValueAt<ElfW(Rela)>(table < object.dlpi_addr ? table + object.dlpi_addr : table),
          DynamicEntry(object, size_tag) / sizeof(ElfW(Rela))};
}

void Rebind(const dl_phdr_info& object, std::span<const Redirect> redirects, OwnMemory& memory) {
  const auto eager = Relocations(object, DT_RELA, DT_RELASZ);
  // These come first and name no symbol. A large library has a million.
  const size_t relative = std::min(DynamicEntry(object, DT_RELACOUNT), eager.size());
  for (const auto table : {eager.subspan(relative), Relocations(object, DT_JMPREL, DT_PLTRELSZ)}) {
    for (const ElfW(Rela) & relocation : table) {
      if (ELF64_R_SYM(relocation.r_info) == 0 || relocation.r_offset % sizeof(void*) != 0) continue;
      void* const* slot = ValueAt<void*>(object.dlpi_addr + relocation.r_offset);
      const auto redirect = std::ranges::find(redirects, *slot, &Redirect::original);
      if (redirect != redirects.end() && redirect->original != nullptr)
        memory.Write(static_cast<const void*>(slot),
                     reinterpret_cast<uintptr_t>(redirect->replacement));
    }
  }
}

}  // namespace

bool RedirectSymbols(std::span<const Redirect> redirects) {
  OwnMemory memory;
  const void* inside_library = nullptr;
  for (const auto& [original, replacement] : redirects) {
    // Each round finds another of the function's names.
    for (int i = 0; original != nullptr && i < kMostAliases; ++i) {
      Dl_info library{};
      const ElfW(Sym)* symbol = nullptr;
      if (dladdr1(original, &library, const_cast<void**>(reinterpret_cast<const void**>(&symbol)),
                  RTLD_DL_SYMENT) == 0 ||
          symbol == nullptr || library.dli_saddr != original) {
        break;
      }
      inside_library = original;
      // The loader adds the library's base, and the sum may wrap.
      memory.Write(&symbol->st_value, symbol->st_value + reinterpret_cast<uintptr_t>(replacement) -
                                          reinterpret_cast<uintptr_t>(original));
    }
  }
  ForEachObject([&](const dl_phdr_info& object) {
    if (!Holds(object, inside_library)) Rebind(object, redirects, memory);
    return false;
  });
  return !memory.has_failed();
}

}  // namespace brick::capture

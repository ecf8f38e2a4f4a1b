// A cubin is an ELF file of machine code for one GPU.
#pragma once

#include <absl/strings/string_view.h>

#include <string>
#include <vector>

#include "collector/code/elf_file.h"

namespace brick::code {

// Those of its kernels and device functions.
std::vector<absl::string_view> FunctionNames(const ElfFile& cubin);

// ptxas keeps the PTX in a cubin that is built with line information, as Triton's are.
bool HasEmbeddedPtx(const ElfFile& cubin);
// That copy lacks its `.loc` and `.file` lines. They are put back from the cubin's line tables, as
// far as the machine code shows them.
std::string EmbeddedPtx(absl::string_view cubin);

}  // namespace brick::code

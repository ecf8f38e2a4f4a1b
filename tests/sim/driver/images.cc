#include "tests/sim/driver/images.h"

#include <elf.h>
#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <sstream>
#include <string_view>

namespace sim {
namespace {

constexpr uint32_t kArch = 90;

template <typename Value>
Value At(const char* bytes, size_t offset) {
  Value value{};
  std::memcpy(static_cast<void*>(&value), bytes + offset, sizeof(value));
  return value;
}

// An entry has a format, an attribute and two bytes, which in format 4 are the length of the rest.
std::vector<Parameter> ReadInfo(std::string_view info) {
  std::vector<Parameter> parameters;
  for (size_t at = 0; at < info.size();
       at += 4 + (info[at] == 4 ? At<uint16_t>(info.data(), at + 2) : 0)) {
    const bool is_large = info[at + 1] == 0x45;
    if (info[at] != 4 || (info[at + 1] != 0x17 && !is_large)) continue;
    const size_t ordinal = At<uint16_t>(info.data(), at + 8);
    const auto bits = At<uint32_t>(info.data(), at + 12);
    parameters.resize(std::max(parameters.size(), ordinal + 1));
    parameters[ordinal] = {At<uint16_t>(info.data(), at + 10),
                           is_large ? bits & 0xffff : bits >> 18};
  }
  return parameters;
}

void ReadCubin(const char* cubin, Code& code) {
  constexpr std::string_view kPrefix = ".nv.info.";
  const auto elf = At<Elf64_Ehdr>(cubin, 0);
  const auto section = [&](size_t i) {
    return At<Elf64_Shdr>(cubin, elf.e_shoff + i * elf.e_shentsize);
  };
  for (size_t i = 0; i < elf.e_shnum; ++i) {
    const std::string name = cubin + section(elf.e_shstrndx).sh_offset + section(i).sh_name;
    if (!name.starts_with(kPrefix)) continue;
    code.kernels[name.substr(kPrefix.size())] =
        ReadInfo({cubin + section(i).sh_offset, section(i).sh_size});
  }
}

// ".param .u32 a" or ".param .align 8 .b8 a[16]". A pointer's `.align` is that of its target.
void AddParameter(const std::string& declaration, std::vector<Parameter>& parameters) {
  std::istringstream words(declaration);
  size_t size = 0;
  size_t alignment = 0;
  for (std::string word; words >> word;) {
    if (word == ".align" && size == 0) {
      words >> alignment;
    } else if (word[0] == '.' && word.size() > 2 && std::isdigit(word[2]) != 0) {
      size = std::stoul(word.substr(2)) / 8;
      alignment = std::max(alignment, size);
    } else if (const size_t open = word.find('['); open != std::string::npos) {
      size *= std::stoul(word.substr(open + 1));
    }
  }
  if (alignment == 0) return;
  const size_t end = parameters.empty() ? 0 : parameters.back().offset + parameters.back().size;
  parameters.push_back({(end + alignment - 1) / alignment * alignment, size});
}

void ReadPtx(const std::string& ptx, Code& code) {
  constexpr std::string_view kEntry = ".entry ";
  for (size_t at = ptx.find(kEntry); at != std::string::npos; at = ptx.find(kEntry, at + 1)) {
    const size_t open = ptx.find('(', at);
    std::vector<Parameter>& parameters =
        code.kernels[ptx.substr(at + kEntry.size(), open - at - kEntry.size())] = {};
    std::istringstream list(ptx.substr(open + 1, ptx.find(')', open) - open - 1));
    for (std::string declaration; std::getline(list, declaration, ',');)
      AddParameter(declaration, parameters);
  }
}

std::string Unpack(const char* entry) {
  const char* payload = entry + At<uint32_t>(entry, 4);
  const auto flags = At<uint64_t>(entry, 40);
  if ((flags & 0xa000) == 0) return {payload, At<uint64_t>(entry, 8)};
  std::string bytes(At<uint64_t>(entry, 56), '\0');
  if ((flags & 0x8000) != 0) {
    ZSTD_decompress(bytes.data(), bytes.size(), payload, At<uint32_t>(entry, 16));
  } else {
    LZ4_decompress_safe(payload, bytes.data(), At<int>(entry, 16), static_cast<int>(bytes.size()));
  }
  return bytes;
}

void ReadFatbin(const char* fatbin, Code& code) {
  const char* cubin = nullptr;
  const char* ptx = nullptr;
  const char* end = fatbin + 16 + At<uint64_t>(fatbin, 8);
  for (const char* entry = fatbin + 16; entry < end;
       entry += At<uint32_t>(entry, 4) + At<uint64_t>(entry, 8)) {
    const auto arch = At<uint32_t>(entry, 28);
    if (At<uint16_t>(entry, 0) == 2 && arch == kArch) cubin = entry;
    if (At<uint16_t>(entry, 0) == 1 && arch <= kArch) ptx = entry;
  }
  if (cubin != nullptr) {
    code.cubin = Unpack(cubin);
    ReadCubin(code.cubin.data(), code);
  } else if (ptx != nullptr) {
    ReadPtx(Unpack(ptx), code);
  }
}

}  // namespace

Code ReadImage(const void* image) {
  const auto* bytes = static_cast<const char*>(image);
  if (At<uint32_t>(bytes, 0) == 0x466243b1) bytes = At<const char*>(bytes, 8);
  Code code;
  if (At<uint32_t>(bytes, 0) == 0xba55ed50) {
    ReadFatbin(bytes, code);
  } else if (std::memcmp(bytes, ELFMAG, SELFMAG) == 0) {
    const auto elf = At<Elf64_Ehdr>(bytes, 0);
    code.cubin.assign(bytes, std::max(elf.e_shoff + size_t{elf.e_shnum} * elf.e_shentsize,
                                      elf.e_phoff + size_t{elf.e_phnum} * elf.e_phentsize));
    ReadCubin(bytes, code);
  } else {
    ReadPtx(bytes, code);
  }
  return code;
}

}  // namespace sim

// zlib's own CRC-32 takes a third of the time of unpacking a trace, so the linker's --wrap option
// sends its calls to libdeflate, which uses the CPU's instructions for it.
#include <libdeflate.h>
#include <zlib.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the linker's name.
extern "C" uLong __wrap_crc32(uLong crc, const Bytef* bytes, uInt size) {
  return libdeflate_crc32(static_cast<uint32_t>(crc), bytes, size);
}

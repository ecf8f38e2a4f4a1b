// How does this nvcc compress PTX by default? It looks at the fatbins in its own file.
#include "probe.h"

template <typename Value>
static Value At(const unsigned char* bytes, size_t offset) {
  Value value;
  std::memcpy(&value, bytes + offset, sizeof(value));
  return value;
}

static void DescribeEntries(const unsigned char* entries, size_t size) {
  for (size_t at = 0; at + 64 <= size;) {
    const auto header_bytes = At<uint32_t>(entries, at + 4);
    const auto payload_bytes = At<uint64_t>(entries, at + 8);
    const auto flags = At<uint64_t>(entries, at + 40);
    if (header_bytes == 0 || payload_bytes > size) return;
    if (At<uint16_t>(entries, at) == 1) {
      Fact("nvcc %d.%d stores PTX %s", __CUDACC_VER_MAJOR__, __CUDACC_VER_MINOR__,
           flags & 0x8000   ? "with zstd"
           : flags & 0x2000 ? "with LZ4"
                            : "with neither zstd nor LZ4");
    }
    at += header_bytes + payload_bytes;
  }
}

int main(int /*argc*/, char** argv) {
  Tick("work");
  Wait();
  Launched("work", 1);
  static unsigned char bytes[16 << 20];
  FILE* self = std::fopen(argv[0], "rb");
  const size_t size = self != nullptr ? std::fread(bytes, 1, sizeof(bytes), self) : 0;
  for (size_t at = 0; at + 16 <= size; at += 8) {
    // The magic, version 1 and a header of 16 bytes.
    const bool is_fatbin = At<uint64_t>(bytes, at) == 0x00100001'ba55ed50;
    const auto body_bytes = At<uint64_t>(bytes, at + 8);
    if (is_fatbin && body_bytes <= size - at - 16) DescribeEntries(bytes + at + 16, body_bytes);
  }
}

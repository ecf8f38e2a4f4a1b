#include "collector/code/fatbin.h"

#include <absl/strings/match.h>
#include <lz4.h>
#include <zstd.h>

#include "collector/code/bytes.h"

namespace brick::code {
namespace {

// The magic number, version 1, and the size of this header, which the body's size follows.
constexpr absl::string_view kStart("\x50\xed\x55\xba\x01\x00\x10\x00", 8);
constexpr size_t kHeaderBytes = 16;
// A claim of more is taken as damage.
constexpr uint64_t kMaxUnpackedBytes = 1 << 30;

struct EntryHeader {
  enum : uint16_t { kPtx = 1, kCubin = 2 };
  static constexpr uint64_t kLz4 = 0x2000;
  static constexpr uint64_t kZstd = 0x8000;

  uint16_t kind;
  uint16_t unknown_2;
  uint32_t header_bytes;
  uint64_t padded_bytes;
  uint32_t packed_bytes;
  uint32_t unknown_20;
  uint32_t unknown_24;
  uint32_t arch;
  uint64_t unknown_32;
  uint64_t flags;
  uint64_t unknown_48;
  uint64_t unpacked_bytes;
};
static_assert(sizeof(EntryHeader) == 64);

FatbinEntry ToEntry(const EntryHeader& header, absl::string_view padded) {
  using enum FatbinEntry::Packing;
  const auto packing = (header.flags & EntryHeader::kZstd) != 0  ? kZstd
                       : (header.flags & EntryHeader::kLz4) != 0 ? kLz4
                                                                 : kNone;
  return {.kind = header.kind == EntryHeader::kPtx ? FatbinEntry::Kind::kPtx
                                                   : FatbinEntry::Kind::kCubin,
          .packing = packing,
          .arch = header.arch,
          .payload = packing == kNone ? padded : padded.substr(0, header.packed_bytes),
          .unpacked_bytes = packing == kNone ? padded.size() : header.unpacked_bytes};
}

}  // namespace

bool IsFatbin(absl::string_view bytes) { return absl::StartsWith(bytes, kStart.substr(0, 4)); }

absl::StatusOr<std::string> FatbinEntry::Unpack() const {
  if (packing == Packing::kNone) return std::string(payload);
  absl::Status damaged = absl::DataLossError("an entry cannot be decompressed");
  // LZ4 expands by less than this, and a zstd frame states its size.
  constexpr uint64_t kLz4Ratio = 256;
  const uint64_t most = packing == Packing::kLz4
                            ? kLz4Ratio * payload.size()
                            : ZSTD_getFrameContentSize(payload.data(), payload.size());
  if (unpacked_bytes > std::min(most, kMaxUnpackedBytes) || most == ZSTD_CONTENTSIZE_ERROR ||
      payload.size() > kMaxUnpackedBytes) {
    return damaged;
  }
  std::string bytes(unpacked_bytes, '\0');
  const size_t size =
      packing == Packing::kZstd
          ? ZSTD_decompress(bytes.data(), bytes.size(), payload.data(), payload.size())
          : static_cast<size_t>(LZ4_decompress_safe(payload.data(), bytes.data(),
                                                    static_cast<int>(payload.size()),
                                                    static_cast<int>(bytes.size())));
  if (size != bytes.size()) return damaged;
  return bytes;
}

Fatbin Fatbin::Parse(absl::string_view bytes) {
  Fatbin fatbin;
  if (!absl::StartsWith(bytes, kStart) || bytes.size() < kHeaderBytes) return fatbin;
  const auto body_bytes = ReadAt<uint64_t>(bytes, kStart.size());
  absl::string_view rest = Slice(bytes, kHeaderBytes, body_bytes);
  const bool is_cut = rest.size() < body_bytes;
  while (!rest.empty()) {
    const auto header = ReadAt<EntryHeader>(rest, 0);
    if (header.header_bytes < sizeof(header) || header.header_bytes > rest.size() ||
        header.padded_bytes > rest.size() - header.header_bytes) {
      return fatbin;
    }
    if (header.kind == EntryHeader::kPtx || header.kind == EntryHeader::kCubin) {
      fatbin.entries.push_back(
          ToEntry(header, rest.substr(header.header_bytes, header.padded_bytes)));
    }
    rest.remove_prefix(header.header_bytes + header.padded_bytes);
  }
  fatbin.is_whole = !is_cut;
  return fatbin;
}

std::vector<absl::string_view> SplitFatbins(absl::string_view section,
                                            absl::FunctionRef<void()> after_each) {
  std::vector<absl::string_view> fatbins;
  for (size_t at = section.find(kStart); at != absl::string_view::npos;) {
    const absl::string_view rest = section.substr(at);
    const uint64_t size = Fatbin::Parse(rest).is_whole
                              ? kHeaderBytes + ReadAt<uint64_t>(rest, kStart.size())
                              : kStart.size();
    const size_t next = section.find(kStart, at + size);
    fatbins.push_back(rest.substr(0, next - at));
    after_each();
    at = next;
  }
  return fatbins;
}

}  // namespace brick::code

#include "collector/trace/chunks.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <google/protobuf/io/coded_stream.h>
#include <libdeflate.h>

#include <array>

#include "collector/trace/model/versions.h"

namespace brick {
namespace {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

// Protobuf's tag for Run.chunks.
constexpr char kChunksTag = 0x0a;
constexpr size_t kHeadBytes = kMarkerField.size() + sizeof(uint32_t);
constexpr size_t kMaxLengthBytes = 5;
constexpr size_t kSearchBytes = 1 << 20;

const uint8_t* Bytes(absl::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

std::string Head(absl::string_view content) {
  std::array<uint8_t, sizeof(uint32_t)> checksum{};
  CodedOutputStream::WriteLittleEndian32ToArray(libdeflate_crc32(0, content.data(), content.size()),
                                                checksum.data());
  return std::string(kMarkerField).append(checksum.begin(), checksum.end());
}

}  // namespace

std::string FrameChunk(const v1::Chunk& content) {
  const std::string bytes = content.SerializeAsString();
  std::array<uint8_t, 1 + kMaxLengthBytes> field{kChunksTag};
  uint8_t* end = CodedOutputStream::WriteVarint32ToArray(
      static_cast<uint32_t>(kHeadBytes + bytes.size()), &field[1]);
  return absl::StrCat(std::string(field.data(), end), Head(bytes), bytes);
}

std::optional<StoredChunk> ReadChunk(const File& file, uint64_t offset) {
  const std::string start = file.ReadAt(offset, 1 + kMaxLengthBytes + kHeadBytes);
  CodedInputStream input(Bytes(start), static_cast<int>(start.size()));
  uint32_t size = 0;
  std::string head;
  if (input.ReadTag() != kChunksTag || !input.ReadVarint32(&size) || size < kHeadBytes ||
      size > kMaxMessageBytes || !input.ReadString(&head, kHeadBytes) ||
      !absl::StartsWith(head, kMarkerField)) {
    return std::nullopt;
  }
  const uint64_t content_offset = offset + static_cast<uint64_t>(input.CurrentPosition());
  StoredChunk stored{offset, content_offset + size - kHeadBytes, {}};
  if (stored.end > file.size()) return std::nullopt;
  const std::string content = file.ReadAt(content_offset, size - kHeadBytes);
  if (Head(content) != head || !stored.chunk.ParseFromString(content)) return std::nullopt;
  return stored;
}

bool StartsASummary(const File& file, uint64_t offset) {
  const std::string start = file.ReadAt(offset, 2 + kMaxLengthBytes + kHeadBytes);
  CodedInputStream input(Bytes(start), static_cast<int>(start.size()));
  uint32_t size = 0;
  if (input.ReadTag() != kChunksTag) return false;
  const bool has_head = input.ReadVarint32(&size) && input.Skip(kHeadBytes);
  const int field = has_head ? static_cast<int>(input.ReadTag() >> 3) : 0;
  return field == v1::Chunk::kSummaryFieldNumber || field == v1::Chunk::kEndFieldNumber;
}

std::optional<StoredChunk> FindChunk(const File& file, uint64_t offset, uint64_t limit) {
  if (offset >= limit) return std::nullopt;
  if (std::optional<StoredChunk> stored = ReadChunk(file, offset)) return stored;
  for (uint64_t base = offset; base < limit; base += kSearchBytes) {
    const std::string window = file.ReadAt(base, kSearchBytes + kMarkerField.size() - 1);
    const absl::string_view view = window;
    for (size_t at = view.find(kMarkerField); at != absl::string_view::npos;
         at = view.find(kMarkerField, at + 1)) {
      // The tag and a length of unknown width come before the marker.
      for (size_t back = 2; back <= 1 + kMaxLengthBytes && offset + back <= base + at; ++back) {
        if (std::optional<StoredChunk> stored = ReadChunk(file, base + at - back)) return stored;
      }
    }
  }
  return std::nullopt;
}

}  // namespace brick

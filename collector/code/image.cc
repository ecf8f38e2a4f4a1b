#include "collector/code/image.h"

#include <absl/hash/hash.h>
#include <zstd.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "collector/code/bytes.h"
#include "collector/code/cubin.h"

namespace brick::code {
namespace {

using Kind = FatbinEntry::Kind;

// A fatbin pads an entry that it does not compress.
constexpr size_t kPaddingBytes = 8;

size_t NameKey(absl::string_view name) { return absl::Hash<absl::string_view>()(name); }

// PTX runs on any later GPU, and a cubin on later ones of the same generation.
bool Fits(const FatbinEntry& entry, uint32_t arch) {
  return arch == 0 ||
         (entry.arch <= arch && (entry.kind == Kind::kPtx || entry.arch / 10 == arch / 10));
}

std::string Compressed(absl::string_view bytes) {
  std::string packed(ZSTD_compressBound(bytes.size()), '\0');
  const size_t size = ZSTD_compress(packed.data(), packed.size(), bytes.data(), bytes.size(), 1);
  return packed.substr(0, ZSTD_isError(size) != 0 ? 0 : size);
}

}  // namespace

Image::Image(std::shared_ptr<const MappedFile> file, absl::string_view bytes, uint32_t arch)
    : file_(std::move(file)), size_(bytes.size()) {
  ListEntries(bytes, arch);
  file_->DropPages();
}

Image::Image(absl::string_view bytes, uint32_t arch) : size_(bytes.size()) {
  if (IsFatbin(bytes)) {
    copy_ = std::string(bytes);
    ListEntries(copy_, arch);
    return;
  }
  ListEntries(bytes, arch);
  Entry& entry = entries_.front();
  if (entry.stored.kind == Kind::kCubin) {
    Index(entry);
    entry.cubin_hash = HashOf(bytes);
  }
  // Of a cubin with no PTX, nothing more is ever asked.
  if (entry.stored.kind == Kind::kPtx || entry.has_embedded_ptx) copy_ = Compressed(bytes);
  entry.stored.packing = FatbinEntry::Packing::kZstd;
  entry.stored.payload = copy_;
}

void Image::ListEntries(absl::string_view bytes, uint32_t arch) {
  if (!IsFatbin(bytes)) {
    entries_.push_back({{.kind = IsElf(bytes) ? Kind::kCubin : Kind::kPtx,
                         .payload = bytes,
                         .unpacked_bytes = bytes.size()}});
    return;
  }
  const Fatbin fatbin = Fatbin::Parse(bytes);
  is_damaged_ = !fatbin.is_whole;
  for (const FatbinEntry& entry : fatbin.entries) entries_.push_back({entry, Fits(entry, arch)});
  const auto rank = [](const Entry& entry) {
    const int64_t own = entry.stored.arch;
    return std::tuple(!entry.fits, entry.fits ? -own : own);
  };
  std::ranges::stable_sort(entries_, {}, rank);
}

std::string Image::Unpack(const Entry& entry) {
  absl::StatusOr<std::string> bytes = entry.stored.Unpack();
  if (file_ != nullptr && file_->WasOverwritten()) bytes = absl::DataLossError("it has changed");
  if (file_ != nullptr) file_->DropPages();
  if (!bytes.ok()) is_damaged_ = true;
  return std::move(bytes).value_or("");
}

void Image::Index(Entry& entry) {
  if (std::exchange(entry.is_indexed, true)) return;
  const std::string bytes = Unpack(entry);
  if (entry.stored.kind == Kind::kPtx) {
    const PtxModule module(bytes);
    if (!module.is_whole()) is_damaged_ = true;
    for (const absl::string_view name : module.KernelNames()) entry.names.insert(NameKey(name));
  } else {
    const ElfFile cubin(bytes);
    if (cubin.sections().empty()) is_damaged_ = true;
    for (const absl::string_view name : FunctionNames(cubin)) entry.names.insert(NameKey(name));
    entry.has_embedded_ptx = HasEmbeddedPtx(cubin);
  }
}

Image::Entry* Image::Find(Kind kind, absl::string_view kernel, bool any_arch) {
  for (Entry& entry : entries_) {
    if (entry.stored.kind != kind || (!entry.fits && !any_arch)) continue;
    Index(entry);
    if (entry.names.contains(NameKey(kernel))) return &entry;
  }
  return nullptr;
}

bool Image::CanRun(absl::string_view kernel) {
  const bool has_cubin = std::ranges::any_of(
      entries_, [](const Entry& entry) { return entry.stored.kind == Kind::kCubin && entry.fits; });
  return Find(has_cubin ? Kind::kCubin : Kind::kPtx, kernel, false) != nullptr;
}

bool Image::HasPtxFor(absl::string_view kernel) {
  return Find(Kind::kPtx, kernel, true) != nullptr;
}

bool Image::HasCubinFor(absl::string_view kernel, bool any_arch) {
  return Find(Kind::kCubin, kernel, any_arch) != nullptr;
}

bool Image::HasCubinOfSize(size_t bytes) const {
  return std::ranges::any_of(entries_, [&](const Entry& entry) {
    return entry.stored.kind == Kind::kCubin && entry.stored.unpacked_bytes - bytes < kPaddingBytes;
  });
}

std::optional<KernelPtx> Image::Ptx(absl::string_view kernel) {
  const Entry* ptx = Find(Kind::kPtx, kernel, true);
  // What a cubin that ran holds is nearer the truth than the PTX for a later GPU.
  if (ptx == nullptr || !ptx->fits) {
    const Entry* cubin = Find(Kind::kCubin, kernel, ptx == nullptr);
    if (cubin != nullptr && cubin->has_embedded_ptx) {
      return PtxModule(EmbeddedPtx(Unpack(*cubin))).Extract(kernel);
    }
  }
  return ptx != nullptr ? PtxModule(Unpack(*ptx)).Extract(kernel) : std::nullopt;
}

std::string Image::CubinHash(absl::string_view kernel, bool any_arch) {
  Entry* entry = Find(Kind::kCubin, kernel, any_arch);
  if (entry == nullptr) return "";
  if (entry->cubin_hash.empty()) {
    if (const std::string cubin = Unpack(*entry); !cubin.empty()) entry->cubin_hash = HashOf(cubin);
  }
  return entry->cubin_hash;
}

}  // namespace brick::code

// One loadable unit of GPU code: a fatbin, a cubin or PTX text.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/string_view.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collector/code/fatbin.h"
#include "collector/code/mapped_file.h"
#include "collector/code/ptx_module.h"

namespace brick::code {

// An entry is decompressed only when a question needs it. After that only its names are kept, so
// asking thousands of images for a kernel is cheap from the second time on.
class Image {
 public:
  // `arch` is the GPU's, as 90 for sm_90, or 0 if unknown. It decides among a fatbin's entries.
  Image(std::shared_ptr<const MappedFile> file, absl::string_view bytes, uint32_t arch);
  // Keeps a copy.
  Image(absl::string_view bytes, uint32_t arch);
  Image(const Image&) = delete;
  Image& operator=(const Image&) = delete;

  // In the code that the driver would take: a cubin that fits, or failing any, the PTX. Names are
  // far cheaper to read from a cubin.
  bool CanRun(absl::string_view kernel);
  bool HasPtxFor(absl::string_view kernel);
  // With `any_arch`, also in cubins that this GPU cannot run.
  bool HasCubinFor(absl::string_view kernel, bool any_arch);
  bool HasCubinOfSize(size_t bytes) const;

  // From a PTX entry, or else from inside the cubin.
  std::optional<KernelPtx> Ptx(absl::string_view kernel);
  std::string CubinHash(absl::string_view kernel, bool any_arch);  // Empty if none has it.

  // As far as it has been read.
  bool is_damaged() const { return is_damaged_; }
  size_t size() const { return size_; }

 private:
  struct Entry {
    FatbinEntry stored;
    bool fits = true;
    bool is_indexed = false;
    bool has_embedded_ptx = false;
    std::string cubin_hash = {};
    absl::flat_hash_set<size_t> names = {};  // Hashes.
  };

  void ListEntries(absl::string_view bytes, uint32_t arch);
  void Index(Entry& entry);
  Entry* Find(FatbinEntry::Kind kind, absl::string_view kernel, bool any_arch);
  std::string Unpack(const Entry& entry);

  std::shared_ptr<const MappedFile> file_;
  std::string copy_;
  size_t size_;
  std::vector<Entry> entries_;  // The likeliest to have run comes first.
  bool is_damaged_ = false;
};

}  // namespace brick::code

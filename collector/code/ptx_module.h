// The top level of a PTX module, from which one kernel can be cut.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/strings/string_view.h>

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace brick::code {

// The most that is stored or analysed of one kernel, with all that it refers to.
inline constexpr size_t kMaxKernelPtxBytes = 24 << 20;

struct KernelPtx {
  // A module of its own, with the functions and variables that the kernel refers to.
  std::string text;
  // It stays the same when comments, line numbers or the module's other kernels change.
  std::string hash;
};

class PtxModule {
 public:
  // The text must outlive it. Whatever follows damage is left out.
  explicit PtxModule(absl::string_view text);

  std::vector<absl::string_view> KernelNames() const;
  std::optional<KernelPtx> Extract(absl::string_view kernel) const;
  bool is_whole() const { return is_whole_; }

 private:
  // A declaration or a definition.
  struct Item {
    absl::string_view name;
    absl::string_view text;
    bool is_kernel = false;
  };

  std::set<size_t> ItemsNeededBy(absl::string_view kernel) const;

  std::string version_;
  std::string target_;  // With the address size.
  std::vector<Item> items_;
  absl::flat_hash_map<absl::string_view, std::vector<size_t>> items_by_name_;
  std::map<uint32_t, absl::string_view> files_;  // In quotes.
  bool is_whole_ = false;
};

}  // namespace brick::code

// Finds the line of the user's own code that a stack stands for.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "collector/trace/model/details.h"
#include "report.pb.h"

namespace brick {

class SiteTable {
 public:
  // Stacks that have one site get one id, whatever their process. Nothing if no frame has a name.
  std::optional<uint32_t> IdOf(size_t process, const ProcessDetails& details, int64_t stack);
  // It has only the fields of its place.
  const v1::Site& operator[](uint32_t id) const { return sites_[id]; }

 private:
  std::optional<uint32_t> Find(const ProcessDetails& details, int64_t stack);

  absl::flat_hash_map<std::pair<size_t, int64_t>, std::optional<uint32_t>> by_stack_;
  absl::flat_hash_map<const v1::Frame*, bool> is_users_;
  absl::flat_hash_map<std::string, uint32_t> ids_;  // By serialized site, without its source.
  std::deque<v1::Site> sites_;
};

// With the text of its line, if the run has that.
v1::Site SiteAt(const ProcessDetails& details, const std::string& function, const std::string& file,
                uint32_t line);

// "train.py:42 in step", or "before train.py:42 in step". `folder` is cut off the start of its
// file. With none, only the file's name is given.
std::string SiteLabel(const v1::Site& site, const std::optional<std::string>& folder = {});

}  // namespace brick

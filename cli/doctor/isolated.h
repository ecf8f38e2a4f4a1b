// Runs what may crash or hang in a child process, and keeps what it said until then.
#pragma once

#include <absl/time/time.h>

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace brick::cli::doctor {

struct Answers {
  // The last value of a key.
  std::optional<std::string> Get(const std::string& key) const;
  bool Has(const std::string& key) const { return Get(key).has_value(); }

  std::vector<std::pair<std::string, std::string>> lines;
  // Empty if the child finished. Else "crashed (Segmentation fault)", or the like.
  std::string mishap;
};

// `work` writes lines of "KEY: VALUE" to its descriptor, which survives exec. Its stdout and stderr
// go nowhere. Call this before any thread starts.
Answers RunIsolated(absl::Duration timeout, const std::function<void(int fd)>& work);

void Tell(int fd, const std::string& key, const std::string& value);

}  // namespace brick::cli::doctor

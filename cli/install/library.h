// Where the two files of this installation are.
#pragma once

#include <absl/status/statusor.h>

#include <string>

namespace brick::cli {

// With links followed.
std::string OwnPath();

// The libbrick.so beside brickctl, in ../lib or on the library path.
absl::StatusOr<std::string> FindLibrary();

// The file that the loader opens for a name or a path, with links followed. It stays loaded.
absl::StatusOr<std::string> ResolveLibrary(const std::string& name);

}  // namespace brick::cli

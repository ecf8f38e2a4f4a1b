// The checks of `brickctl doctor`. They take brick's settings from the environment.
#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <optional>
#include <string>

#include "cli/doctor/isolated.h"
#include "collector/analysis/names/vocabulary.h"

namespace brick::cli::doctor {

using enum CheckStatus;

// What is empty does not apply, or is not known.
struct Check {
  CheckStatus status = kUnknown;
  std::string text;
  std::string advice{};
  std::string path{};
  std::string version{};
};

// Calls the library's brick_probe: in a copy of this process, or in `python` once it has imported
// PyTorch, if it has that.
Answers ProbeLibrary(const std::string& library, const std::string& python, absl::Duration timeout);

Check CheckLibrary(const std::string& library, const Answers& probe);
Check CheckName(const std::string& library, absl::Duration timeout);

// These need a probe that the library has answered.
Check CheckSettings(const Answers& probe);
Check CheckUnwinder(const Answers& probe);
Check CheckDriver(const Answers& probe);
Check CheckCupti(const Answers& probe, bool in_python);

Check CheckRivals();
Check CheckCollector(const std::string& directory, absl::Duration timeout);
Check CheckOutput(const std::string& directory);
Check CheckTerminal();

}  // namespace brick::cli::doctor

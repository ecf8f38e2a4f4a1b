#include "cli/doctor/diagnose.h"

#include <filesystem>

#include "cli/doctor/checks.h"
#include "cli/install/library.h"
#include "cli/install/version.h"
#include "collector/base/utf8.h"
#include "collector/trace/model/versions.h"
#include "inject/ring/probe.h"

namespace brick::cli::doctor {
namespace {

void Add(v1::Diagnosis& diagnosis, const char* name, const Check& check) {
  v1::Diagnosis::Check& added = *diagnosis.add_checks();
  added.set_name(name);
  added.set_status(WordFor(check.status));
  added.set_text(ValidUtf8(check.text));
  if (!check.advice.empty()) added.set_advice(ValidUtf8(check.advice));
  if (!check.path.empty()) added.set_path(ValidUtf8(check.path));
  if (!check.version.empty()) added.set_version(check.version);
  if (check.status == kFailed) diagnosis.set_ok(false);
}

// The search may load the library, which would set variables that the checks must see as they are.
absl::StatusOr<std::string> FindLibraryIsolated(absl::Duration timeout) {
  const Answers answers = RunIsolated(timeout, [](int fd) {
    const absl::StatusOr<std::string> library = FindLibrary();
    if (library.ok()) Tell(fd, "path", *library);
  });
  if (const std::optional<std::string> path = answers.Get("path")) return *path;
  return absl::NotFoundError(
      answers.mishap.empty()
          ? "There is no libbrick.so beside brickctl, in ../lib or on the library path"
          : "The search for libbrick.so " + answers.mishap);
}

}  // namespace

v1::Diagnosis Diagnose(const std::string& python, absl::Duration timeout) {
  v1::Diagnosis diagnosis;
  diagnosis.set_schema_version(kSchemaVersion);
  diagnosis.set_version(Version());
  if (Commit() != nullptr) diagnosis.set_commit(Commit());
  diagnosis.set_format_version(kFormatVersion);
  diagnosis.set_ok(true);

  const Check untried = {kUnknown, "It cannot be tried without the library"};
  const absl::StatusOr<std::string> library = FindLibraryIsolated(timeout);
  const Answers probe = library.ok() ? ProbeLibrary(*library, python, timeout) : Answers();
  const bool answered = probe.Has(ring::probe::kBrickctl);
  Add(diagnosis, "library",
      library.ok() ? CheckLibrary(*library, probe)
                   : Check{kFailed, std::string(library.status().message()),
                           "Copy the libbrick.so of this release beside " + OwnPath() + "."});
  Add(diagnosis, "injection", library.ok() ? CheckName(*library, timeout) : untried);
  Add(diagnosis, "driver", answered ? CheckDriver(probe) : untried);
  Add(diagnosis, "cupti", answered ? CheckCupti(probe, !python.empty()) : untried);
  Add(diagnosis, "rivals", CheckRivals());
  Add(diagnosis, "settings", answered ? CheckSettings(probe) : untried);

  std::error_code error;
  const std::string directory = std::filesystem::current_path(error);
  Add(diagnosis, "collector", CheckCollector(directory, timeout));
  Add(diagnosis, "output", CheckOutput(directory));
  Add(diagnosis, "unwinder", answered ? CheckUnwinder(probe) : untried);
  Add(diagnosis, "terminal", CheckTerminal());
  return diagnosis;
}

}  // namespace brick::cli::doctor

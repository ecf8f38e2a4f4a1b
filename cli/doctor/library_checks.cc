// Whether libbrick.so loads, and what it finds when it does.
#include <absl/strings/str_cat.h>
#include <dlfcn.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "cli/doctor/checks.h"
#include "cli/install/library.h"
#include "collector/base/environment.h"
#include "inject/ring/layout.h"
#include "inject/ring/probe.h"

namespace brick::cli::doctor {
namespace {

namespace fs = std::filesystem;
namespace key = ring::probe;

constexpr const char* kLibraryError = "library-error";
constexpr const char* kPythonError = "python-error";
constexpr const char* kPythonReady = "python-ready";

// Its arguments are the descriptor, the library and its function. Importing PyTorch decides which
// CUPTI a process has, and a torch.py in the working directory must not stand in for it.
constexpr const char* kPythonProbe = R"(
import sys
sys.path[:] = [folder for folder in sys.path if folder]
import ctypes, os
fd = int(sys.argv[1])
def tell(key, value):
    os.write(fd, ("%s: %s\n" % (key, " ".join(str(value).split()))).encode())
try:
    import torch
except Exception as error:
    if getattr(error, "name", None) != "torch":
        tell("python-error", "cannot import torch: %s" % error)
        os._exit(0)
tell("python-ready", "")
try:
    getattr(ctypes.CDLL(sys.argv[2]), sys.argv[3])(fd)
except (OSError, AttributeError) as error:
    tell("library-error", error)
os._exit(0)
)";

constexpr const char* kUseOneRelease = "Take libbrick.so and brickctl from the same release.";

}  // namespace

Answers ProbeLibrary(const std::string& library, const std::string& python,
                     absl::Duration timeout) {
  Answers answers = RunIsolated(timeout, [&](int fd) {
    setenv("CUDA_INJECTION64_PATH", library.c_str(), /*replace=*/1);
    // The probe's libraries may call NVTX, which would start a run.
    setenv("BRICK_OUTPUT", "none", /*replace=*/1);
    if (!python.empty()) {
      execlp(python.c_str(), python.c_str(), "-c", kPythonProbe, absl::StrCat(fd).c_str(),
             library.c_str(), key::kFunction, nullptr);
      return Tell(fd, kPythonError, absl::StrCat("cannot be run: ", std::strerror(errno)));
    }
    void* handle = dlopen(library.c_str(), RTLD_NOW);
    void* probe = handle != nullptr ? dlsym(handle, key::kFunction) : nullptr;
    if (probe == nullptr) return Tell(fd, kLibraryError, dlerror());
    reinterpret_cast<void (*)(int)>(probe)(fd);
  });
  if (!python.empty() && !answers.Has(kPythonReady)) {
    const std::string mishap = answers.mishap.empty() ? "is not Python" : answers.mishap;
    answers.lines.emplace_back(kPythonError,
                               python + " " + answers.Get(kPythonError).value_or(mishap));
  }
  return answers;
}

Check CheckLibrary(const std::string& library, const Answers& probe) {
  if (const std::optional<std::string> error = probe.Get(kPythonError)) {
    return {kFailed, "It was not tried, as " + *error,
            "Name the interpreter that runs your program, as in --python=venv/bin/python.",
            library};
  }
  if (const std::optional<std::string> error = probe.Get(kLibraryError))
    return {kFailed, "It does not load, or is of another release: " + *error, kUseOneRelease,
            library};
  const std::optional<std::string> brickctl = probe.Get(key::kBrickctl);
  if (!brickctl) {
    return {kFailed, library + " " + (probe.mishap.empty() ? "gave no answer" : probe.mishap),
            kUseOneRelease, library};
  }
  if (probe.Get(key::kMagic) != absl::StrCat(ring::kMagic))
    return {kFailed, library + " is of another release", kUseOneRelease, library};
  if (brickctl->empty()) {
    return {kFailed, library + " finds no brickctl beside itself, in ../bin or on PATH",
            "Put " + OwnPath() + " in one of those places, under the name brickctl.", library};
  }
  if (std::error_code error; !fs::equivalent(*brickctl, OwnPath(), error))
    return {kWarning, library + " starts another brickctl, " + *brickctl, kUseOneRelease, library};
  return {kOk, library + " loads, and finds this brickctl", "", library};
}

Check CheckName(const std::string& library, absl::Duration timeout) {
  const std::string given = Variable("CUDA_INJECTION64_PATH");
  const bool is_given = fs::path(given).filename() == "libbrick.so";
  const std::string name = is_given ? given : "libbrick.so";
  const Answers answers = RunIsolated(timeout, [&](int fd) {
    if (const absl::StatusOr<std::string> path = ResolveLibrary(name); path.ok())
      Tell(fd, "path", *path);
  });
  const std::string setting = "CUDA_INJECTION64_PATH=" + name;
  const std::string advice = "`brickctl run` needs no variable. Without it, give the whole path, " +
                             library + ", which `brickctl --library` prints";
  const std::optional<std::string> path = answers.Get("path");
  if (!path) {
    return {
        is_given ? kFailed : kWarning,
        (is_given ? setting + " loads nothing"
                  : "Only if you do not use `brickctl run`: " + setting + " would load nothing") +
            ", and the driver would not report that",
        advice + "."};
  }
  if (std::error_code error; !fs::equivalent(*path, library, error))
    return {kWarning, setting + " loads another copy, " + *path, advice + ".", *path};
  return {kOk, setting + " loads it", "", *path};
}

Check CheckUnwinder(const Answers& probe) {
  const std::optional<std::string> frames = probe.Get(key::kUnwinder);
  if (frames.value_or("0") != "0") return {kOk, "The library can record call stacks"};
  return {
      kFailed,
      "The library " + (frames ? "found no frame" : probe.mishap) + " as it recorded a call stack",
      "Set BRICK_STACKS=off."};
}

}  // namespace brick::cli::doctor

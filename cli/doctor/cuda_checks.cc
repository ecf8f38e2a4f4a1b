// The driver and CUPTI, from what the library met as it started them.
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "cli/doctor/checks.h"
#include "collector/base/environment.h"
#include "collector/base/figures.h"
#include "inject/ring/probe.h"

namespace brick::cli::doctor {
namespace {

namespace key = ring::probe;

// Values of CUresult.
constexpr int kStubLibrary = 34;
constexpr int kNoDevice = 100;
constexpr int kDriverMismatch = 803;
constexpr int kCompatibilityUnsupported = 804;

constexpr const char* kCheckAgain = "Check again once the driver works.";
constexpr const char* kChooseAnother =
    "Set BRICK_CUPTI to a libcupti, 12.1 or newer, whose CUDA release is no newer than the "
    "driver's.";

std::optional<int> Number(const Answers& probe, const char* name) {
  int number = 0;
  if (!absl::SimpleAtoi(probe.Get(name).value_or(""), &number)) return std::nullopt;
  return number;
}

std::string DriverRelease(const Answers& probe) {
  const std::optional<int> version = Number(probe, key::kDriverVersion);
  return version ? absl::StrCat(*version / 1000, ".", *version % 1000 / 10) : "";
}

// Before 13, cuptiGetVersion gives the number of an interface, which releases may share.
std::string CuptiRelease(int version) {
  if (version >= 130000) return absl::StrCat(version / 10000, ".", version / 100 % 100);
  return absl::StrCat("12.x (API ", version, ")");
}

const char* InitAdvice(int result) {
  switch (result) {
    case kStubLibrary:
      return "It is the toolkit's stub: take the stubs folder off LD_LIBRARY_PATH.";
    case kNoDevice:
      return "Check CUDA_VISIBLE_DEVICES, and give a container its GPUs (docker run --gpus all).";
    case kDriverMismatch:
    case kCompatibilityUnsupported:
      return "It does not match the kernel's module. Reboot after an update of the driver, or "
             "take CUDA's compat folder off LD_LIBRARY_PATH.";
    default:
      return "No CUDA program can start here. See what nvidia-smi says.";
  }
}

bool StoppedInCupti(const Answers& probe) {
  return probe.Has(key::kCuptiOpening) && !probe.Has(key::kCuptiDone);
}

Check MissingCupti(const Answers& probe, bool in_python) {
  const std::string text = "The library would say: " + probe.Get(key::kCuptiUnusable).value_or("");
  if (!Variable("BRICK_CUPTI").empty())
    return {kFailed, text, "Correct BRICK_CUPTI or --cupti, or leave it out to let brick search."};
  return {kFailed, text,
          absl::StrCat("CUPTI comes with the CUDA toolkit, and in NVIDIA's Python wheels.",
                       in_python ? "" : " For a Python program, run `brickctl doctor --python`.")};
}

}  // namespace

Check CheckDriver(const Answers& probe) {
  if (const std::optional<std::string> error = probe.Get(key::kDriverError)) {
    return {kFailed, "There is no NVIDIA driver: " + *error,
            "Install it, or give a container its GPUs (docker run --gpus all). Without one, brick "
            "still records NVTX ranges and reads runs and traces."};
  }
  if (!probe.Has(key::kUnwinder)) return {kUnknown, "Not checked, as an earlier check failed"};
  const std::string path = probe.Get(key::kDriver).value_or("libcuda.so.1");
  const std::string release = DriverRelease(probe);
  const std::string driver = path + (release.empty() ? "" : " (CUDA " + release + ")");
  const auto check = [&](CheckStatus status, const std::string& text, const char* advice) {
    return Check{status, driver + text, advice, path, release};
  };
  const std::optional<int> result = Number(probe, key::kInitResult);
  if (!result && StoppedInCupti(probe))
    return check(kUnknown, " loads, and CUPTI kept it from starting", "");
  if (!result) {
    return check(kFailed, " " + probe.mishap + " as it started",
                 "See what nvidia-smi says. If that is only slow, raise --timeout.");
  }
  if (*result != 0) {
    return check(kFailed,
                 absl::StrCat(" does not start: cuInit gives ",
                              probe.Get(key::kInitError).value_or("error"), " (", *result, ")"),
                 InitAdvice(*result));
  }
  if (!probe.Has(key::kInjected)) {
    return check(kFailed, " starts, and ignores CUDA_INJECTION64_PATH",
                 "Look for a wrapper around the driver on LD_LIBRARY_PATH or in LD_PRELOAD.");
  }
  const std::optional<int> devices = Number(probe, key::kDevices);
  if (devices == 0) return check(kFailed, " has no GPU", InitAdvice(kNoDevice));
  return check(kOk,
               " loads the library, and has " +
                   (devices ? Counted(*devices, "GPU", "GPUs") : "an unknown number of GPUs"),
               "");
}

Check CheckCupti(const Answers& probe, bool in_python) {
  const std::optional<std::string> candidate = probe.Get(key::kCuptiOpening);
  if (!candidate) return {kUnknown, "Not checked, as an earlier check failed"};
  if (probe.Has(key::kCuptiDone) && !probe.Has(key::kCupti)) return MissingCupti(probe, in_python);

  const std::string path = probe.Get(key::kCupti).value_or(*candidate);
  const std::optional<int> version = Number(probe, key::kCuptiVersion);
  const std::string release = version ? CuptiRelease(*version) : "";
  const std::string cupti = path + (version ? ", CUPTI " + release + "," : "");
  const auto check = [&](CheckStatus status, const std::string& text, const std::string& advice) {
    return Check{status, text, advice, path, release};
  };
  const bool injected = probe.Has(key::kInjected);
  if (StoppedInCupti(probe)) {
    const std::string text = cupti + " " + (probe.mishap.empty() ? "exited" : probe.mishap);
    if (injected || !probe.Has(key::kCupti))
      return check(kFailed, text + ", and a profiled program would too", kChooseAnother);
    return check(kUnknown, text + ", as CUPTI 13.2 does without a working driver", kCheckAgain);
  }
  if (const std::optional<std::string> error = probe.Get(key::kCuptiUnusable))
    return check(kFailed, *error, kChooseAnother);
  // The driver may call the library, and only then find that it cannot start.
  if (!injected || Number(probe, key::kInitResult) != 0) {
    return check(kUnknown, cupti + " would be used, and only a working driver can say if it fits",
                 kCheckAgain);
  }
  const std::optional<std::string> refusal = probe.Get(key::kCuptiRefusal);
  if (!refusal) return check(kOk, cupti + " agrees to trace kernels", "");
  if (probe.Has(key::kCuptiTaken)) {
    return check(kFailed, cupti + " serves another tool: " + *refusal,
                 "Run the program outside Nsight, cuda-gdb and other profilers.");
  }
  const std::optional<int> driver = Number(probe, key::kDriverVersion);
  const bool is_too_new = driver && *driver < 13000 && version >= 130000;
  return check(kFailed, cupti + " does not fit: " + *refusal,
               is_too_new ? "The driver is for CUDA " + DriverRelease(probe) +
                                ". Set BRICK_CUPTI to a libcupti.so.12, or install driver 580."
                          : kChooseAnother);
}

}  // namespace brick::cli::doctor

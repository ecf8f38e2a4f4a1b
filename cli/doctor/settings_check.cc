// BRICK_* variables that are wrong, or that keep work from being recorded.
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "cli/doctor/checks.h"
#include "collector/base/environment.h"
#include "inject/ring/probe.h"

namespace brick::cli::doctor {
namespace {

constexpr auto kNames = std::to_array<absl::string_view>(
    {"BRICK_ARGS",           "BRICK_BUFFER_MB",     "BRICK_COLLECTOR",
     "BRICK_CUPTI",          "BRICK_DATAFLOW",      "BRICK_DEVICES",
     "BRICK_DUTY",           "BRICK_GPU",           "BRICK_GRAPHS",
     "BRICK_HARDWARE_TRACE", "BRICK_KEEP",          "BRICK_KEEP_SIZE",
     "BRICK_NVML",           "BRICK_ON_FULL",       "BRICK_OUTPUT",
     "BRICK_PAGE_FAULTS",    "BRICK_PYTHON",        "BRICK_RUN",
     "BRICK_SAMPLES",        "BRICK_SHAPES",        "BRICK_SOURCE",
     "BRICK_STACKS",         "BRICK_START",         "BRICK_SYNC",
     "BRICK_TENSORS",        "BRICK_TENSOR_VALUES", "BRICK_TLS_CA",
     "BRICK_TOKEN",          "BRICK_TOKEN_FILE"});

void AddUnknownNames(std::vector<std::string>& remarks) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const absl::string_view name = *absl::StrSplit(*entry, '=').begin();
    if (absl::StartsWith(name, "BRICK_") && !absl::StartsWith(name, "BRICK_INTERNAL_") &&
        std::ranges::count(kNames, name) == 0) {
      remarks.push_back(absl::StrCat(name, " is not a brick setting"));
    }
  }
}

void AddAbsentDevices(const Answers& probe, std::vector<std::string>& remarks) {
  int count = 0;
  if (!absl::SimpleAtoi(probe.Get(ring::probe::kDevices).value_or(""), &count)) return;
  const std::string devices = Variable("BRICK_DEVICES");
  for (const absl::string_view word : absl::StrSplit(devices, ',')) {
    if (int device = 0; absl::SimpleAtoi(word, &device) && device >= count)
      remarks.push_back(absl::StrCat("BRICK_DEVICES names GPU ", device, ", which is not there"));
  }
}

}  // namespace

Check CheckSettings(const Answers& probe) {
  std::vector<std::string> remarks;
  for (const auto& [name, value] : probe.lines) {
    if (name == ring::probe::kComplaint) remarks.push_back(value);
  }
  AddUnknownNames(remarks);
  AddAbsentDevices(probe, remarks);
  const std::string python = Variable("BRICK_PYTHON");
  if (std::ranges::count(std::array{"", "on", "off", "ops", "tensors"}, python) == 0)
    remarks.push_back("BRICK_PYTHON must be on, off, ops or tensors, not '" + python + "'");
  if (Variable("BRICK_GPU") == "off") remarks.emplace_back("BRICK_GPU=off hides GPU work");
  if (Variable("BRICK_START") == "paused")
    remarks.emplace_back("BRICK_START=paused records nothing until capture is resumed");
  if (remarks.empty()) return {kOk, "No BRICK_* variable is wrong"};
  return {kWarning, absl::StrJoin(remarks, ". "),
          "Correct or unset what you did not mean. `brickctl run --help` lists the values."};
}

}  // namespace brick::cli::doctor

// The test host does the steps that its arguments name, in order: `host init flood:1000 sync`.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace host {

// What follows the step's name, split at colons.
struct Arguments {
  std::vector<std::string> words;

  const std::string& operator[](size_t index) const { return words.at(index); }
  int64_t Number(size_t index) const { return std::stoll(words.at(index)); }
};

using Steps = std::map<std::string, void (*)(const Arguments&)>;

Steps CodeSteps();
void LaunchFor(const std::string& name, int64_t milliseconds);

Steps CudaSteps();
Steps NcclSteps();
Steps CuptiSteps();
Steps FeatureSteps();
Steps GraphSteps();
Steps MemorySteps();
Steps NvtxSteps();
Steps ProcessSteps();
Steps StreamSteps();

// Ends the host with status 70 unless the condition holds.
void Expect(bool condition, const char* what);

// The stream that graphs are captured on.
CUstream Stream();

// The kernel of this name in the latest module or library, or else one with two 8-byte parameters.
CUfunction KernelWithParameters(const std::string& name);

// `name` is copied.
void Launch(const std::string& name, CUstream stream = nullptr);

// Launches k0 to k6 in turn, each inside the ranges "outer" and r0 to r6 to match.
void Flood(int64_t launches, CUstream stream = nullptr);

}  // namespace host

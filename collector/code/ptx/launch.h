#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace brick::ptx {

inline constexpr double kMaxThreadsPerBlock = 1024;
inline constexpr uint64_t kMaxParameterBytes = 1 << 16;

// What a kernel's code is prepared for. Each needs other instructions of it.
enum class Purpose : uint8_t { kWork, kRequests };

struct Parameter {
  std::string name = {};
  std::string type = {};  // As declared: "u64", "f32", or "b8[48]" for a struct.
  uint32_t size = 0;
  uint32_t offset = 0;  // In the packed parameter buffer.
};

struct Argument {
  std::string bytes = {};  // Empty if unknown.
};

// By offset in the packed parameters.
using UsedBytes = std::vector<bool>;

struct KernelLaunch {
  std::array<uint32_t, 3> grid = {1, 1, 1};
  std::array<uint32_t, 3> block = {1, 1, 1};
  std::vector<Argument> arguments = {};  // One for each parameter. Missing ones are unknown.
  std::array<uint32_t, 3> cluster = {};  // Zeros if unknown, or if the kernel states its own.
};

// Cuts a buffer of packed parameters into the arguments. Those past its end stay unknown.
inline std::vector<Argument> Unpack(const std::string& buffer,
                                    const std::vector<Parameter>& parameters) {
  std::vector<Argument> arguments;
  for (const Parameter& parameter : parameters) {
    const bool fits = size_t{parameter.offset} + parameter.size <= buffer.size();
    arguments.push_back({fits ? buffer.substr(parameter.offset, parameter.size) : ""});
  }
  return arguments;
}

}  // namespace brick::ptx

// The rules of `brickctl check`, from flags or from a file.
#pragma once

#include <absl/status/status.h>
#include <absl/strings/string_view.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

namespace brick {

struct GateRule {
  enum Type {
    kMinRate,
    kMaxCv,
    kMinSpeedup,
    kMaxRegression,
    kStretchSpeedup,
    kMaxBrickTime,
    kMaxKernelTime,
    kMaxCategoryShare,
    kMaxIdleShare,
    kMaxMemory,
    kMaxSyncs,
    kMaxCopies,
    kNoUnexpectedHotspots,
    // These two only serve the others.
    kBaseline,
    kCounter,
  };
  struct Syntax {
    const char* name;
    const char* value;  // Empty if it takes none.
    const char* help;
  };
  // In the order of Type.
  static constexpr auto kSyntax = std::to_array<Syntax>({
      {"min-rate", "[COUNTER=]N", "The least steps a second, or the least rate of a counter"},
      {"max-cv", "SHARE", "The most variation (CV) of the step's time, as in 0.05 or 5%"},
      {"min-speedup", "N", "The least speedup over each --baseline"},
      {"max-regression", "SHARE", "How much longer a step may take than in each --baseline"},
      {"stretch-speedup", "N",
       "A speedup to aim for. Missing it prints PENDING, and only an incomplete run fails"},
      {"max-brick-time", "NAME=TIME", "A brick's GPU time a step, as in Attention=2ms"},
      {"max-kernel-time", "NAME=TIME",
       "The GPU time a step of the kernels whose name contains NAME"},
      {"max-category-share", "NAME=SHARE", "A category's share of GPU time"},
      {"max-idle-share", "SHARE", "The GPUs' idle share"},
      {"max-memory", "SIZE", "Any device's peak memory, as in 20GB or 16GiB"},
      {"max-syncs", "N", "Syncs a step, implicit ones included"},
      {"max-copies", "N", "Copies a step"},
      {"no-unexpected-hotspots", "",
       "Fail if copies, launch overhead or supporting kernels take too large a share"},
      {"baseline", "[NAME=]FILE|RATE", "A run to compare with, or a stated rate"},
      {"counter", "NAME", "Rates are those of this counter, instead of steps"},
  });

  Type type = kMinRate;
  std::string subject;
  double limit = 0;  // In nanoseconds, bytes or shares of 1.
};

struct Gate {
  struct Baseline {
    std::string name;
    std::string file;
    std::optional<double> rate;  // Instead of a file.
  };

  // A relative file is taken to be in `folder`.
  absl::Status Add(absl::string_view rule, absl::string_view value, const std::string& folder = "");
  // Each RuleLine is a rule, as its flag without the dashes.
  absl::Status AddLines(absl::string_view text, const std::string& folder);
  // Refuses a gate that checks nothing, or that has a baseline for no rule.
  absl::Status Validate() const;

  std::vector<GateRule> rules;
  std::vector<Baseline> baselines;
  std::string counter;
};

// "5%", or a share of 1 such as "0.05". A bare number from 1 on may have meant either.
std::optional<double> ParseShare(absl::string_view text);

}  // namespace brick

#include "collector/code/ptx_lines.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include "collector/code/ptx_tokens.h"

namespace brick::code {
namespace {

bool IsACudaHeader(const std::string& path) {
  static const auto& pattern = *new RE2(
      R"(/include/(sm_\d+_|cuda|crt/|device_|math_|mma\.|cooperative_groups|cccl/)[^ ]*$)");
  return RE2::PartialMatch(path, pattern);
}

}  // namespace

PtxListing PtxListing::Parse(absl::string_view ptx, absl::string_view kernel) {
  const std::vector<absl::string_view> lines = absl::StrSplit(absl::StripSuffix(ptx, "\n"), '\n');
  absl::flat_hash_map<absl::string_view, std::string> files;
  for (const absl::string_view line : lines) {
    PtxTokens tokens(line);
    if (tokens.Next() != ".file") continue;
    std::string& path = files[tokens.Next()];
    path = std::string(absl::StripSuffix(absl::StripPrefix(tokens.Next(), "\""), "\""));
  }

  PtxListing listing;
  SourcePlace source;
  SourcePlace own_source;
  bool in_kernel = false;
  for (const absl::string_view line : lines) {
    PtxTokens tokens(line);
    absl::string_view word = tokens.Next();
    if (word == ".file") continue;
    if (word == ".loc") {
      source.file = files[tokens.Next()];
      if (source.file.empty() || !absl::SimpleAtoi(tokens.Next(), &source.line) || source.line == 0)
        source = {};
      // The compiler states the calling line before the line that it has inlined there.
      if (own_source.line == 0 || !IsACudaHeader(source.file)) own_source = source;
      if (in_kernel && listing.definition.line == 0) listing.definition = source;
      continue;
    }
    if (word == ".target") listing.target = std::string(tokens.Next());
    if (word == ".visible" || word == ".weak") word = tokens.Next();
    if (word == ".entry" || word == ".func") {
      in_kernel = word == ".entry" && tokens.Next() == kernel;
      source = own_source = {};
    }
    listing.lines.push_back({line, source, own_source});
  }
  return listing;
}

}  // namespace brick::code

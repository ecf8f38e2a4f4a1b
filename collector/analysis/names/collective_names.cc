#include "collector/analysis/names/collective_names.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>

#include <span>

namespace brick {
namespace {

constexpr auto kCollectiveWords = WordsOf(CollectiveKind());
constexpr auto kDistinctiveWords =
    std::span(kCollectiveWords).first(static_cast<size_t>(CollectiveKind::kReduce));

}  // namespace

std::string CollectiveOfCall(absl::string_view name) {
  std::string plain = absl::StrReplaceAll(name, {{"_", ""}});
  for (const char* word : kDistinctiveWords) {
    if (absl::StartsWith(plain, word)) return word;
  }
  return plain == "send" || plain == "recv" ? WordFor(CollectiveKind::kSendOrReceive) : plain;
}

std::string CollectiveOfKernel(const std::string& short_name) {
  const std::string plain = absl::StrReplaceAll(absl::AsciiStrToLower(short_name), {{"_", ""}});
  for (const char* word : kDistinctiveWords) {
    if (absl::StrContains(plain, word)) return word;
  }
  return short_name;
}

bool IsInShares(absl::string_view collective) {
  using enum CollectiveKind;
  const std::optional<CollectiveKind> kind = ValueFor<CollectiveKind>(collective);
  return kind == kAllGather || kind == kReduceScatter || kind == kAllToAll || kind == kGather ||
         kind == kScatter;
}

std::optional<double> BusFactorOf(absl::string_view collective, std::optional<double> ranks) {
  using enum CollectiveKind;
  const std::optional<CollectiveKind> kind = ValueFor<CollectiveKind>(collective);
  if (kind == kBroadcast || kind == kReduce || kind == kSendOrReceive) return 1;
  if (!ranks) return std::nullopt;
  const double others = (*ranks - 1) / *ranks;
  if (kind == kAllReduce) return 2 * others;
  return IsInShares(collective) ? std::optional(others) : std::nullopt;
}

}  // namespace brick

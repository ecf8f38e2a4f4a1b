#include "collector/analysis/diff/gate_rules.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>
#include <absl/time/time.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "collector/analysis/names/category.h"
#include "collector/base/rule_lines.h"

namespace brick {
namespace {

using enum GateRule::Type;

std::optional<double> ParseNumber(absl::string_view text) {
  double number = 0;
  return absl::SimpleAtod(text, &number) && std::isfinite(number) && number >= 0
             ? std::optional(number)
             : std::nullopt;
}

std::optional<double> ParseTime(absl::string_view text) {
  absl::Duration time;
  if (!absl::ParseDuration(text, &time) || time < absl::ZeroDuration() ||
      time == absl::InfiniteDuration())
    return std::nullopt;
  return absl::ToDoubleNanoseconds(time);
}

std::optional<double> ParseSize(absl::string_view text) {
  absl::ConsumeSuffix(&text, "B");
  const bool is_binary = absl::ConsumeSuffix(&text, "i");
  const size_t unit = text.empty() ? absl::string_view::npos
                                   : absl::string_view("KMGT").find(absl::ascii_toupper(
                                         static_cast<unsigned char>(text.back())));
  if (unit == absl::string_view::npos) return is_binary ? std::nullopt : ParseNumber(text);
  const std::optional<double> number = ParseNumber(text.substr(0, text.size() - 1));
  return number ? std::optional(*number * std::pow(is_binary ? 1024 : 1000, unit + 1))
                : std::nullopt;
}

std::optional<double> ParseLimit(GateRule::Type type, absl::string_view text) {
  switch (type) {
    case kMaxCv:
    case kMaxRegression:
    case kMaxCategoryShare:
    case kMaxIdleShare:
      return ParseShare(text);
    case kMaxBrickTime:
    case kMaxKernelTime:
      return ParseTime(text);
    case kMaxMemory:
      return ParseSize(text);
    case kNoUnexpectedHotspots:
      return text.empty() ? std::optional(0.0) : std::nullopt;
    default:
      return ParseNumber(text);
  }
}

bool UsesBaselines(const GateRule& rule) {
  return rule.type == kMinSpeedup || rule.type == kMaxRegression || rule.type == kStretchSpeedup;
}

absl::Status AddBaseline(absl::string_view value, const std::string& folder, Gate& gate) {
  const auto path = [&](absl::string_view file) {
    return (std::filesystem::path(folder) / std::string(file)).string();
  };
  std::error_code ignored;
  const size_t equals =
      std::filesystem::exists(path(value), ignored) ? absl::string_view::npos : value.find('=');
  const absl::string_view what = value.substr(equals + 1);
  const std::optional<double> rate = ParseNumber(what);
  if (what.empty() || rate == 0.0)
    return absl::InvalidArgumentError("baseline needs a file, or a rate above 0");
  gate.baselines.push_back({std::string(value.substr(0, equals)), rate ? "" : path(what), rate});
  return absl::OkStatus();
}

}  // namespace

std::optional<double> ParseShare(absl::string_view text) {
  const bool is_percent = absl::ConsumeSuffix(&text, "%");
  const std::optional<double> number = ParseNumber(text);
  if (!number || (!is_percent && *number >= 1)) return std::nullopt;
  return is_percent ? *number / 100 : *number;
}

absl::Status Gate::Add(absl::string_view rule, absl::string_view value, const std::string& folder) {
  const auto* syntax = std::ranges::find(GateRule::kSyntax, rule, &GateRule::Syntax::name);
  if (syntax == GateRule::kSyntax.end()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "'", rule, "' is not a rule. The rules are ",
        absl::StrJoin(GateRule::kSyntax, ", ",
                      [](std::string* out, const auto& known) { out->append(known.name); })));
  }
  const auto type = static_cast<GateRule::Type>(syntax - GateRule::kSyntax.begin());
  if (type == kBaseline) return AddBaseline(value, folder, *this);
  if (type == kCounter && !value.empty()) {
    counter = std::string(value);
    return absl::OkStatus();
  }
  const absl::string_view form = syntax->value;
  const size_t equals =
      form.find('=') == absl::string_view::npos ? absl::string_view::npos : value.rfind('=');
  const absl::string_view subject =
      equals == absl::string_view::npos ? "" : absl::StripAsciiWhitespace(value.substr(0, equals));
  const std::optional<double> limit =
      ParseLimit(type, absl::StripAsciiWhitespace(value.substr(equals + 1)));
  if (!limit || (subject.empty() && form.substr(0, 5) == "NAME=")) {
    return absl::InvalidArgumentError(
        absl::StrCat(rule, " needs ", form.empty() ? "no value" : form, ", not '", value, "'",
                     form.find("SHARE") != absl::string_view::npos  ? ": write 5% or 0.05"
                     : form.find("TIME") != absl::string_view::npos ? ": write 2ms or 150us"
                     : form == "SIZE"                               ? ": write 20GB or 16GiB"
                                                                    : ""));
  }
  if (type == kMaxCategoryShare && std::ranges::count(kCategoryNames, subject) == 0)
    return absl::InvalidArgumentError(absl::StrCat("'", subject,
                                                   "' is not a category. The categories are ",
                                                   absl::StrJoin(kCategoryNames, ", ")));
  rules.push_back({type, std::string(subject), *limit});
  return absl::OkStatus();
}

absl::Status Gate::AddLines(absl::string_view text, const std::string& folder) {
  return ForEachRuleLine(text, [&](const RuleLine& line) {
    const std::string whole = line.From(0);
    const absl::string_view words = absl::StripPrefix(whole, "--");
    const absl::string_view rule = words.substr(0, words.find_first_of(" \t="));
    const absl::string_view value = absl::StripAsciiWhitespace(words.substr(rule.size()));
    return Add(rule, absl::StripAsciiWhitespace(absl::StripPrefix(value, "=")), folder);
  });
}

absl::Status Gate::Validate() const {
  if (!baselines.empty() && std::ranges::none_of(rules, UsesBaselines))
    return absl::InvalidArgumentError(
        "a baseline needs --min-speedup, --max-regression or --stretch-speedup");
  if (rules.empty())
    return absl::InvalidArgumentError("give at least one rule, such as --min-rate 60 (see --help)");
  return absl::OkStatus();
}

}  // namespace brick

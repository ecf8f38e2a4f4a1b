#include "collector/analysis/user_rules.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include <algorithm>

namespace brick {

absl::Status UserRules::AddLine(absl::string_view line) {
  static const auto& form = *new RE2(R"((kernel|brick)\s+(\S+)\s+(.+))");
  std::string subject;
  std::string name;
  std::string text;
  if (!RE2::FullMatch(std::string(line), form, &subject, &name, &text)) {
    return absl::InvalidArgumentError(
        "a rule is `kernel KIND PATTERN` or `brick CATEGORY PATTERN`");
  }
  const bool is_kernel = subject == "kernel";
  const auto* last =
      is_kernel ? &kCategoryNames[static_cast<size_t>(Category::kTransfer)] : kCategoryNames.end();
  const auto* category = std::find(kCategoryNames.begin(), last, name);
  if (category == last) {
    return absl::InvalidArgumentError(
        absl::StrCat("'", name, "' is none of ", absl::StrJoin(kCategoryNames.begin(), last, " ")));
  }
  RE2::Options options(RE2::Quiet);
  options.set_case_sensitive(false);
  auto pattern = std::make_shared<const RE2>(text, options);
  if (!pattern->ok())
    return absl::InvalidArgumentError("the pattern has an error: " + pattern->error());
  (is_kernel ? kernels_ : bricks_)
      .push_back({static_cast<Category>(category - kCategoryNames.begin()), pattern});
  return absl::OkStatus();
}

absl::StatusOr<UserRules> UserRules::Parse(absl::string_view text) {
  UserRules rules;
  int number = 0;
  absl::ConsumePrefix(&text, "\xef\xbb\xbf");
  const std::string lines = absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
  for (absl::string_view line : absl::StrSplit(lines, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.front() == '#') continue;
    if (const absl::Status status = rules.AddLine(line); !status.ok()) {
      return absl::InvalidArgumentError(absl::StrCat(number, ": ", status.message()));
    }
  }
  return rules;
}

std::optional<Category> UserRules::Match(const std::vector<Rule>& rules, const std::string& name) {
  for (const Rule& rule : rules) {
    if (RE2::PartialMatch(name, *rule.pattern)) return rule.category;
  }
  return std::nullopt;
}

}  // namespace brick

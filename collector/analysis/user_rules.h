// The rules of a --rules file. They come before the built-in ones.
#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collector/analysis/category.h"

namespace re2 {
class RE2;
}

namespace brick {

class UserRules {
 public:
  // Each line is `kernel KIND PATTERN`, `brick CATEGORY PATTERN`, a comment after `#`, or empty. An
  // error starts with its line's number.
  static absl::StatusOr<UserRules> Parse(absl::string_view text);

  // The first rule whose pattern is found in the name, in any case.
  std::optional<Category> KindOf(const std::string& demangled) const {
    return Match(kernels_, demangled);
  }
  std::optional<Category> PartNamedBy(const std::string& brick) const {
    return Match(bricks_, brick);
  }

 private:
  struct Rule {
    Category category;
    std::shared_ptr<const re2::RE2> pattern;
  };

  absl::Status AddLine(absl::string_view line);
  static std::optional<Category> Match(const std::vector<Rule>& rules, const std::string& name);

  std::vector<Rule> kernels_;
  std::vector<Rule> bricks_;
};

}  // namespace brick

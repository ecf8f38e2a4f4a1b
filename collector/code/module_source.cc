#include "collector/code/module_source.h"

#include <re2/re2.h>

namespace brick::code {

absl::string_view ModuleSource::FieldOf(absl::string_view range_name) {
  constexpr absl::string_view kField = ", source = ";
  const size_t start = range_name.find(kField);
  if (start == absl::string_view::npos) return {};
  range_name.remove_prefix(start + kField.size());
  return range_name.substr(0, range_name.find(", op = "));
}

std::optional<ModuleSource> ModuleSource::Parse(absl::string_view field) {
  static const auto& form = *new RE2(R"((?s)(.+?):(\d+) ([^ ,]+)(?:, .*)?)", RE2::Latin1);
  ModuleSource source;
  if (!RE2::FullMatch({field.data(), field.size()}, form, &source.file, &source.line,
                      &source.function))
    return std::nullopt;
  return source;
}

}  // namespace brick::code

#include "collector/code/source_files.h"

#include <absl/strings/strip.h>
#include <sys/stat.h>

#include <algorithm>
#include <fstream>

namespace brick::code {
namespace {

constexpr size_t kMaxLineBytes = 400;
constexpr off_t kMaxFileBytes = 32 << 20;

}  // namespace

void SourceFiles::Want(const std::string& file, uint32_t line, uint32_t context, int64_t built_s) {
  if (file.empty() || line == 0 || line > INT32_MAX) return;
  for (uint32_t number = line - std::min(context, line - 1); number <= line + context; ++number) {
    if (!asked_.emplace(file, number).second) continue;
    Wanted& wanted = wanted_[file];
    wanted.lines.insert(number);
    wanted.built_s = built_s;
  }
}

// An editor may rewrite a file at any time, so it is read and not mapped.
std::vector<v1::SourceLines> SourceFiles::Take() {
  std::vector<v1::SourceLines> taken;
  for (const auto& [path, wanted] : std::exchange(wanted_, {})) {
    struct stat file {};
    if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode) || file.st_size == 0 ||
        file.st_size > kMaxFileBytes) {
      continue;
    }
    v1::SourceLines& lines = taken.emplace_back();
    lines.set_file(path);
    lines.set_is_newer(wanted.built_s != 0 && file.st_mtime > wanted.built_s);
    std::ifstream input(path);
    std::string line;
    for (uint32_t number = 1; number <= *wanted.lines.rbegin() && std::getline(input, line);
         ++number) {
      if (!wanted.lines.contains(number)) continue;
      lines.add_numbers(number);
      lines.add_lines(std::string(absl::StripSuffix(line, "\r").substr(0, kMaxLineBytes)));
    }
  }
  return taken;
}

}  // namespace brick::code

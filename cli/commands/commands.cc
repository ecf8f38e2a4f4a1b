#include "cli/commands/commands.h"

#include <unistd.h>

#include <cstdio>

#include "cli/text/format.h"
#include "collector/trace/file.h"

namespace brick::cli {

void Warn(const std::string& message) {
  std::fprintf(stderr, "brickctl: %s\n", Printable(message).c_str());
}

int Fail(const absl::Status& status) {
  Warn(std::string(status.message()));
  return kBadInput;
}

int Print(const std::string& text, int fd) {
  FILE* stream = fd == STDERR_FILENO ? stderr : stdout;
  if (std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0) {
    return 0;
  }
  return Fail(SystemError("cannot write the result"));
}

}  // namespace brick::cli

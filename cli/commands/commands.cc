#include "cli/commands/commands.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "cli/text/format.h"
#include "collector/trace/file.h"

namespace brick::cli {

void Warn(const std::string& message) {
  std::fprintf(stderr, "brickctl: %s\n", Printable(message).c_str());
}

void WarnOfLosses(const RunReader& run) {
  const RunIndex& index = run.index();
  const bool has_losses = std::ranges::any_of(index.streams, [](const IndexedStream& stream) {
    const v1::Progress& progress = stream.progress;
    return progress.state() != v1::Progress::STATE_EXITED || stream.missing_batches > 0 ||
           (progress.dropped_work() | progress.dropped_host() | progress.dropped_by_cupti() |
            progress.unknown_graph_work()) != 0;
  });
  if (has_losses || index.damaged_bytes > 0 || index.cut_off_bytes > 0) {
    Warn("this run is not whole, and `brickctl report` says what is missing");
  }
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

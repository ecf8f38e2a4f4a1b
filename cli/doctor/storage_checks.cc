// Whether a run would reach its collector and its file. Neither check leaves a run behind.
#include <absl/strings/str_cat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "cli/doctor/checks.h"
#include "collector/base/environment.h"
#include "collector/base/figures.h"
#include "collector/service/client/collector_address.h"
#include "collector/service/client/collector_client.h"
#include "collector/service/client/run_choice.h"
#include "collector/trace/model/versions.h"
#include "collector/trace/recorder_folder.h"

namespace brick::cli::doctor {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kLittleRoomBytes = 100'000'000;
constexpr const char* kChooseOutput = "Name a file that you can write, with BRICK_OUTPUT or -o.";

// A hold with no output tries the link, TLS, the token and the protocol, and stores nothing.
absl::StatusOr<std::string> Greet(const std::string& named, const std::string& directory) {
  absl::StatusOr<std::string> target = FindCollector(named, directory);
  if (!target.ok()) return target;
  v1::HoldRequest request;
  request.set_protocol_version(kProtocolVersion);
  HoldCall call(*target);
  const absl::StatusOr<v1::HoldReply> reply = call.Begin([&] { return request; });
  if (!reply.ok()) return reply.status();
  call.End().IgnoreError();
  return target;
}

// Why not, or empty. Only a real write finds every read-only mount and quota.
std::string WhyNotWritable(const fs::path& folder) {
  std::string name = folder / ".brick-doctor-XXXXXX";
  const int fd = mkstemp(name.data());
  if (fd < 0) return std::strerror(errno);
  unlink(name.c_str());
  std::string reason = write(fd, "", 1) == 1 ? "" : std::strerror(errno);
  close(fd);
  return reason;
}

}  // namespace

Check CheckCollector(const std::string& directory, absl::Duration timeout) {
  const std::string named = Variable("BRICK_COLLECTOR");
  const Answers answers = RunIsolated(timeout, [&](int fd) {
    absl::StatusOr<std::string> target = Greet(named, directory);
    // A self-started collector may be leaving just as it is found.
    if (named.empty() && absl::IsUnavailable(target.status())) target = Greet(named, directory);
    target.ok() ? Tell(fd, "target", *target)
                : Tell(fd, "error", std::string(target.status().message()));
  });
  if (const std::optional<std::string> target = answers.Get("target")) {
    return {kOk,
            (named.empty() ? "Your own collector, which writes your runs, answers at "
                           : "It answers at ") +
                *target,
            "", *target};
  }
  return {kFailed, answers.Get("error").value_or("It " + answers.mishap),
          named.empty() ? "Set XDG_RUNTIME_DIR to a folder of your own that can hold a socket."
                        : "Start `brickctl serve` there, with the same token and TLS, or unset "
                          "BRICK_COLLECTOR to use a collector of your own.",
          named};
}

Check CheckOutput(const std::string& directory) {
  const absl::StatusOr<RunChoice> run = ChooseRun(directory, getpid());
  if (!run.ok()) {
    return {kFailed, std::string(run.status().message()),
            "Correct that setting. `brickctl run --help` lists the values."};
  }
  if (run->output.empty())
    return {kWarning, "BRICK_OUTPUT=none stores nothing", "Unset it, unless you only watch."};
  const fs::path output = run->output;
  if (!Variable("BRICK_COLLECTOR").empty())
    return {kUnknown, "The collector decides where " + output.filename().string() + " goes"};

  const auto failure = [&](const std::string& reason) {
    return Check{kFailed, "Cannot write " + run->output + ": " + reason, kChooseOutput, output};
  };
  if (const std::string reason = WhyNotWritable(output.parent_path()); !reason.empty())
    return failure(reason);
  std::error_code error;
  const bool exists = fs::exists(output, error);
  const bool is_folder = fs::is_directory(output, error);
  const bool wants_folder = run->keep.time_ns() != 0 || run->keep.bytes() != 0;
  if (is_folder && !RecorderFolder::IsOne(output) && !(wants_folder && fs::is_empty(output, error)))
    return failure("it is a folder");
  if (exists && !is_folder && !fs::is_regular_file(output, error))
    return failure("it is not a regular file");
  if (exists && access(output.c_str(), R_OK | W_OK) != 0) return failure(std::strerror(errno));

  struct statvfs disk {};
  if (statvfs(output.parent_path().c_str(), &disk) != 0 || disk.f_blocks == 0)
    return {kOk, run->output + " can be written, and the free space is unknown", "", output};
  const auto free_bytes = static_cast<int64_t>(disk.f_bavail * disk.f_frsize);
  const std::string text =
      absl::StrCat(run->output, " can be written, with ", FormatBytes(free_bytes), " free");
  if (free_bytes >= kLittleRoomBytes) return {kOk, text, "", output};
  return {kWarning, text, "Make room, or bound the run with BRICK_KEEP_SIZE.", output};
}

}  // namespace brick::cli::doctor

#include <unistd.h>

#include "cli/commands/capture_flags.h"
#include "cli/commands/command.h"
#include "cli/commands/commands.h"
#include "cli/doctor/diagnose.h"
#include "cli/text/doctor_text.h"
#include "cli/text/json.h"

namespace brick::cli {
namespace {

// The settings of a capture come from the environment.
struct DoctorOptions {
  std::string python;  // With none, a native program is checked for.
  std::string timeout = "60s";
  bool json = false;
};

int Doctor(const DoctorOptions& options) {
  absl::Duration timeout;
  if ((!absl::ParseDuration(options.timeout, &timeout) &&
       !absl::ParseDuration(options.timeout + "s", &timeout)) ||
      timeout <= absl::ZeroDuration()) {
    return Fail(absl::InvalidArgumentError("--timeout needs a time such as 90s, not '" +
                                           options.timeout + "'"));
  }
  const v1::Diagnosis diagnosis = doctor::Diagnose(options.python, timeout);
  const std::string text =
      options.json ? ToJson(diagnosis) : DoctorText(diagnosis, Style::For(STDOUT_FILENO));
  if (const int status = Print(text, STDOUT_FILENO)) return status;
  return diagnosis.ok() ? 0 : 1;
}

}  // namespace

void AddDoctor(const Command::Group& group) {
  Command command(group, "doctor", "Check that capture can work here, and say what to fix",
                  "--python -o runs/first.pb");
  auto options = std::make_shared<DoctorOptions>();
  command.app().add_flag(
      "--python{python3}", options->python,
      "Check inside Python, after it has imported PyTorch. =FILE names the interpreter (python3)");
  for (const Setting& setting : {kOutput, kCollector, kTokenFile, kAuthorities, kCupti})
    AddVariable(command, setting);
  command.Option("--timeout", "TIME", options->timeout,
                 "How long to wait for the driver and CUPTI, and for the collector (60s)");
  command.Json(options->json);
  command.Does([options] { return Doctor(*options); });
}

}  // namespace brick::cli

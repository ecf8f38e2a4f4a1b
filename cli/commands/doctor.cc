#include "cli/commands/doctor.h"

#include <unistd.h>

#include "cli/commands/commands.h"
#include "cli/doctor/diagnose.h"
#include "cli/text/doctor_text.h"
#include "cli/text/json.h"

namespace brick::cli {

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

}  // namespace brick::cli

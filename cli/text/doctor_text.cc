#include "cli/text/doctor_text.h"
#include "collector/analysis/names/vocabulary.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <vector>

namespace brick::cli {

std::string DoctorText(const v1::Diagnosis& diagnosis, const Style& style) {
  std::string text;
  std::vector<std::string> failed;
  for (const v1::Diagnosis::Check& check : diagnosis.checks()) {
    const bool has_failed = check.status() == CheckStatus::kFailed;
    if (has_failed) failed.push_back(check.name());
    const std::string label = absl::StrFormat(
        "%-9s%-11s", has_failed ? absl::AsciiStrToUpper(check.status()) : check.status(),
        check.name());
    text += style.Paragraph(label, check.text() + ".");
    if (check.has_advice()) text += style.Paragraph(std::string(label.size(), ' '), check.advice());
  }
  return text + "\n" +
         style.Heading(failed.empty() ? "No check failed."
                                      : "Failed: " + absl::StrJoin(failed, ", ") + ".");
}

}  // namespace brick::cli

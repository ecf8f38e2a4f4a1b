#include "cli/text/check_text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <cmath>

#include "cli/text/format.h"
#include "collector/analysis/names/vocabulary.h"

namespace brick::cli {
namespace {

using Rule = v1::Check::Rule;

std::string InUnit(double value, const std::string& unit, int digits) {
  const auto number = [&](double scaled) {
    return std::abs(scaled) >= 1e3 && digits <= 4 ? absl::StrFormat("%.0f", scaled)
                                                  : absl::StrFormat("%.*g", digits, scaled);
  };
  if (unit == RuleUnit::kNs)
    return value >= 1e9   ? number(value / 1e9) + " s"
           : value >= 1e6 ? number(value / 1e6) + " ms"
                          : number(value / 1e3) + " us";
  if (unit == RuleUnit::kBytes)
    return value >= 1e9   ? number(value / 1e9) + " GB"
           : value >= 1e6 ? number(value / 1e6) + " MB"
           : value >= 1e3 ? number(value / 1e3) + " kB"
                          : number(value) + " B";
  if (unit == RuleUnit::kShare) return number(100 * value) + "%";
  return number(value) + (unit == RuleUnit::kPerS ? "/s" : unit == RuleUnit::kTimes ? "x" : "");
}

// With as many digits as tell the two apart.
std::pair<std::string, std::string> Figures(const Rule& rule) {
  const bool is_unmet = rule.status() == RuleStatus::kFail || rule.status() == RuleStatus::kPending;
  int digits = 4;
  while (is_unmet && digits < 10 &&
         InUnit(rule.measured(), rule.unit(), digits) == InUnit(rule.limit(), rule.unit(), digits))
    ++digits;
  const bool is_minimum = rule.unit() == RuleUnit::kPerS || rule.unit() == RuleUnit::kTimes;
  return {rule.has_measured() ? InUnit(rule.measured(), rule.unit(), digits) : "unknown",
          (is_minimum ? "at least " : "at most ") + InUnit(rule.limit(), rule.unit(), digits)};
}

std::string NameOf(const Rule& rule) {
  return Printable(absl::StrCat(rule.rule(), rule.has_subject() ? " " : "", rule.subject()));
}

int64_t CountOf(const v1::Check& check, const std::string& status) {
  return std::ranges::count(check.rules(), status, &Rule::status);
}

std::string StepsOf(const v1::Check& check) {
  if (!check.has_steps()) return "";
  return absl::StrCat(
      ", ", Counted(check.steps(), "step", "steps"),
      check.warm_up_steps() > 0
          ? " after " + Counted(check.warm_up_steps(), "warm-up step", "warm-up steps")
          : "");
}

std::string Xml(const std::string& text) {
  return absl::StrReplaceAll(Printable(text), {{"&", "&amp;"},
                                               {"<", "&lt;"},
                                               {">", "&gt;"},
                                               {"\"", "&quot;"},
                                               {"\uFFFE", "?"},
                                               {"\uFFFF", "?"}});
}

}  // namespace

std::string CheckText(const v1::Check& check, const Style& style) {
  size_t name_columns = 0;
  for (const Rule& rule : check.rules())
    name_columns = std::max(name_columns, Columns(NameOf(rule)));
  std::string text;
  for (const Rule& rule : check.rules()) {
    const auto [measured, limit] = Figures(rule);
    const std::string status = absl::StrFormat("%-9s", absl::AsciiStrToUpper(rule.status()));
    absl::StrAppend(&text, rule.status() == RuleStatus::kFail ? style.Bold(status) : status,
                    NameOf(rule), std::string(name_columns - Columns(NameOf(rule)), ' '),
                    absl::StrFormat("  %10s  %s", measured, limit),
                    rule.has_reason() ? "  (" + Printable(rule.reason()) + ")" : "", "\n");
  }
  for (const std::string& warning : check.warnings()) {
    const auto has_said_it = [&](const Rule& rule) {
      return rule.has_reason() && warning.ends_with(rule.reason() + ".");
    };
    if (std::ranges::none_of(check.rules(), has_said_it)) text += style.Warning(warning);
  }
  const int64_t failed = CountOf(check, WordFor(RuleStatus::kFail));
  const int64_t rules = failed + CountOf(check, WordFor(RuleStatus::kPass));
  return absl::StrCat(
      text, "\n", style.Bold(check.passed() ? "PASSED" : "FAILED"), "   ", Printable(check.file()),
      StepsOf(check), ": ",
      rules == 0       ? "it has only --stretch-speedup, and missing that is no failure"
      : check.passed() ? Counted(rules, "rule holds", "rules hold")
                       : absl::StrCat(failed, " of ", Counted(rules, "rule", "rules"), " failed"),
      "\n");
}

std::string CheckJunit(const v1::Check& check) {
  std::string xml = absl::StrFormat(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"brickctl "
      "check %s\" tests=\"%d\" failures=\"%d\" errors=\"0\" skipped=\"%d\">\n",
      Xml(check.file()), check.rules_size(), CountOf(check, WordFor(RuleStatus::kFail)),
      CountOf(check, WordFor(RuleStatus::kPending)));
  for (const Rule& rule : check.rules()) {
    const auto [measured, limit] = Figures(rule);
    const std::string message = Xml(absl::StrCat(measured, ", and must be ", limit,
                                                 rule.has_reason() ? ": " : "", rule.reason()));
    absl::StrAppend(
        &xml, "    <testcase classname=\"brick\" name=\"", Xml(NameOf(rule)), "\">\n      ",
        rule.status() == RuleStatus::kFail      ? "<failure message=\"" + message + "\"/>"
        : rule.status() == RuleStatus::kPending ? "<skipped message=\"" + message + "\"/>"
                                                : "<system-out>" + message + "</system-out>",
        "\n    </testcase>\n");
  }
  return xml + "  </testsuite>\n</testsuites>\n";
}

}  // namespace brick::cli

#include "collector/analysis/compare/compare.h"
#include "cli/commands/command.h"
#include "cli/commands/report_flags.h"

#include <unistd.h>

#include "cli/commands/commands.h"
#include "cli/text/compare_text.h"
#include "cli/text/json.h"
#include "collector/base/utf8.h"
#include "collector/trace/import/open_trace.h"

namespace brick::cli {
namespace {

struct CompareOptions {
  std::string a = "run.pb";
  std::string b;  // With none, the tensors of `a` are listed.
  double tolerance = 0.01;
  std::optional<size_t> top;
  bool json = false;
};

constexpr int kDiverged = 1;
constexpr size_t kListedTensors = 40;

Style StyleOf(const CompareOptions& options, size_t top) {
  Style style = Style::For(STDOUT_FILENO);
  style.top = options.top.value_or(top);
  style.top_is_exact = options.top.has_value();
  return style;
}

int List(const TensorLog& log, const CompareOptions& options) {
  const v1::TensorList list = ListTensors(log);
  return Print(options.json ? ToJson(list)
                            : TensorListText(list, options.a, StyleOf(options, kListedTensors)),
               STDOUT_FILENO);
}

std::string WhyNothingMatched(const v1::Comparison& comparison, const TensorLog& a,
                              const TensorLog& b, const CompareOptions& options) {
  if (a.entries().empty() || b.entries().empty())
    return (a.entries().empty() ? options.a : options.b) +
           " has no tensors: log some with brick_log_f32, from <brick/brick.h>";
  return comparison.skipped().empty() ? "no tensor has the same name and position in both runs"
                                      : "every tensor that both runs have was skipped";
}

int Compare(const CompareOptions& options) {
  if (!(options.tolerance >= 0) || options.tolerance > 1e9)
    return Fail(absl::InvalidArgumentError(
        "--tolerance is a relative distance of 0 or more, such as 0.01"));
  const absl::StatusOr<RunReader> a_run = OpenTrace(options.a);
  if (!a_run.ok()) return Fail(a_run.status());
  const absl::StatusOr<TensorLog> a = TensorLog::Read(*a_run);
  if (!a.ok()) return Fail(a.status());
  if (options.b.empty()) return List(*a, options);
  const absl::StatusOr<RunReader> b_run = OpenTrace(options.b);
  if (!b_run.ok()) return Fail(b_run.status());
  const absl::StatusOr<TensorLog> b = TensorLog::Read(*b_run);
  if (!b.ok()) return Fail(b.status());

  const v1::Comparison comparison =
      brick::Compare(*a, ValidUtf8(options.a), *b, ValidUtf8(options.b), options.tolerance);
  if (const int status = Print(options.json ? ToJson(comparison)
                                            : ComparisonText(comparison, options.a, options.b,
                                                             StyleOf(options, Style().top)),
                               STDOUT_FILENO))
    return status;
  if (comparison.matched() == 0)
    return Fail(absl::NotFoundError(WhyNothingMatched(comparison, *a, *b, options)));
  return comparison.has_first_divergence() ? kDiverged : 0;
}

}  // namespace

void AddCompare(const Command::Group& group) {
  Command command(group, "compare", "Find where two runs' tensors first differ",
                  "cpu.pb gpu.pb --tolerance 0.01");
  auto options = std::make_shared<CompareOptions>();
  const CLI::Option* file = command.Argument(
      "reference", options->a,
      "The run with the right values. If no other is given, its tensors are listed (run.pb)");
  command.Argument("other", options->b, "The run to check");
  command.Option("--tolerance", "N", options->tolerance,
                 "The largest relative distance between two tensors that passes (0.01)");
  command.Top(options->top);
  command.Json(options->json);
  command.Does(Reading(file, [options] { return Compare(*options); }));
}

}  // namespace brick::cli

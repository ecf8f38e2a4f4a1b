#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "cli/commands/command.h"
#include "cli/commands/commands.h"
#include "cli/commands/report_flags.h"
#include "cli/text/csv.h"
#include "cli/text/json.h"
#include "cli/text/roofline_plot.h"
#include "cli/text/roofline_text.h"

namespace brick::cli {
namespace {

int Roofline(const ReportOptions& options, const std::string& svg_path) {
  for (const std::string& input : options.files) {
    if (std::error_code ignored; std::filesystem::equivalent(input, svg_path, ignored))
      return Fail(absl::InvalidArgumentError("--svg would overwrite the input " + input));
  }
  const absl::StatusOr<v1::Report> report = ReadReport(options);
  if (!report.ok()) return Fail(report.status());
  const Style style = StyleOf(options, STDOUT_FILENO);
  if (!svg_path.empty()) {
    std::ofstream file(svg_path);
    file << RooflineSvg(*report, style.RowsShown(static_cast<size_t>(report->intensity_size())));
    if (!file.flush()) return Fail(SystemError("cannot write " + svg_path));
  }
  if (options.IsJson())
    return Print(
        ToJson(*report, {"schema_version", "quality", "intensity", "roofline", "collectives"}),
        STDOUT_FILENO);
  for (const std::string& warning : report->quality().warnings()) Warn(warning);
  return Print(
      options.format == Format::kCsv ? ToCsv(*report, {"intensity"}) : RooflineText(*report, style),
      STDOUT_FILENO);
}

}  // namespace

void AddRoofline(const Command::Group& group) {
  Command command(group, "roofline", "Place kernels and bricks on the roofline",
                  "run.pb --brick Attention --svg roofline.svg");
  auto options = std::make_shared<ReportOptions>();
  const CLI::Option* files = AddReportOptions(command, *options);
  auto svg_path = std::make_shared<std::string>();
  command.Option("--svg", "FILE", *svg_path, "Also draw it into this file");
  command.Does(Reading(files, [options, svg_path] { return Roofline(*options, *svg_path); }));
}

}  // namespace brick::cli

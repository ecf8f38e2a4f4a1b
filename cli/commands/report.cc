#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <unistd.h>

#include <filesystem>

#include "cli/commands/command.h"
#include "cli/commands/commands.h"
#include "cli/commands/inputs.h"
#include "cli/commands/progress_line.h"
#include "cli/commands/report_flags.h"
#include "cli/html/explorer.h"
#include "cli/text/format.h"
#include "cli/text/report_text.h"
#include "collector/analysis/report/analyze.h"
#include "collector/analysis/report/earlier.h"
#include "collector/export/output.h"
#include "collector/trace/import/open_trace.h"
#include "collector/trace/recorder_folder.h"

namespace brick::cli {
namespace {

struct HtmlOptions {
  std::string output;
  int64_t max_events = 1'200'000;
};

// The files, and what was chosen of them.
std::string TitleOf(const ReportOptions& options) {
  std::string title = options.files.size() > 2 ? absl::StrCat(options.files[0], " and ",
                                                              options.files.size() - 1, " more")
                                               : absl::StrJoin(options.files, ", ");
  for (const auto& [words, value] :
       {std::pair{"from ", options.from},
        {"to ", options.to},
        {"the last ", options.last},
        {"steps ", options.steps},
        {"GPU ", absl::StrJoin(options.devices, ",")},
        {"only bricks with ", options.brick},
        {"only kernels with ", options.kernel},
        {"only work from ", options.min_us > 0 ? absl::StrCat(options.min_us, " us") : ""}}) {
    if (!value.empty()) absl::StrAppend(&title, " | ", words, value);
  }
  return title;
}

absl::StatusOr<RunReader> OpenInputs(const ReportOptions& options, const ReportRequest& request,
                                     ProgressLine& progress,
                                     std::optional<StoredPart> answer = {}) {
  absl::StatusOr<RunReader> run = OpenJob(options.files, progress.For("Reading"), answer);
  if (!run.ok()) return run;
  run = EventsFor(*std::move(run), request);
  run->set_on_progress(progress.For("Analysing"));
  return run;
}

absl::StatusOr<std::unique_ptr<Output>> OpenPage(const std::string& path,
                                                 std::vector<std::string> inputs) {
  // A page may stand in a folder of traces, where its name is not taken for one.
  std::erase_if(inputs, [&](const std::string& input) {
    std::error_code error;
    return path.ends_with(".html") && std::filesystem::is_directory(input, error) &&
           !RecorderFolder::IsOne(input);
  });
  absl::StatusOr<std::unique_ptr<Output>> output = Output::Open(path, inputs, /*gzip=*/false);
  if (output.ok() && (*output)->IsTerminal())
    return absl::InvalidArgumentError("a page is not for a terminal: give --html a file");
  return output;
}

int Report(const ReportOptions& options) {
  // Freeing a trace's report would take a twentieth of the time, so it stays until the exit.
  static const absl::StatusOr<v1::Report>* report = nullptr;
  report = new absl::StatusOr<v1::Report>(ReadReport(options));
  return report->ok() ? PrintReport(**report, options, STDOUT_FILENO) : Fail(report->status());
}

int ReportHtml(const ReportOptions& options, const HtmlOptions& html) {
  const absl::StatusOr<ReportRequest> request = RequestOf(options);
  if (!request.ok()) return Fail(request.status());
  if (html.output.empty()) return Fail(absl::InvalidArgumentError("--html needs a file's name"));
  const bool is_stdout = html.output == "-" || html.output == "/dev/stdout";
  const absl::StatusOr<std::unique_ptr<Output>> output =
      OpenPage(is_stdout ? "" : html.output, options.files);
  if (!output.ok()) return Fail(output.status());
  ReportOptions summarised = options;
  summarised.from = summarised.to = summarised.last = "";
  ProgressLine progress;
  const absl::StatusOr<RunReader> run = OpenInputs(options, *request, progress);
  const absl::StatusOr<ExplorerPage> page =
      run.ok() ? BuildExplorer(*run, *request, TitleOf(summarised), html.max_events) : run.status();
  progress.Erase();
  if (!page.ok()) return Fail(page.status());
  (*output)->Write(page->html);
  if (const absl::StatusOr<int64_t> bytes = (*output)->Commit(); !bytes.ok())
    return Fail(bytes.status());
  WarnOfLosses(*run);
  if (is_stdout) return 0;
  return Print(
      absl::StrCat("Wrote ", Printable(html.output), ": ", FormatBytes(std::ssize(page->html)),
                   ", with the events of ", page->scope, "\n"),
      STDOUT_FILENO);
}

}  // namespace

absl::StatusOr<v1::Report> ReadReport(const ReportOptions& options) {
  const absl::StatusOr<ReportRequest> request = RequestOf(options);
  if (!request.ok()) return request.status();
  ProgressLine progress;
  const absl::StatusOr<RunReader> run =
      OpenInputs(options, *request, progress, StoredPart::kSummary);
  absl::StatusOr<v1::Report> report = run.ok() ? Analyze(*run, *request) : run.status();
  progress.Erase();
  return report;
}

Style StyleOf(const ReportOptions& options, int fd) {
  Style style = options.format == Format::kMarkdown ? Style{.markdown = true} : Style::For(fd);
  style.in_full = !options.sections.empty();
  style.top_is_exact = options.top.has_value();
  style.top = options.top.value_or(style.top);
  return style;
}

int PrintReport(const v1::Report& report, const ReportOptions& options, int fd) {
  if (options.IsJson()) return Print(ReportJson(report, options.sections), fd);
  if (options.format == Format::kCsv) return Print(ReportCsv(report, options.sections), fd);
  return Print(ReportText(report, TitleOf(options), StyleOf(options, fd), options.sections), fd);
}

void AddReport(const Command::Group& group) {
  Command command(group, "report", "Say why a job is slow, and what to do",
                  "run.pb --steps 2: --section findings,kernels");
  auto options = std::make_shared<ReportOptions>();
  const CLI::Option* files = AddReportOptions(command, *options);
  const auto names = SectionNames();
  const std::vector<std::string> sections(names.begin(), names.end());
  command
      .Option("--section", "LIST", options->sections,
              "Only these sections, out of: " + absl::StrJoin(sections, ", "))
      ->delimiter(',')
      ->check(Command::OneOf(sections));
  auto html = std::make_shared<HtmlOptions>();
  CLI::Option* page =
      command
          .Option("--html", "FILE", html->output, "Write a page with a timeline, instead of text")
          ->excludes("--format", "--json", "--section", "--top");
  command.Option("--max-events", "N", html->max_events, "The most events in that page (1200000)")
      ->check(Command::Explained(CLI::Range(100, 20'000'000), "a number from 100 to 20000000"))
      ->needs(page);
  command.Does(Reading(files, [options, html, page] {
    return page->empty() ? Report(*options) : ReportHtml(*options, *html);
  }));
}

}  // namespace brick::cli

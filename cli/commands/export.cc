#include <absl/strings/str_cat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "cli/commands/command.h"
#include "cli/commands/commands.h"
#include "cli/commands/progress_line.h"
#include "cli/commands/report_flags.h"
#include "cli/text/format.h"
#include "collector/export/chrome_file.h"
#include "collector/export/formats.h"
#include "collector/export/summaries/summaries.h"
#include "collector/trace/import/open_trace.h"

namespace brick::cli {
namespace {

enum class ExportFormat { kChrome, kPprof, kFolded, kSqlite, kSummaries };
constexpr auto WordsOf(ExportFormat /*any*/) {
  return std::array{"chrome", "pprof", "folded", "sqlite", "summaries"};
}

struct ExportOptions {
  std::string file = "run.pb";
  ExportFormat format = ExportFormat::kChrome;
  std::string output;  // With none, stdout.
  std::vector<std::string> by;
  std::optional<int64_t> pid;
  std::optional<int32_t> rank;
  bool json = false;
};

absl::StatusOr<RunReader> ChosenProcesses(const RunReader& run, const ExportOptions& options) {
  const RunIndex& all = run.index();
  RunIndex chosen = all;
  chosen.streams.clear();
  std::vector<std::optional<size_t>> places;
  for (const IndexedStream& stream : all.streams) {
    const v1::Process& process = stream.process;
    places.emplace_back();
    if ((options.pid && process.pid() != *options.pid) ||
        (options.rank && (!process.has_rank() || process.rank() != *options.rank)))
      continue;
    places.back() = chosen.streams.size();
    chosen.streams.push_back(stream);
  }
  if (chosen.streams.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(options.file, " has no such process: `brickctl report --json` lists them"));
  }
  std::erase_if(chosen.batches, [&](const IndexedBatch& batch) {
    return !places[all.dictionaries[batch.dictionary].stream];
  });
  // A dictionary is read only for its batches.
  for (IndexedDictionary& dictionary : chosen.dictionaries)
    dictionary.stream = places[dictionary.stream].value_or(0);
  return run.With(std::move(chosen));
}

std::vector<GpuProfile::Level> LevelsOf(const std::vector<std::string>& words) {
  using enum GpuProfile::Level;
  if (words.empty()) return {kBrick, kStack};
  std::vector<GpuProfile::Level> levels;
  levels.reserve(words.size());
  for (const std::string& word : words)
    levels.push_back(word == "process" ? kProcess : word == "brick" ? kBrick : kStack);
  return levels;
}

absl::StatusOr<int64_t> Write(const ExportOptions& options, const std::string& path) {
  using enum ExportFormat;
  const bool is_profile = options.format == kPprof || options.format == kFolded;
  const bool is_database = options.format == kSqlite || options.format == kSummaries;
  if (options.format == kSummaries && (options.pid || options.rank))
    return absl::InvalidArgumentError(
        "--format summaries always writes all processes: choose among them in SQL");
  if (!is_profile && !options.by.empty())
    return absl::InvalidArgumentError("--by is only for the formats pprof and folded");
  if (path.empty() && options.json) return absl::InvalidArgumentError("--json needs -o FILE");
  // SQLite would apply the older database's pages to the new one.
  for (const char* suffix : {"-wal", "-journal"}) {
    if (is_database && !path.empty() && access((path + suffix).c_str(), F_OK) == 0) {
      return absl::InvalidArgumentError(absl::StrCat("cannot write ", path, ": it is in use, as ",
                                                     path, suffix, " is beside it"));
    }
  }
  const bool gzip = options.format == kPprof || path.ends_with(".gz");
  const absl::StatusOr<std::unique_ptr<Output>> opened = Output::Open(path, {options.file}, gzip);
  if (!opened.ok()) return opened.status();
  Output& output = **opened;
  if (output.IsTerminal() && options.format != kFolded)
    return absl::InvalidArgumentError("this format is not for a terminal: add -o FILE");

  ProgressLine progress;
  absl::StatusOr<RunReader> run = OpenJob({options.file}, progress.For("Reading"));
  if (run.ok() && (options.pid || options.rank)) run = ChosenProcesses(*run, options);
  if (!run.ok()) return run.status();
  run->set_on_progress(progress.For("Exporting"));
  if (is_profile) {
    const GpuProfile profile = GpuProfile::Of(*run, LevelsOf(options.by));
    progress.Erase();
    if (profile.samples.empty()) Warn("this run has no GPU time");
    options.format == kPprof ? WritePprof(profile, output) : WriteFolded(profile, output);
  } else if (options.format == kChrome) {
    WriteChrome(*run, output);
  } else if (options.format == kSqlite) {
    if (absl::Status status = WriteSqlite(*run, output); !status.ok()) return status;
  } else {
    const absl::StatusOr<SummariesWritten> written = WriteSummaries(*run, output);
    if (!written.ok()) return written.status();
    progress.Erase();
    if (written->has_holes)
      Warn(
          "the flight recorder deleted events that it had not summarised, so these totals lack "
          "some");
  }
  progress.Erase();
  WarnOfLosses(*run);
  return output.Commit();
}

int Export(const ExportOptions& options) {
  const bool is_stdout = options.output == "-" || options.output == "/dev/stdout";
  const std::string path = is_stdout ? "" : options.output;
  const absl::StatusOr<int64_t> bytes = Write(options, path);
  if (!bytes.ok()) return Fail(bytes.status());
  if (path.empty()) return 0;
  return Print(options.json
                   ? absl::StrCat(R"({"output": )", Quoted(path), R"(, "format": )",
                                  Quoted(WordFor(options.format)), R"(, "bytes": )", *bytes, "}\n")
                   : absl::StrCat("Wrote ", Printable(path), ": ", FormatBytes(*bytes), "\n"),
               STDOUT_FILENO);
}

}  // namespace

void AddExport(const Command::Group& group) {
  using enum ExportFormat;
  Command command(group, "export", "Write a run for Perfetto, pprof or SQL",
                  "run.pb --format chrome -o trace.json.gz");
  auto options = std::make_shared<ExportOptions>();
  const CLI::Option* file = command.Argument("file", options->file, kOneJob);
  command
      .Choice(
          "--format", {kChrome, kPprof, kFolded, kSqlite, kSummaries}, options->format,
          "What to write. summaries is a small SQLite file of totals for each step and interval")
      ->required();
  CLI::Option* output = command.Option("-o,--output", "FILE", options->output,
                                       "Write here instead of to stdout. A .gz is compressed");
  command
      .Option("--by", "LIST", options->by,
              "The frames above a kernel in pprof and folded, out of: process, brick, stack "
              "(brick,stack)")
      ->delimiter(',')
      ->check(Command::OneOf({"process", "brick", "stack"}));
  command.Pid(options->pid);
  command.Option("--rank", "N", options->rank, "Only this rank");
  command.Flag("--json", options->json, "Print the file's name and size as JSON")->needs(output);
  command.Does(Reading(file, [options] { return Export(*options); }));
}

}  // namespace brick::cli

// The flags of the commands that read runs, traces and code.
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <unistd.h>

#include <cerrno>

#include "cli/commands/commands.h"
#include "cli/commands/dataflow.h"
#include "cli/commands/export.h"
#include "cli/text/report_text.h"
#include "cli/usage/command.h"
#include "collector/diff/gate_rules.h"

namespace brick::cli {
namespace {

constexpr const char* kOneInput = "A run, a PyTorch trace or an nsys export (run.pb)";
constexpr const char* kStepName = "The ranges that are steps";
constexpr const char* kCategoryRules = "More rules for kinds and categories";
constexpr const char* kFocus = "Only the bricks or kernels of this name";
constexpr const char* kDot = "Print the result for Graphviz";

// For a command whose `file` is run.pb unless it is given.
Action Reading(const CLI::Option* file, Action action) {
  return [file, action = std::move(action)] {
    if (!file->empty() || access("run.pb", F_OK) == 0 || errno != ENOENT) return action();
    return Fail(absl::NotFoundError(
        "there is no run.pb here: name a file, or record one with `brickctl run -- ./app`"));
  };
}

// With digits --step picks one step, and with other text it names their ranges.
CLI::Option* AddStep(Command& command, std::string& name,
                     const std::function<void(int64_t)>& pick) {
  CLI::Option* by_name = command.Option("--step-name", "NAME", name, kStepName);
  const auto take = [&name, pick, by_name](const std::string& text) {
    int64_t number = 0;
    if (text.starts_with('-') && absl::SimpleAtoi(text, &number))
      throw CLI::ValidationError("--step", "steps are counted from 0");
    if (absl::SimpleAtoi(text, &number)) return pick(number);
    if (!by_name->empty())
      throw CLI::ValidationError("--step", "it needs a number beside --step-name");
    name = text;
  };
  return command.app()
      .add_option_function<std::string>(
          "--step", take, "Only this step, counted from 0. Other text is a --step-name")
      ->type_name("N");
}

void AddPart(Command& command, ReportOptions& options) {
  AddStep(command, options.step_name,
          [&options](int64_t step) { options.steps = absl::StrCat(step); });
  command.Option("--steps", "A:B", options.steps, "Only these steps, counted from 0");
  command.Option("--from", "TIME", options.from,
                 "Only from this time after the first event, as in 1.5s");
  command.Option("--to", "TIME", options.to, "Only up to this time");
}

void AddFormat(Command& command, const std::vector<std::string>& formats, ReportOptions& options) {
  CLI::Option* format = command.Choice("--format", formats, options.format, "How to print (text)");
  command.Json(options.json)->excludes(format);
}

// Returns the option of the files.
CLI::Option* AddReportOptions(Command& command, ReportOptions& options) {
  CLI::Option* files = command.Argument(
      "file", options.files, "Runs, PyTorch traces or nsys exports, or a folder of them (run.pb)");
  AddFormat(command, {"text", "json", "csv", "markdown"}, options);
  command.Top(options.top);
  command.Option("--category-rules,--rules", "FILE", options.rules, kCategoryRules);
  AddPart(command, options);
  command.Option("--devices,--device", "LIST", options.devices, "Only these GPUs, as in 0,2")
      ->delimiter(',');
  command.Option("--brick", "TEXT", options.brick,
                 "Tables count only work inside bricks with this in their name");
  command.Option("--kernel", "TEXT", options.kernel,
                 "Tables count only kernels with this in their name");
  command.Option("--min-us", "N", options.min_us, "Tables count only work that lasts this long")
      ->check(Command::Explained(CLI::Range(0.0, 1e12), "a number from 0 to 1e12"));
  command
      .Option("--peak-tflops", "N", options.peak_tflops, "The roof's TFLOP/s, for every precision")
      ->check(Command::Explained(CLI::Range(1e-6, 1e9), "a number from 1e-6 to 1e9"));
  command.Option("--peak-gbps", "N", options.peak_gb_per_s, "The roof's memory bandwidth, in GB/s")
      ->check(Command::Explained(CLI::Range(1e-6, 1e12), "a number from 1e-6 to 1e12"));
  return files;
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

void AddTree(const Command::Group& group) {
  Command command(group, "tree", "Show layers, bricks, kernels and their PTX",
                  "run.pb --focus layer_0 --step 3");
  auto options = std::make_shared<TreeOptions>();
  TreeRequest& request = options->request;
  const CLI::Option* file = command.Argument("file", options->file, kOneInput);
  command.Option("--depth", "N", request.depth, "Only this many levels, from the top or the focus")
      ->check(Command::AtLeast(1));
  command.Option("--focus", "NAME", request.focus, kFocus);
  AddStep(command, request.step_name, [&request](int64_t step) { request.step = step; });
  command.Flag("--critical-path", request.critical_path,
               "Mark what sets the step's length. Without --step, that of the median step");
  command.Ascii(options->ascii);
  CLI::Option* json = command.Json(options->json);
  command.Flag("--dot", options->dot, kDot)->excludes(json);
  command.Does(Reading(file, [options] { return Tree(*options); }));
}

void AddSource(const Command::Group& group) {
  Command command(group, "source", "Show where a kernel is defined and launched",
                  "rmsnorm run.pb --ptx");
  auto options = std::make_shared<SourceOptions>();
  command
      .Argument("kernel", options->kernel,
                "Its name, a part of that, or its hash. Or a module's path")
      ->required();
  const CLI::Option* file = command.Argument("file", options->file, kOneInput);
  command.Flag("--ptx", options->ptx, "Add its PTX, between its source lines");
  command.Flag("--all", options->all, "Show every match, stack, frame and set of arguments");
  command.Json(options->json);
  command.Does(Reading(file, [options, file] {
    options->has_file = !file->empty();
    return Source(*options);
  }));
}

void AddRoofline(const Command::Group& group) {
  Command command(group, "roofline", "Place kernels and bricks on the roofline",
                  "run.pb --brick Attention --svg roofline.svg");
  auto options = std::make_shared<ReportOptions>();
  const CLI::Option* files = AddReportOptions(command, *options);
  auto svg_path = std::make_shared<std::string>();
  command.Option("--svg", "FILE", *svg_path, "Also draw it into this file");
  command.Does(Reading(files, [options, svg_path] { return Roofline(*options, *svg_path); }));
}

void AddPtx(const Command::Group& group) {
  Command command(group, "ptx", "Count a kernel's FLOPs and bytes, without a GPU",
                  "scale.ptx --kernel scale --grid 4096 --block 256 --arg ptr --arg 1000000");
  auto options = std::make_shared<PtxOptions>();
  command.Argument("file", options->file, "PTX, a fatbin, a cubin, a program or a library")
      ->required();
  CLI::Option* kernel = command.Option("--kernel", "NAME", options->kernel,
                                       "Its name, or a part of that. Without it, list them");
  const auto option = [&](const char* flag, const char* placeholder, auto& value,
                          const char* help) {
    return command.Option(flag, placeholder, value, help)->needs(kernel);
  };
  kernel->needs(option("--grid", "X,Y,Z", options->grid, "Blocks in the grid"));
  kernel->needs(option("--block", "X,Y,Z", options->block, "Threads in a block"));
  option("--cluster", "X,Y,Z", options->cluster, "Blocks in a cluster, if set at launch");
  option("--arg", "VALUE", options->arguments,
         "One for each parameter: ptr, null, 1000, 2.5, {ptr,i32:8} or ?");
  command.Json(options->json);
  command.Does([options] { return Ptx(*options); });
}

void AddDataflow(const Command::Group& group) {
  Command command(group, "dataflow", "Show which kernel hands which bytes to which",
                  "run.pb --focus layer_0 --dot | dot -Tsvg > layer.svg");
  auto options = std::make_shared<DataflowOptions>();
  DataflowRequest& request = options->request;
  const CLI::Option* file =
      command.Argument("file", options->file, "A run that was recorded with --dataflow (run.pb)");
  command.Option("--focus", "NAME", request.focus, kFocus);
  CLI::Option* step =
      AddStep(command, request.step_name, [&request](int64_t number) { request.step = number; });
  command.Flag("--whole-run", request.whole_run, "All work, instead of a step's")->excludes(step);
  command.Pid(request.pid, "Only this process (the busiest)");
  CLI::Option* json = command.Json(options->json);
  command.Flag("--dot", options->dot, kDot)->excludes(json);
  command.Does(Reading(file, [options] { return Dataflow(*options); }));
}

void AddCompare(const Command::Group& group) {
  Command command(group, "compare", "Find where two runs' tensors first differ",
                  "cpu.pb gpu.pb --tolerance 0.01");
  auto options = std::make_shared<CompareOptions>();
  const CLI::Option* file = command.Argument(
      "reference", options->a, "The run to trust. Alone, its tensors are listed (run.pb)");
  command.Argument("other", options->b, "The run to check");
  command.Option("--tolerance", "N", options->tolerance,
                 "The relative distance that passes (0.01)");
  command.Top(options->top);
  command.Json(options->json);
  command.Does(Reading(file, [options] { return Compare(*options); }));
}

void AddDiff(const Command::Group& group) {
  Command command(group, "diff", "Say whether a run got faster, and why",
                  "main.pb branch.pb --format markdown");
  auto options = std::make_shared<DiffOptions>();
  command.Argument("before", options->before, "A run, a trace, or a folder of them")->required();
  command.Argument("after", options->after, "Another, in any format")->required();
  AddPart(command, options->report);
  command.Option("--min-change", "SHARE", options->min_change, "A smaller change is noise (1%)");
  command.Option("--ptx", "KERNEL", options->ptx, "Also show how this kernel's PTX differs");
  command.Option("--category-rules,--rules", "FILE", options->report.rules, kCategoryRules);
  command.Top(options->report.top);
  AddFormat(command, {"text", "json", "markdown"}, options->report);
  command.Does([options] { return Diff(*options); });
}

void AddCheck(const Command::Group& group) {
  Command command(group, "check", "Hold a run to rules, as a gate for CI",
                  "run.pb --baseline main.pb --max-regression 5% --max-syncs 2");
  auto options = std::make_shared<CheckOptions>();
  const CLI::Option* file =
      command.Argument("file", options->file, "A run, a trace, or a folder of them (run.pb)");
  for (const auto& [name, placeholder, help] : GateRule::kSyntax) {
    const std::string rule = name;
    if (*placeholder == '\0') {
      command.app().add_flag_callback(
          "--" + rule, [options, rule] { options->rules.emplace_back(rule, ""); }, help);
      continue;
    }
    const auto add = [options, rule](const std::vector<std::string>& values) {
      for (const std::string& value : values) options->rules.emplace_back(rule, value);
    };
    command.app()
        .add_option_function<std::vector<std::string>>("--" + rule, add, help)
        ->type_name(placeholder)
        ->allow_extra_args(false);
  }
  command.Option("--rules", "FILE", options->rule_files, "A file of these rules, one a line");
  AddPart(command, options->report);
  command.Option("--category-rules", "FILE", options->report.rules, kCategoryRules);
  command.Option("--junit", "FILE", options->junit, "Also write JUnit XML");
  command.Json(options->report.json);
  command.Does(Reading(file, [options] { return Check(*options); }));
}

void AddImport(const Command::Group& group) {
  Command command(group, "import", "Convert another profiler's trace to a run",
                  "trace.json.gz -o run.pb");
  auto options = std::make_shared<ImportOptions>();
  command.Argument("file", options->file, "A PyTorch trace or an nsys export, plain or gzipped")
      ->required();
  command.Option("-o,--output", "FILE", options->output, "The run's file (run.pb)");
  command.Json(options->json);
  command.Does([options] { return Import(*options); });
}

void AddExport(const Command::Group& group) {
  Command command(group, "export", "Write a run for Perfetto, pprof or SQL",
                  "run.pb --format chrome -o trace.json.gz");
  auto options = std::make_shared<ExportOptions>();
  const CLI::Option* file = command.Argument("file", options->file, kOneInput);
  command
      .Choice("--format", {"chrome", "pprof", "folded", "sqlite"}, options->format, "What to write")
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

}  // namespace

void AddAnalysisCommands(CLI::App& app, Action& action) {
  const Command::Group explain = {app, action, "Explain"};
  for (const auto add : {AddReport, AddTree, AddSource, AddRoofline, AddPtx, AddDataflow})
    add(explain);
  const Command::Group compare = {app, action, "Compare"};
  for (const auto add : {AddCompare, AddDiff, AddCheck}) add(compare);
  const Command::Group convert = {app, action, "Convert"};
  for (const auto add : {AddImport, AddExport}) add(convert);
}

}  // namespace brick::cli

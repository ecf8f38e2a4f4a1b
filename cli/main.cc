// brickctl's command line. This is the only file that includes CLI11, which is slow to compile.
#include <absl/strings/str_join.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <climits>
#include <exception>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "cli/commands/commands.h"
#include "cli/commands/dataflow.h"
#include "cli/commands/export.h"
#include "cli/text/format.h"
#include "cli/text/report_text.h"
#include "collector/diff/gate_rules.h"
#include "inject/relay/relay.h"

namespace brick::cli {
namespace {

void AddRun(CLI::App& app, RunOptions& options, int& status) {
  CLI::App& command = *app.add_subcommand("run", "Profile a program and all that it starts");
  // CLI11 checks every subcommand's variables, and a bad one must not fail the others.
  auto variables = std::make_shared<std::vector<std::pair<CLI::Option*, std::string>>>();
  command.preparse_callback([variables](size_t /*arguments*/) {
    for (const auto& [option, variable] : *variables) option->envname(variable);
  });
  const auto setting = [&](const char* flags, const char* variable, const char* value_name,
                           std::string& value, const char* help) {
    return variables
        ->emplace_back(command.add_option(flags, value, help)->type_name(value_name), variable)
        .first;
  };
  setting("-o,--output", "BRICK_OUTPUT", "FILE", options.output,
          "The run's file (run.pb), or none. It may use %p, %h and %q{VAR}");
  setting("--collector", "BRICK_COLLECTOR", "ADDRESS", options.collector,
          "A running `brickctl serve`, instead of a self-started one");
  setting("--run", "BRICK_RUN", "NAME", options.run,
          "The run that every process with this name joins, from any machine");
  setting("--keep", "BRICK_KEEP", "TIME", options.keep,
          "Be a flight recorder that keeps the last 10m, say");
  setting("--keep-size", "BRICK_KEEP_SIZE", "SIZE", options.keep_size,
          "Be a flight recorder that keeps at most 1G, say");
  setting("--token-file", "BRICK_TOKEN_FILE", "FILE", options.token_file, "The collector's token");
  setting("--token", "BRICK_TOKEN", "TEXT", options.token,
          "The same as text, which other users can see in ps");
  setting("--tls-ca", "BRICK_TLS_CA", "FILE", options.authorities,
          "Use TLS, and trust these certificates. Or system, or none");
  setting("--cupti", "BRICK_CUPTI", "FILE", options.cupti, "The libcupti to load");
  setting("--on-full", "BRICK_ON_FULL", "MODE", options.on_full,
          "When the buffer is full: drop and count (the default), or wait")
      ->check(CLI::IsMember({"drop", "wait"}).description(""));
  setting("--buffer-mb", "BRICK_BUFFER_MB", "N", options.buffer_mb, "Each process's buffer (32)")
      ->check(CLI::Range(1, 1024).description(""));
  setting("--sync", "BRICK_SYNC", "MODE", options.sync,
          "Added syncs: deferred (none), after each layer, or immediate (each launch)")
      ->check(CLI::IsMember({"deferred", "layer", "immediate"}).description(""));
  setting("--gpu", "BRICK_GPU", "on|off", options.gpu, "With off, record host ranges only")
      ->check(CLI::IsMember({"on", "off"}).description(""));
  setting("--start", "BRICK_START", "MODE", options.start,
          "running, or paused until cudaProfilerStart or `brickctl start`")
      ->check(CLI::IsMember({"running", "paused"}).description(""));
  setting("--devices", "BRICK_DEVICES", "LIST", options.devices, "Record only these, as in 0,2")
      ->check([](const std::string& list) {
        return list.find_first_not_of("0123456789,") == std::string::npos
                   ? ""
                   : "must be numbers such as 0,2";
      });
  setting("--stacks", "BRICK_STACKS", "MODE", options.stacks,
          "Stacks: first (of each kernel in each brick), all or off")
      ->check(CLI::IsMember({"first", "all", "off"}).description(""));
  setting("--args", "BRICK_ARGS", "MODE", options.arguments,
          "Kernel arguments: first (64 sets of each kernel and shape), all or off")
      ->check(CLI::IsMember({"first", "all", "off"}).description(""));
  setting("--source", "BRICK_SOURCE", "on|off", options.source, "With off, keep no source lines")
      ->check(CLI::IsMember({"on", "off"}).description(""));
  setting("--shapes", "BRICK_SHAPES", "on|off", options.shapes,
          "With on, log the shapes of cuBLAS's GEMMs")
      ->check(CLI::IsMember({"on", "off"}).description(""));
  setting("--tensor-values", "BRICK_TENSOR_VALUES", "N", options.tensor_values,
          "How many values of each logged tensor to keep (64), or all")
      ->check([](const std::string& count) {
        return count == "all" || (count.size() < 10 &&
                                  count.find_first_not_of("0123456789") == std::string::npos)
                   ? ""
                   : "must be a number or all";
      });
  CLI::Option* python =
      command
          .add_flag("--python{on}", options.python,
                    "Make PyTorch's modules bricks. =ops adds operators, =tensors logs outputs")
          ->check(CLI::IsMember({"on", "off", "ops", "tensors"}).description(""));
  variables->emplace_back(python, "BRICK_PYTHON");
  setting("--tensors", "BRICK_TENSORS", "REGEX", options.tensors,
          "As --python=tensors, for the modules whose path has a match");
  command.add_flag("--roofline", options.roofline, "As --shapes on, and print the roofline too");
  command.add_flag("--dataflow", options.dataflow,
                   "Record all addresses, for `brickctl dataflow` (BRICK_DATAFLOW=on)");
  command.add_flag("--json", options.json, "Print the closing report as JSON");
  command.add_option("command", options.command, "The program and its arguments")->required();
  command.positionals_at_end();
  command.footer("Example: brickctl run -o before.pb -- python serve.py --port 8000");
  command.callback([&] { status = Run(options); });
}

void AddReportOptions(CLI::App& command, ReportOptions& options) {
  command.add_option("files", options.files,
                     "Runs (run.pb), PyTorch traces or nsys exports, or a folder of them");
  const auto option = [&](const char* flag, const char* value_name, auto& value, const char* help) {
    return command.add_option(flag, value, help)->type_name(value_name)->allow_extra_args(false);
  };
  CLI::Option* format =
      option("--format", "FORMAT", options.format, "text, json, csv or markdown")
          ->check(CLI::IsMember({"text", "json", "csv", "markdown"}).description(""));
  command.add_flag("--json", options.json, "Short for --format json")->excludes(format);
  option("--top", "N", options.top, "Rows in each table of the text")
      ->check(CLI::Range(1, INT_MAX).description(""));
  option("--rules", "FILE", options.rules, "More rules for kinds and categories");
  option("--step", "NAME", options.step_name, "The ranges that are steps");
  option("--steps", "A:B", options.steps, "Only these steps, counted from 0");
  option("--from", "TIME", options.from, "Only from this time after the first event, as in 1.5s");
  option("--to", "TIME", options.to, "Only up to this time");
  option("--device", "LIST", options.devices, "Only these GPUs")->delimiter(',');
  option("--brick", "TEXT", options.brick,
         "Tables count only work inside bricks with this in their name");
  option("--kernel", "TEXT", options.kernel, "Tables count only kernels with this in their name");
  option("--min-us", "N", options.min_us, "Tables count only work that lasts this long")
      ->check(CLI::Range(0.0, 1e12).description(""));
  option("--peak-tflops", "N", options.peak_tflops, "The roof's TFLOP/s, for every precision")
      ->check(CLI::Range(1e-6, 1e9).description(""));
  option("--peak-gbps", "N", options.peak_gb_per_s, "The roof's memory bandwidth, in GB/s")
      ->check(CLI::Range(1e-6, 1e12).description(""));
}

void AddRoofline(CLI::App& app, ReportOptions& options, int& status) {
  CLI::App& command = *app.add_subcommand("roofline", "Place kernels and bricks on the roofline");
  AddReportOptions(command, options);
  auto svg_path = std::make_shared<std::string>();
  command.add_option("--svg", *svg_path, "Also draw it into this file")->type_name("FILE");
  command.footer("Example: brickctl roofline run.pb --brick Attention --svg roofline.svg");
  command.callback([&, svg_path] { status = Roofline(options, *svg_path); });
}

void AddReport(CLI::App& app, ReportOptions& options, int& status) {
  CLI::App& command = *app.add_subcommand("report", "Say why a job is slow, and what to do");
  AddReportOptions(command, options);
  command.add_option("--section", options.sections, "Only these sections")
      ->type_name("LIST")
      ->allow_extra_args(false)
      ->delimiter(',')
      ->check(CLI::IsMember(SectionNames()).description(""));
  auto html = std::make_shared<HtmlOptions>();
  CLI::Option* page =
      command.add_option("--html", html->output, "Write a page with a timeline, instead of text")
          ->type_name("FILE")
          ->excludes("--format", "--json", "--section", "--top");
  command.add_option("--max-events", html->max_events, "The most events in that page (1200000)")
      ->type_name("N")
      ->check(CLI::Range(100, 20'000'000).description(""))
      ->needs(page);
  command.footer(Wrap("Sections: ", absl::StrJoin(SectionNames(), " "), 100) +
                 "Example: brickctl report run.pb --steps 2: --section findings,kernels");
  command.callback(
      [&, html, page] { status = page->empty() ? Report(options) : ReportHtml(options, *html); });
}

void AddTree(CLI::App& app, TreeOptions& options, int& status) {
  CLI::App& command = *app.add_subcommand("tree", "Show layers, bricks, kernels and their PTX");
  TreeRequest& request = options.request;
  command.add_option("file", options.file, "A run (run.pb), a PyTorch trace or an nsys export");
  command.add_option("--depth", request.depth, "Only this many levels, from the top or the focus")
      ->type_name("N")
      ->check(CLI::Range(1, INT_MAX).description(""));
  command.add_option("--focus", request.focus, "Only the bricks or kernels of this name")
      ->type_name("NAME");
  command.add_option("--step", request.step, "Only this step, counted from 0")
      ->type_name("N")
      ->check(CLI::Range(0, INT_MAX).description(""));
  command.add_option("--step-name", request.step_name, "The ranges that are steps")
      ->type_name("NAME");
  command.add_flag("--critical-path", request.critical_path,
                   "Mark what sets the step's length (the median step's by default)");
  command.add_flag("--ascii", options.ascii, "Draw with ASCII only");
  CLI::Option* json =
      command.add_flag("--json", options.json, "Print typed nodes and edges as JSON");
  command.add_flag("--dot", options.dot, "Print them for Graphviz")->excludes(json);
  command.footer("Example: brickctl tree run.pb --focus layer_0 --step 3");
  command.callback([&] { status = Tree(options); });
}

void AddSource(CLI::App& app, SourceOptions& options, int& status) {
  CLI::App& command = *app.add_subcommand("source", "Show where a kernel is defined and launched");
  command
      .add_option("kernel", options.kernel,
                  "Its name, a part of that, or its hash. Or a module's path")
      ->required();
  command.add_option("file", options.file, "A run (run.pb), a PyTorch trace or an nsys export")
      ->each([&](const std::string& /*file*/) { options.has_file = true; });
  command.add_flag("--ptx", options.ptx, "Add its PTX, between its source lines");
  command.add_flag("--all", options.all, "Show every match, stack, frame and set of arguments");
  command.add_flag("--json", options.json, "Print everything as JSON");
  command.footer("Example: brickctl source rmsnorm run.pb --ptx");
  command.callback([&] { status = Source(options); });
}

void AddPtx(CLI::App& app, PtxOptions& options, int& status) {
  CLI::App& command = *app.add_subcommand("ptx", "Count a kernel's FLOPs and bytes, without a GPU");
  command.add_option("file", options.file, "PTX, a fatbin, a cubin, a program or a library")
      ->required();
  CLI::Option* kernel =
      command.add_option("--kernel", options.kernel, "Its name or a part. Without it, list them")
          ->type_name("NAME");
  const auto option = [&](const char* flag, const char* value_name, auto& value, const char* help) {
    return command.add_option(flag, value, help)->type_name(value_name)->needs(kernel);
  };
  kernel->needs(option("--grid", "X,Y,Z", options.grid, "Blocks in the grid"));
  kernel->needs(option("--block", "X,Y,Z", options.block, "Threads in a block"));
  option("--cluster", "X,Y,Z", options.cluster, "Blocks in a cluster, if set at launch");
  option("--arg", "VALUE", options.arguments,
         "One for each parameter: ptr, null, 1000, 2.5, {ptr,i32:8} or ?")
      ->allow_extra_args(false);
  command.add_flag("--json", options.json, "Print the result as JSON");
  command.footer(
      "Example: brickctl ptx app --kernel scale --grid 4096 --block 256 --arg ptr --arg 1000000");
  command.callback([&] { status = Ptx(options); });
}

void AddCompare(CLI::App& app, CompareOptions& options, int& status) {
  CLI::App& command = *app.add_subcommand("compare", "Find where two runs' tensors first differ");
  command.add_option("a", options.a, "The reference run. Alone, its tensors are listed (run.pb)");
  command.add_option("b", options.b, "The run to check");
  command.add_option("--tolerance", options.tolerance, "The relative distance that passes (0.01)")
      ->type_name("X");
  command.add_option("--top", options.top, "Rows in each table of the text")
      ->type_name("N")
      ->check(CLI::Range(1, INT_MAX).description(""));
  command.add_flag("--json", options.json, "Print everything as JSON");
  command.footer("Example: brickctl compare cpu.pb gpu.pb --tolerance 0.01");
  command.callback([&] { status = Compare(options); });
}

void AddDataflow(CLI::App& app, int& status) {
  CLI::App& command =
      *app.add_subcommand("dataflow", "Show which kernel hands which bytes to which");
  auto options = std::make_shared<DataflowOptions>();
  DataflowRequest& request = options->request;
  command.add_option("file", options->file, "A run (run.pb) that was recorded with --dataflow");
  const auto option = [&](const char* flag, const char* value_name, auto& value, const char* help) {
    return command.add_option(flag, value, help)->type_name(value_name);
  };
  option("--focus", "NAME", request.focus, "Only the bricks or kernels of this name");
  CLI::Option* step = option("--step", "N", request.step, "This step, counted from 0 (a usual one)")
                          ->check(CLI::Range(0, INT_MAX).description(""));
  option("--step-name", "NAME", request.step_name, "The ranges that are steps");
  command.add_flag("--whole-run", request.whole_run, "All work, instead of a step's")
      ->excludes(step);
  option("--pid", "N", request.pid, "This process (the busiest)");
  CLI::Option* json = command.add_flag("--json", options->json, "Print nodes and edges as JSON");
  command.add_flag("--dot", options->dot, "Print them for Graphviz")->excludes(json);
  command.footer("Example: brickctl dataflow run.pb --focus layer_0 --dot | dot -Tsvg > layer.svg");
  command.callback([&status, options] { status = Dataflow(*options); });
}

void AddDiff(CLI::App& app, DiffOptions& options, int& status) {
  CLI::App& command = *app.add_subcommand("diff", "Say whether a run got faster, and why");
  const auto option = [&](const char* flag, const char* value_name, auto& value, const char* help) {
    return command.add_option(flag, value, help)->type_name(value_name);
  };
  command.add_option("before", options.before, "A run, a trace, or a folder of them")->required();
  command.add_option("after", options.after, "Another, in any format")->required();
  option("--step", "NAME", options.report.step_name, "The ranges that are steps");
  option("--min-change", "SHARE", options.min_change, "A smaller change is noise (1%)");
  option("--ptx", "KERNEL", options.ptx, "Also show how this kernel's PTX differs");
  option("--rules", "FILE", options.report.rules, "More rules for kinds and categories");
  option("--top", "N", options.report.top, "Rows in each table of the text")
      ->check(CLI::Range(1, INT_MAX).description(""));
  CLI::Option* format =
      option("--format", "FORMAT", options.report.format, "text, json or markdown")
          ->check(CLI::IsMember({"text", "json", "markdown"}).description(""));
  command.add_flag("--json", options.report.json, "Short for --format json")->excludes(format);
  command.footer("Example: brickctl diff main.pb branch.pb --format markdown");
  command.callback([&] { status = Diff(options); });
}

void AddCheck(CLI::App& app, CheckOptions& options, int& status) {
  CLI::App& command = *app.add_subcommand("check", "Hold a run to rules, as a gate for CI");
  command.add_option("file", options.file, "A run (run.pb), a trace, or a folder of them");
  for (const auto& [name, value_name, help] : GateRule::kSyntax) {
    const std::string rule = name;
    if (*value_name == '\0') {
      command.add_flag_callback(
          "--" + rule, [&, rule] { options.rules.emplace_back(rule, ""); }, help);
      continue;
    }
    const auto add = [&, rule](const std::vector<std::string>& values) {
      for (const std::string& value : values) options.rules.emplace_back(rule, value);
    };
    command.add_option_function<std::vector<std::string>>("--" + rule, add, help)
        ->type_name(value_name)
        ->allow_extra_args(false);
  }
  command.add_option("--rules", options.rule_files, "A file of these rules, one a line")
      ->type_name("FILE")
      ->allow_extra_args(false);
  command.add_option("--step", options.report.step_name, "The ranges that are steps")
      ->type_name("NAME");
  command.add_option("--category-rules", options.report.rules, "As --rules of `brickctl report`")
      ->type_name("FILE");
  command.add_option("--junit", options.junit, "Also write JUnit XML")->type_name("FILE");
  command.add_flag("--json", options.report.json, "Print the result as JSON");
  command.footer(
      "Example: brickctl check run.pb --baseline main.pb --max-regression 5% --max-cv 0.05");
  command.callback([&] { status = Check(options); });
}

void AddImport(CLI::App& app, ImportOptions& options, int& status) {
  CLI::App& command = *app.add_subcommand("import", "Convert another profiler's trace to a run");
  command.add_option("file", options.file, "A PyTorch trace or an nsys export, plain or gzipped")
      ->required();
  command.add_option("-o,--output", options.output, "The run's file (run.pb)")->type_name("FILE");
  command.add_flag("--json", options.json, "Print the summary as JSON");
  command.footer("Example: brickctl import trace.json.gz -o run.pb");
  command.callback([&] { status = Import(options); });
}

void AddExport(CLI::App& app, int& status) {
  CLI::App& command = *app.add_subcommand("export", "Write a run for Perfetto, pprof or SQL");
  auto options = std::make_shared<ExportOptions>();
  const auto option = [&](const char* flag, const char* value_name, auto& value, const char* help) {
    return command.add_option(flag, value, help)->type_name(value_name)->allow_extra_args(false);
  };
  command.add_option("file", options->file, "A run (run.pb), a PyTorch trace or an nsys export");
  option("--format", "FORMAT", options->format, "chrome, pprof, folded or sqlite")
      ->required()
      ->check(CLI::IsMember({"chrome", "pprof", "folded", "sqlite"}).description(""));
  CLI::Option* output =
      option("-o,--output", "FILE", options->output, "Instead of stdout. A .gz is compressed");
  option("--by", "LIST", options->by, "The frames above a kernel in pprof and folded (brick,stack)")
      ->delimiter(',')
      ->check(CLI::IsMember({"process", "brick", "stack"}).description(""));
  option("--pid", "N", options->pid, "Only this process");
  option("--rank", "N", options->rank, "Only this rank");
  command.add_flag("--json", options->json, "Print the file's name and size as JSON")
      ->needs(output);
  command.footer("Example: brickctl export run.pb --format chrome -o trace.json.gz");
  command.callback([&status, options] { status = Export(*options); });
}

// The code that connects reads these from the environment, as a relay's does.
void AddCredentials(CLI::App& command) {
  for (const auto& [flag, variable, help] :
       {std::tuple{"--token-file", "BRICK_TOKEN_FILE", "The collector's token"},
        {"--tls-ca", "BRICK_TLS_CA",
         "Use TLS, and trust these certificates. Or system, or none"}}) {
    command
        .add_option_function<std::string>(
            flag, [name = variable](const std::string& value) { setenv(name, value.c_str(), 1); },
            std::string(help) + " (" + variable + ")")
        ->type_name("FILE");
  }
}

void AddTop(CLI::App& app, TopOptions& options, int& status) {
  CLI::App& command = *app.add_subcommand("top", "Watch GPU time live, or browse a recording");
  CLI::Option* file = command.add_option("file", options.file, "A recording to browse instead");
  const auto option = [&](const char* flag, const char* value_name, auto& value, const char* help) {
    return command.add_option(flag, value, help)->type_name(value_name);
  };
  option("--collector", "ADDRESS", options.collector, "A `brickctl serve` (BRICK_COLLECTOR)")
      ->excludes(file);
  AddCredentials(command);
  option("--window", "TIME", options.window, "1s, 10s, 60s or all");
  option("--pid", "N", options.pid, "Only this process")
      ->check(CLI::Range(1, INT_MAX).description(""));
  option("--device", "N", options.device, "Only this GPU");
  option("--tab", "NAME", options.tab, "The tab to start with, or the only one to print");
  command.add_flag("--once", options.once, "Print one snapshot, as it does into a pipe");
  command.add_flag("--json", options.json, "Print one snapshot as the report's JSON");
  command.add_flag("--ascii", options.ascii, "Draw with ASCII only");
  command.footer("Example: brickctl top --window 60s");
  command.callback([&] { status = Top(options); });
}

void AddControl(CLI::App& app, ControlOptions& options, int& status) {
  const auto add = [&](const std::string& name, const char* help,
                       int (*run)(const ControlOptions&)) {
    CLI::App& command = *app.add_subcommand(name, help);
    command.add_option("--pid", options.pid, "Only this process")
        ->type_name("N")
        ->check(CLI::Range(1, INT_MAX).description(""));
    command.add_option("--collector", options.collector, "A `brickctl serve` (BRICK_COLLECTOR)")
        ->type_name("ADDRESS");
    AddCredentials(command);
    command.add_flag("--json", options.json, "Print the result as JSON");
    command.footer("Example: brickctl " + name + " --pid 4242");
    command.callback([&, run] { status = run(options); });
  };
  add("start", "Resume capture in running processes", Start);
  add("stop", "Pause capture in running processes", Stop);
  add("reset", "Clear the live statistics", Reset);
}

void AddServe(CLI::App& app, ServeOptions& options, int& status) {
  CLI::App& command = *app.add_subcommand("serve", "Run a collector that stays on");
  const auto option = [&](const char* flag, const char* value_name, auto& value, const char* help) {
    return command.add_option(flag, value, help)->type_name(value_name);
  };
  option("--listen", "ADDRESS", options.listen,
         "HOST:PORT or unix:PATH. Without it, the socket that this user's programs find");
  option("--dir", "FOLDER", options.directory,
         "Where runs are stored (. with --listen, else where each program asks)");
  option("--keep", "TIME", options.keep, "Be a flight recorder: keep each run's last 10m, say");
  option("--keep-size", "SIZE", options.keep_size, "The same, with at most 1G of each run, say");
  option("--metrics", "ADDRESS", options.metrics, "Serve Prometheus metrics on this HOST:PORT");
  option("--token-file", "FILE", options.token_file,
         "The token that clients need (BRICK_TOKEN_FILE or BRICK_TOKEN)");
  CLI::Option* certificate =
      option("--tls-cert", "FILE", options.certificate_file, "Use TLS, with this PEM chain");
  certificate->needs(option("--tls-key", "FILE", options.key_file, "Its key")->needs(certificate));
  command.add_flag("--insecure", options.insecure, "Let other machines in without TLS or a token");
  option("--max-connections", "N", options.max_connections, "Of processes and viewers (4096)")
      ->check(CLI::Range(1, 1 << 20).description(""));
  command.add_option("--private", options.private_socket)->group("");
  command.footer("Example: brickctl serve --listen 127.0.0.1:7007 --dir runs");
  command.callback([&] { status = Serve(options); });
}

int Main(int argc, char** argv) {
  CLI::App app("brick shows where a CUDA program's time goes.", "brickctl");
  int status = 0;
  RunOptions run;
  ReportOptions report;
  TreeOptions tree;
  SourceOptions source;
  PtxOptions ptx;
  CompareOptions compare;
  DiffOptions diff;
  CheckOptions check;
  ImportOptions import;
  ServeOptions serve;
  TopOptions top;
  ControlOptions control;
  AddRun(app, run, status);
  AddTop(app, top, status);
  AddReport(app, report, status);
  AddTree(app, tree, status);
  AddSource(app, source, status);
  AddRoofline(app, report, status);
  AddPtx(app, ptx, status);
  AddCompare(app, compare, status);
  AddDataflow(app, status);
  AddDiff(app, diff, status);
  AddCheck(app, check, status);
  AddImport(app, import, status);
  AddExport(app, status);
  AddServe(app, serve, status);
  AddControl(app, control, status);
  app.add_subcommand("relay")->group("")->callback([&] { status = Fail(relay::RunRelay()); });
  app.require_subcommand(0, 1);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    return Fail(absl::InvalidArgumentError(std::string(error.what()) + " (see --help)"));
  }
  if (!app.get_subcommands().empty()) return status;
  Print(app.help(), STDERR_FILENO);
  return kBadInput;
}

}  // namespace
}  // namespace brick::cli

int main(int argc, char** argv) {
  try {
    return brick::cli::Main(argc, argv);
  } catch (const std::exception& error) {
    return brick::cli::Fail(absl::InternalError(error.what()));
  }
}

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>

#include "cli/commands/capture_flags.h"
#include "cli/commands/child_process.h"
#include "cli/commands/command.h"
#include "cli/commands/commands.h"
#include "cli/commands/last_resort.h"
#include "cli/commands/python_path.h"
#include "cli/install/library.h"
#include "cli/text/roofline_text.h"
#include "collector/analysis/report/analyze.h"
#include "collector/analysis/summary/rows/process_rows.h"
#include "collector/base/environment.h"
#include "collector/service/client/collector_address.h"
#include "collector/service/client/collector_client.h"
#include "collector/service/client/credentials.h"
#include "collector/service/client/output_path.h"
#include "collector/service/client/run_choice.h"
#include "collector/trace/chunks.h"
#include "collector/trace/import/open_trace.h"
#include "collector/trace/model/versions.h"
#include "collector/trace/recorder_folder.h"
#include "inject/ring/cublas_ranges.h"
#include "inject/ring/duty.h"

namespace brick::cli {
namespace {

// Each setting has the value of its flag, or else of its variable.
struct RunOptions {
  std::vector<std::string> command;
  std::string output;
  std::string collector;
  std::string cupti;
  std::string on_full;
  std::string buffer_mb;
  std::string sync;
  std::string gpu;
  std::string start;
  std::string devices;
  std::string stacks;
  std::string samples;
  std::string graphs;
  std::string duty;
  std::string hardware_trace;
  std::string arguments;
  std::string source;
  std::string shapes;
  std::string page_faults;
  std::string tensor_values;
  std::string python;
  std::string tensors;
  std::string run;
  std::string keep;
  std::string keep_size;
  std::string token;
  std::string token_file;
  std::string authorities;
  bool roofline = false;
  bool dataflow = false;
  bool json = false;
};

namespace fs = std::filesystem;

// A process that dies at once may be gone before its relay has connected, which takes some 10 ms.
constexpr absl::Duration kGrace = absl::Milliseconds(100);
// Before saying that nothing was captured.
constexpr absl::Duration kGraceIfEmpty = absl::Milliseconds(400);

struct Hold {
  std::unique_ptr<HoldCall> call;
  std::string target;
  v1::RunLocation run;
};

void Set(const char* name, const std::string& value) {
  if (!value.empty()) setenv(name, value.c_str(), /*replace=*/1);
}

// Paths are made absolute, so that descendants agree on them wherever they run.
void ExportSettings(const RunOptions& options, const std::string& directory) {
  Set("BRICK_OUTPUT", options.output);
  Set("BRICK_RUN", options.run);
  Set("BRICK_KEEP", options.keep);
  Set("BRICK_KEEP_SIZE", options.keep_size);
  Set("BRICK_COLLECTOR", GrpcTarget(options.collector, directory));
  // A flag beats the other form's variable too.
  if (options.token != Variable("BRICK_TOKEN") && !options.token.empty()) {
    unsetenv("BRICK_TOKEN_FILE");
  } else {
    Set("BRICK_TOKEN_FILE", options.token_file);
  }
  Set("BRICK_TOKEN", options.token);
  Set("BRICK_TLS_CA", options.authorities);
  AnchorCredentials(directory);
  const bool cupti_is_path = options.cupti.find('/') != std::string::npos;
  Set("BRICK_CUPTI",
      cupti_is_path ? (fs::path(directory) / options.cupti).string() : options.cupti);
  Set("BRICK_ON_FULL", options.on_full);
  Set("BRICK_BUFFER_MB", options.buffer_mb);
  Set("BRICK_SYNC", options.sync);
  Set("BRICK_GPU", options.gpu);
  Set("BRICK_START", options.start);
  Set("BRICK_DEVICES", options.devices);
  Set("BRICK_STACKS", options.stacks);
  Set("BRICK_SAMPLES", options.samples);
  Set("BRICK_GRAPHS", options.graphs);
  Set("BRICK_DUTY", options.duty);
  Set("BRICK_HARDWARE_TRACE", options.hardware_trace);
  Set("BRICK_ARGS", options.arguments);
  Set("BRICK_SOURCE", options.source);
  Set("BRICK_TENSOR_VALUES", options.tensor_values);
  if (options.dataflow) Set("BRICK_DATAFLOW", "on");
  Set("BRICK_PAGE_FAULTS", options.page_faults);
  Set("BRICK_SHAPES", options.roofline ? "on" : options.shapes);
  for (const auto& [name, level] : ring::kCublasRangeLevels) {
    if (Variable("BRICK_SHAPES") == "on") setenv(name, level, /*replace=*/0);
  }
}

absl::Status ExportPython(const RunOptions& options) {
  const bool logs = !options.tensors.empty() && options.python != "off";
  if (logs && options.python == "ops")
    return absl::InvalidArgumentError("--tensors needs --python=tensors, and this is --python=ops");
  const std::string mode = logs ? "tensors" : options.python;
  Set("BRICK_PYTHON", mode);
  Set("BRICK_TENSORS", options.tensors);
  return mode.empty() || mode == "off" ? absl::OkStatus() : ExportPythonPath();
}

// Preloading lets the library see a CUPTI client that the program starts before CUDA.
void Preload(const std::string& library) {
  // LD_PRELOAD has no way to quote these.
  if (library.find_first_of(": ") != std::string::npos) return;
  const auto add = [](const char* name, const std::string& value) {
    const std::string old = Variable(name);
    if (!absl::StrContains(old, value)) Set(name, old.empty() ? value : old + ":" + value);
  };
  add("LD_PRELOAD", library);
  // AddressSanitizer would refuse to start behind a preloaded library, though this one replaces
  // none of its functions.
  add("ASAN_OPTIONS", "verify_asan_link_order=0");
}

void ExportRun(const std::string& library, const RunChoice& choice, const Hold& hold) {
  for (const char* name : {"CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"}) {
    const fs::path other = Variable(name);
    if (!other.empty() && other.filename() != "libbrick.so") {
      Warn(
          absl::StrCat("replacing ", name, "=", other.string(), ": only one tool can be injected"));
    }
    Set(name, library);
  }
  Preload(library);
  Set("BRICK_OUTPUT", QuoteOutput(hold.run.path()));
  if (!choice.name.empty()) Set("BRICK_RUN", QuoteOutput(choice.name));
  Set(kHeldRunVariable, absl::StrCat(hold.run.run_id(), ":", hold.run.path()));
  if (Variable("BRICK_COLLECTOR").empty()) {
    Set(kSocketVariable, hold.target.substr(hold.target.find(':') + 1));
  }
}

absl::StatusOr<Hold> HoldRun(const std::string& collector, const RunChoice& choice,
                             const std::string& directory) {
  v1::HoldRequest request;
  request.set_protocol_version(kProtocolVersion);
  choice.Fill(request);
  request.set_host(HostName());
  request.set_pid(getpid());
  // A self-started collector may be leaving just as it is found.
  for (int attempts_left = collector.empty() ? 3 : 1;;) {
    const absl::StatusOr<std::string> target = FindCollector(collector, directory);
    if (!target.ok()) return target.status();
    auto call = std::make_unique<HoldCall>(*target);
    const absl::StatusOr<v1::HoldReply> reply = call->Begin([&] { return request; });
    if (reply.ok()) return Hold{std::move(call), *target, reply->run()};
    if (!absl::IsUnavailable(reply.status()) || --attempts_left == 0) return reply.status();
    absl::SleepFor(absl::Milliseconds(50));
  }
}

// With a shell's exit status for it.
int CannotRun(const RunOptions& options, int error) {
  Warn("cannot run " + options.command.front() + ": " + std::strerror(error));
  return error == ENOENT ? 127 : 126;
}

std::string WhyNothingWasCaptured(const std::string& program) {
  const std::string python = Variable("BRICK_PYTHON");
  if (!python.empty() && python != "off") {
    return "no PyTorch module was called. If " + program +
           " does call some, check that it keeps PYTHONPATH: python -I, -E and -S ignore it";
  }
  if (dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) {
    return "there is no NVIDIA driver here (libcuda.so.1), so " + program + " could not start CUDA";
  }
  return "if " + program +
         " does use the GPU, check that it keeps CUDA_INJECTION64_PATH: sudo, ssh, "
         "docker and `env -i` drop it";
}

bool IsEmpty(const v1::RunLocation& location) {
  const std::string newest = RecorderFolder(location.path(), {}, 0).NewestPath();
  const absl::StatusOr<File> file = File::Open(newest.empty() ? location.path() : newest, O_RDONLY);
  const std::optional<StoredChunk> segment = file.ok() ? ReadChunk(*file, 0) : std::nullopt;
  return segment && segment->end == file->size();
}

void ShowRun(const RunOptions& options, const v1::RunLocation& location) {
  if (location.path().empty()) return Warn("no report, as the output is 'none'");
  // The last part, so that the file has stopped changing when this command ends.
  const absl::StatusOr<RunReader> run = OpenJob({location.path()}, {}, StoredPart::kProfile);
  if (!run.ok() || run->index().run_id != location.run_id()) {
    return Warn(options.collector.empty()
                    ? "no report: " + location.path() + " was moved or deleted during the run"
                    : "the run is " + location.path() + " at the collector " + options.collector);
  }
  std::error_code error;
  const std::string nearby = fs::proximate(location.path(), error);
  ReportOptions report;
  report.files = {error || nearby.starts_with("..") ? location.path() : nearby};
  report.json = options.json;
  const v1::Report analysis = Analyze(*run);
  PrintReport(analysis, report, STDERR_FILENO);
  if (options.roofline && !options.json)
    Print("\n" + RooflineText(analysis, Style::For(STDERR_FILENO)), STDERR_FILENO);
  if (run->index().streams.empty() && run->index().IsWhole() && !options.json) {
    Warn(WhyNothingWasCaptured(options.command.front()));
    if (Variable("BRICK_PYTHON").empty() && IsPython(options.command.front()))
      Warn("if it uses PyTorch, add --python to record its modules");
    Warn("`brickctl doctor` checks the driver, CUPTI and the rest of the setup");
  }
}

int Run(const RunOptions& options) {
  // Before an older run is renamed for nothing.
  std::string program;
  if (const int failure = FindProgram(options.command.front(), program))
    return CannotRun(options, failure);
  ChildProcess child;
  std::error_code error;
  const std::string directory = fs::current_path(error);
  const absl::StatusOr<std::string> library = FindLibrary();
  if (!library.ok()) return Fail(library.status());
  ExportSettings(options, directory);
  if (const absl::Status python = ExportPython(options); !python.ok()) return Fail(python);
  const absl::StatusOr<RunChoice> choice = ChooseRun(directory, getpid());
  if (!choice.ok()) return Fail(choice.status());

  const absl::StatusOr<Hold> hold = HoldRun(options.collector, *choice, directory);
  if (!hold.ok()) return Fail(hold.status());

  ExportRun(*library, *choice, *hold);
  const ChildProcess::Outcome outcome = child.Run(program, options.command);
  if (outcome.start_error == 0) SetLastResortStatus(outcome.exit_status);
  absl::SleepFor(kGrace);
  if (IsEmpty(hold->run)) absl::SleepFor(kGraceIfEmpty);
  // It fails if the collector was lost meanwhile. Descendants have found the run by its id then.
  hold->call->End().IgnoreError();
  // A closed stderr must not replace the program's exit status.
  std::signal(SIGPIPE, SIG_IGN);
  if (outcome.start_error != 0) return CannotRun(options, outcome.start_error);
  ShowRun(options, hold->run);
  return outcome.exit_status;
}

std::string CheckDevices(const std::string& list) {
  return list.find_first_not_of("0123456789,") == std::string::npos
             ? ""
             : "needs numbers such as 0,2, not '" + list + "'";
}

std::string CheckTensorValues(const std::string& count) {
  const bool is_number =
      count.size() < 10 && count.find_first_not_of("0123456789") == std::string::npos;
  return count == "all" || is_number ? "" : "needs a number or all, not '" + count + "'";
}

}  // namespace

void AddRun(const Command::Group& group) {
  Command command(group, "run", "Profile a program and its child processes",
                  "-o before.pb -- ./app --tokens 8");
  auto options = std::make_shared<RunOptions>();
  // CLI11 checks every subcommand's variables, and a bad one must not fail the others.
  auto variables = std::make_shared<std::vector<std::pair<CLI::Option*, std::string>>>();
  command.app().preparse_callback([variables](size_t /*arguments*/) {
    for (const auto& [option, variable] : *variables) option->envname(variable);
  });
  const auto add = [&](const Setting& setting, std::string& value) {
    CLI::Option* option = command.Option(setting.flags, setting.placeholder, value, setting.Help());
    return variables->emplace_back(option, setting.variable).first;
  };
  const auto choice = [&](const char* flag, const char* variable,
                          const std::vector<std::string>& choices, std::string& value,
                          const char* help) {
    variables->emplace_back(
        command.Choice(flag, choices, value, Setting{flag, variable, "", help}.Help()), variable);
  };
  add(kOutput, options->output);
  add(kCollector, options->collector);
  add({"--run", "BRICK_RUN", "NAME",
       "Record all processes that are given this NAME, on any machine, as one run"},
      options->run);
  add({"--keep", "BRICK_KEEP", "TIME",
       "Be a flight recorder: delete events older than TIME, such as 10m"},
      options->keep);
  add({"--keep-size", "BRICK_KEEP_SIZE", "SIZE",
       "Be a flight recorder: delete the oldest events beyond SIZE, such as 1G"},
      options->keep_size);
  add(kTokenFile, options->token_file);
  add({"--token", "BRICK_TOKEN", "TEXT",
       "The collector's token itself. ps can show it for a moment, while brickctl starts"},
      options->token);
  add(kAuthorities, options->authorities);
  add(kCupti, options->cupti);
  choice("--on-full", "BRICK_ON_FULL", {"drop", "wait"}, options->on_full,
         "When the event buffer is full, drop events and count them, or wait for room (drop)");
  add({"--buffer-mb", "BRICK_BUFFER_MB", "N",
       "The size of each process's event buffer, in MB (32)"},
      options->buffer_mb)
      ->check(Command::Explained(CLI::Range(1, 1024), "a whole number from 1 to 1024"));
  choice("--sync", "BRICK_SYNC", {"deferred", "layer", "immediate"}, options->sync,
         "Add no syncs, one after each layer, or one after each launch (deferred)");
  choice("--gpu", "BRICK_GPU", {"on", "off"}, options->gpu, "With off, record host ranges only");
  choice("--start", "BRICK_START", {"running", "paused"}, options->start,
         "With paused, wait for cudaProfilerStart or `brickctl start`");
  add({"--devices", "BRICK_DEVICES", "LIST", "Only these GPUs, as in 0,2"}, options->devices)
      ->check(CheckDevices);
  choice("--graphs", "BRICK_GRAPHS", {"nodes", "whole"}, options->graphs,
         "Trace a graph's nodes, or each replay whole, which costs the GPU less (nodes)");
  add({"--duty", "BRICK_DUTY", "WINDOW/PERIOD",
       "Trace only for a part of each period, as in 1s/20s"},
      options->duty)
      ->check([](const std::string& text) {
        return ring::Duty::Parse(text)
                   ? ""
                   : absl::StrCat("must be ", ring::Duty::kAllowed, ", not '", text, "'");
      });
  choice("--hardware-trace", "BRICK_HARDWARE_TRACE", {"on", "off"}, options->hardware_trace,
         "With on, let a Blackwell GPU time its own kernels, which costs it less");
  choice(
      "--stacks", "BRICK_STACKS", {"first", "all", "off"}, options->stacks,
      "Record launch stacks: once for each call site, all even if that is slow, or none (first)");
  choice("--samples", "BRICK_SAMPLES", {"on", "off"}, options->samples,
         "Sample what the host does between its CUDA calls (on)");
  choice("--args", "BRICK_ARGS", {"first", "all", "off"}, options->arguments,
         "Which kernel arguments to record. first keeps 64 argument lists for each kernel and "
         "launch shape (first)");
  choice("--source", "BRICK_SOURCE", {"on", "off"}, options->source,
         "With off, keep no source lines");
  choice("--shapes", "BRICK_SHAPES", {"on", "off"}, options->shapes,
         "With on, record the shapes of cuBLAS's GEMMs");
  choice("--page-faults", "BRICK_PAGE_FAULTS", {"on", "off"}, options->page_faults,
         "With on, count the page faults of managed memory");
  add({"--tensor-values", "BRICK_TENSOR_VALUES", "N",
       "How many values of each logged tensor to keep (64), or all"},
      options->tensor_values)
      ->check(CheckTensorValues);
  CLI::Option* python =
      command.app().add_flag("--python{on}", options->python,
                             "Record each nn.Module as a brick (a named range). =ops adds "
                             "operators, and =tensors logs outputs [BRICK_PYTHON]");
  variables->emplace_back(python->check(Command::OneOf({"on", "off", "ops", "tensors"})),
                          "BRICK_PYTHON");
  add({"--tensors", "BRICK_TENSORS", "REGEX",
       "As --python=tensors, for the modules whose path matches REGEX"},
      options->tensors);
  command.Flag("--roofline", options->roofline, "As --shapes on, and print the roofline too");
  command.Flag("--dataflow", options->dataflow,
               "Record all addresses, for `brickctl dataflow` [BRICK_DATAFLOW=on]");
  command.Flag("--json", options->json, "Print the closing report as JSON");
  command.Argument("command", options->command, "The program and its arguments")->required();
  command.app().positionals_at_end();
  command.Does([options] { return Run(*options); });
}

}  // namespace brick::cli

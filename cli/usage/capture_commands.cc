// The flags of the commands that capture, or that speak to a collector.
#include <cstdlib>

#include "cli/commands/commands.h"
#include "cli/commands/doctor.h"
#include "cli/usage/command.h"

namespace brick::cli {
namespace {

struct Setting {
  const char* flags;
  const char* variable;
  const char* placeholder;
  const char* help;

  std::string Help() const { return std::string(help) + " [" + variable + "]"; }
};

constexpr Setting kOutput = {"-o,--output", "BRICK_OUTPUT", "FILE",
                             "The run's file (run.pb), or none. It may use %p, %h and %q{VAR}"};
constexpr Setting kCollector = {"--collector", "BRICK_COLLECTOR", "ADDRESS",
                                "A running `brickctl serve`, instead of this user's own collector"};
constexpr Setting kTokenFile = {"--token-file", "BRICK_TOKEN_FILE", "FILE",
                                "The collector's token"};
constexpr Setting kAuthorities = {"--tls-ca", "BRICK_TLS_CA", "FILE",
                                  "Use TLS, and trust these certificates. Or system, or none"};
constexpr Setting kCupti = {"--cupti", "BRICK_CUPTI", "FILE", "The libcupti to load"};

// For code that reads the setting from the environment, as a relay does.
void AddVariable(Command& command, const Setting& setting) {
  const auto set = [name = setting.variable](const std::string& value) {
    setenv(name, value.c_str(), /*replace=*/1);
  };
  command.app()
      .add_option_function<std::string>(setting.flags, set, setting.Help())
      ->type_name(setting.placeholder);
}

void AddCredentials(Command& command) {
  AddVariable(command, kTokenFile);
  AddVariable(command, kAuthorities);
}

CLI::Option* AddCollector(Command& command, std::string& address) {
  return command.Option(kCollector.flags, kCollector.placeholder, address, kCollector.Help());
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

void AddRun(const Command::Group& group) {
  Command command(group, "run", "Profile a program and all that it starts",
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
       "The run that every process with this name joins, from any machine"},
      options->run);
  add({"--keep", "BRICK_KEEP", "TIME", "Be a flight recorder that keeps the last 10m, say"},
      options->keep);
  add({"--keep-size", "BRICK_KEEP_SIZE", "SIZE", "Be a flight recorder that keeps at most 1G, say"},
      options->keep_size);
  add(kTokenFile, options->token_file);
  add({"--token", "BRICK_TOKEN", "TEXT",
       "The same as text. ps shows it only while brickctl starts"},
      options->token);
  add(kAuthorities, options->authorities);
  add(kCupti, options->cupti);
  choice("--on-full", "BRICK_ON_FULL", {"drop", "wait"}, options->on_full,
         "When the buffer is full, drop and count, or wait (drop)");
  add({"--buffer-mb", "BRICK_BUFFER_MB", "N", "Each process's buffer (32)"}, options->buffer_mb)
      ->check(Command::Explained(CLI::Range(1, 1024), "a whole number from 1 to 1024"));
  choice("--sync", "BRICK_SYNC", {"deferred", "layer", "immediate"}, options->sync,
         "Add no syncs, one after each layer, or one after each launch (deferred)");
  choice("--gpu", "BRICK_GPU", {"on", "off"}, options->gpu, "With off, record host ranges only");
  choice("--start", "BRICK_START", {"running", "paused"}, options->start,
         "With paused, wait for cudaProfilerStart or `brickctl start`");
  add({"--devices", "BRICK_DEVICES", "LIST", "Only these GPUs, as in 0,2"}, options->devices)
      ->check(CheckDevices);
  choice("--stacks", "BRICK_STACKS", {"first", "all", "off"}, options->stacks,
         "Which stacks to record. The first is that of each kernel in each brick (first)");
  choice(
      "--args", "BRICK_ARGS", {"first", "all", "off"}, options->arguments,
      "Which kernel arguments to record. The first are 64 sets of each kernel and shape (first)");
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
  CLI::Option* python = command.app().add_flag(
      "--python{on}", options->python,
      "Make PyTorch's modules bricks. =ops adds operators, =tensors logs outputs [BRICK_PYTHON]");
  variables->emplace_back(python->check(Command::OneOf({"on", "off", "ops", "tensors"})),
                          "BRICK_PYTHON");
  add({"--tensors", "BRICK_TENSORS", "REGEX",
       "As --python=tensors, for the modules whose path has a match"},
      options->tensors);
  command.Flag("--roofline", options->roofline, "As --shapes on, and print the roofline too");
  command.Flag("--dataflow", options->dataflow,
               "Record all addresses, for `brickctl dataflow` [BRICK_DATAFLOW=on]");
  command.Flag("--json", options->json, "Print the closing report as JSON");
  command.Argument("command", options->command, "The program and its arguments")->required();
  command.app().positionals_at_end();
  command.Does([options] { return Run(*options); });
}

void AddTop(const Command::Group& group) {
  Command command(group, "top", "Watch GPU time live, or browse a run", "--window 60s");
  auto options = std::make_shared<TopOptions>();
  CLI::Option* file = command.Argument("file", options->file, "A run or a trace to browse instead");
  AddCollector(command, options->collector)->excludes(file);
  AddCredentials(command);
  command.Option("--window", "TIME", options->window, "How far back to look: up to 60s, or all");
  command.Pid(options->pid)->check(Command::AtLeast(1));
  command.Option("--device", "N", options->device, "Only this GPU");
  command.Option("--tab", "NAME", options->tab, "The tab to start with, or the only one to print");
  command.Flag("--once", options->once, "Print one snapshot, as it does into a pipe");
  command.Flag("--json", options->json, "Print one snapshot as the report's JSON");
  command.Ascii(options->ascii);
  command.Does([options] { return Top(*options); });
}

void AddControl(const Command::Group& group, const char* name, const char* summary,
                int (*send)(const ControlOptions&)) {
  Command command(group, name, summary, "--pid 4242");
  auto options = std::make_shared<ControlOptions>();
  command.Pid(options->pid)->check(Command::AtLeast(1));
  AddCollector(command, options->collector);
  AddCredentials(command);
  command.Json(options->json);
  command.Does([options, send] { return send(*options); });
}

void AddServe(const Command::Group& group) {
  Command command(group, "serve", "Run a collector that stays on",
                  "--listen 127.0.0.1:7007 --dir runs");
  auto options = std::make_shared<ServeOptions>();
  command.Option("--listen", "ADDRESS", options->listen,
                 "HOST:PORT or unix:PATH. Without it, the socket that this user's programs find");
  command.Option("--dir", "FOLDER", options->directory,
                 "Where runs are stored (. with --listen, else where each program asks)");
  command.Option("--keep", "TIME", options->keep,
                 "Be a flight recorder that keeps the last 10m of each run, say");
  command.Option("--keep-size", "SIZE", options->keep_size,
                 "Be a flight recorder that keeps at most 1G of each run, say");
  command.Option("--metrics", "ADDRESS", options->metrics,
                 "Serve Prometheus metrics on this HOST:PORT");
  command.Option("--token-file", "FILE", options->token_file,
                 "The token that clients need [BRICK_TOKEN_FILE, or BRICK_TOKEN as text]");
  CLI::Option* certificate = command.Option("--tls-cert", "FILE", options->certificate_file,
                                            "Use TLS, with this PEM chain");
  certificate->needs(
      command.Option("--tls-key", "FILE", options->key_file, "Its key")->needs(certificate));
  command.Flag("--insecure", options->insecure,
               "Let other users and machines in without TLS or a token");
  command
      .Option("--max-connections", "N", options->max_connections, "Of processes and viewers (4096)")
      ->check(Command::Explained(CLI::Range(1, 1 << 20), "a whole number from 1 to 1048576"));
  command.Option("--private", "FILE", options->private_socket, "")->group("");
  command.Does([options] { return Serve(*options); });
}

void AddDoctor(const Command::Group& group) {
  Command command(group, "doctor", "Check that capture can work here, and say what to fix",
                  "--python -o runs/first.pb");
  auto options = std::make_shared<DoctorOptions>();
  command.app().add_flag(
      "--python{python3}", options->python,
      "Check inside Python, after it has imported PyTorch. =FILE names the interpreter (python3)");
  for (const Setting& setting : {kOutput, kCollector, kTokenFile, kAuthorities, kCupti})
    AddVariable(command, setting);
  command.Option("--timeout", "TIME", options->timeout,
                 "How long the driver with CUPTI, and the collector, may each take (60s)");
  command.Json(options->json);
  command.Does([options] { return Doctor(*options); });
}

}  // namespace

void AddCaptureCommands(CLI::App& app, Action& action) {
  const Command::Group group = {app, action, "Capture"};
  AddRun(group);
  AddTop(group);
  AddControl(group, "start", "Resume capture in running processes", Start);
  AddControl(group, "stop", "Pause capture in running processes", Stop);
  AddControl(group, "reset", "Clear the live statistics", Reset);
  AddServe(group);
  AddDoctor(group);
}

}  // namespace brick::cli

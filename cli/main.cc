// Parses brickctl's command line, and runs the command.
#include <absl/strings/str_cat.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <exception>
#include <iterator>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/commands/command.h"
#include "cli/commands/commands.h"
#include "cli/commands/last_resort.h"
#include "cli/install/library.h"
#include "cli/install/version.h"
#include "cli/usage/describe.h"
#include "collector/service/relay/relay.h"
#include "collector/trace/model/versions.h"

namespace brick::cli {
namespace {

std::string VersionText() {
  return absl::StrCat("brick ", Version(), " (commit ", Commit() != nullptr ? Commit() : "unknown",
                      ", format version ", kFormatVersion, ")");
}

int PrintLibrary() {
  const absl::StatusOr<std::string> library = FindLibrary();
  return library.ok() ? Print(*library + "\n", STDOUT_FILENO) : Fail(library.status());
}

// In the order of --help.
void AddCommands(CLI::App& app, Action& action) {
  for (const auto add : {AddRun, AddTop, AddControls, AddServe, AddDoctor})
    add({app, action, "Capture"});
  for (const auto add :
       {AddReport, AddWhatIf, AddTree, AddSource, AddRoofline, AddPtx, AddDataflow})
    add({app, action, "Explain"});
  for (const auto add : {AddCompare, AddDiff, AddCheck}) add({app, action, "Compare"});
  for (const auto add : {AddImport, AddExport}) add({app, action, "Convert"});
}

// For libbrick.so and for the build.
void AddHiddenCommands(CLI::App& app, Action& action) {
  const auto add = [&](const char* name, const Action& hidden) {
    app.add_subcommand(name)->group("")->callback([&action, hidden] { action = hidden; });
  };
  add("relay", [] { return Fail(relay::RunRelay()); });
  add("man-page", [&app] { return Print(ManPage(Describe(app)), STDOUT_FILENO); });
  add("bash-completion", [&app] { return Print(BashCompletion(Describe(app)), STDOUT_FILENO); });
}

std::string Explain(const CLI::ParseError& error, const CLI::App& app) {
  if (!app.get_subcommands().empty()) {
    // CLI11 says only "after is required".
    const bool lacks_argument = error.get_name() == "RequiredError" && *error.what() != '-';
    return absl::StrCat(lacks_argument ? "the argument " : "", error.what(), " (see `brickctl ",
                        app.get_subcommands().front()->get_name(), " --help`)");
  }
  const std::vector<std::string> words = app.remaining();
  if (words.empty() || words.front().starts_with('-'))
    return absl::StrCat(error.what(), " (see `brickctl --help`)");
  const std::string& word = words.front();
  std::string advice = "`brickctl --help` lists them";
  if (access(word.c_str(), F_OK) == 0) {
    advice = access(word.c_str(), X_OK) == 0 ? "to profile it, use `brickctl run -- " + word + "`"
                                             : "to read it, use `brickctl report " + word + "`";
  }
  return "'" + word + "' is not a command: " + advice;
}

// Other users can read a command line for as long as the process lives.
void HideToken(std::span<char*> words) {
  constexpr std::string_view kJoined = "--token=";
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string_view word = words[i];
    if (word.starts_with(kJoined))
      std::fill(words[i] + kJoined.size(), words[i] + word.size(), 'x');
    if (std::string_view(words[i - 1]) == "--token") std::fill_n(words[i], word.size(), 'x');
  }
}

// Each pass of an analysis, and each epoch of a live view, frees tables that the next one needs
// again. By default malloc would return them to the system, and a tenth of the time would go to
// page faults.
void KeepFreedMemory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);  // The most that glibc allows.
  mallopt(M_TRIM_THRESHOLD, 48 << 20);
  mallopt(M_TOP_PAD, 4 << 20);
}

int Main(int argc, char** argv) {
  // CLI11 takes the words last first.
  std::vector<std::string> words(std::make_reverse_iterator(argv + argc),
                                 std::make_reverse_iterator(argv + 1));
  HideToken({argv, static_cast<size_t>(argc)});
  CLI::App app("brick shows where a CUDA program's time goes", "brickctl");
  app.formatter_fn([](const CLI::App* about, const std::string& /*name*/, CLI::AppFormatMode) {
    return HelpText(Describe(*about));
  });
  app.set_help_flag("-h,--help", "Print this help");
  app.set_version_flag("--version", VersionText(), "Print the version, commit and format version");
  Action action = [&app] {
    Print(app.help(), STDERR_FILENO);
    return kBadInput;
  };
  app.add_flag_callback(
      "--library", [&] { action = PrintLibrary; },
      "Print the path of libbrick.so, for CUDA_INJECTION64_PATH");
  app.footer("brickctl run -- ./app");
  AddCommands(app, action);
  AddHiddenCommands(app, action);
  app.require_subcommand(0, 1);
  try {
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    return Fail(absl::InvalidArgumentError(Explain(error, app)));
  }
  // A relay goes on without what does not fit, and top must first restore the terminal.
  if (!app.got_subcommand("relay") && !app.got_subcommand("top")) LeaveWhenOutOfMemory();
  if (!app.got_subcommand("relay")) KeepFreedMemory();
  return action();
}

}  // namespace
}  // namespace brick::cli

int main(int argc, char** argv) {
  try {
    return brick::cli::Main(argc, argv);
  } catch (const std::exception& error) {
    brick::cli::LeaveAfter(error);
  }
}

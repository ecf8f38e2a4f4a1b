// Declares a subcommand. A flag that several have is declared here, so that all have the same words
// for it.
#pragma once

#include <absl/strings/str_join.h>

#include <CLI/CLI.hpp>
#include <climits>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "collector/analysis/names/vocabulary.h"

namespace brick::cli {

// What the chosen subcommand does, once all is parsed. It returns the exit status.
using Action = std::function<int()>;

class Command {
 public:
  struct Group {
    CLI::App& app;
    Action& action;
    const char* title;
  };

  Command(const Group& group, const std::string& name, const char* summary,
          const std::string& example)
      : app_(*group.app.add_subcommand(name, summary)), action_(group.action) {
    app_.group(group.title)->footer("brickctl " + name + " " + example);
  }

  CLI::App& app() { return app_; }

  void Does(Action action) {
    app_.callback([&chosen = action_, action = std::move(action)] { chosen = action; });
  }

  template <typename Value>
  CLI::Option* Argument(const char* name, Value& value, const char* help) {
    return app_.add_option(name, value, help);
  }

  template <typename Value>
  CLI::Option* Option(const char* flags, const std::string& placeholder, Value& value,
                      const std::string& help) {
    return app_.add_option(flags, value, help)->type_name(placeholder)->allow_extra_args(false);
  }

  CLI::Option* Flag(const char* flag, bool& value, const char* help) {
    return app_.add_flag(flag, value, help);
  }

  CLI::Option* Choice(const char* flag, const std::vector<std::string>& choices, std::string& value,
                      const std::string& help) {
    return Option(flag, absl::StrJoin(choices, "|"), value, help)->check(OneOf(choices));
  }

  template <HasWords Enum>
  CLI::Option* Choice(const char* flag, const std::vector<Enum>& choices, Enum& value,
                      const std::string& help) {
    std::vector<std::string> words;
    words.reserve(choices.size());
    for (const Enum choice : choices) words.emplace_back(WordFor(choice));
    const auto set = [&value](const std::string& word) {
      value = ValueFor<Enum>(word).value_or(value);
    };
    return app_.add_option_function<std::string>(flag, set, help)
        ->type_name(absl::StrJoin(words, "|"))
        ->check(OneOf(words));
  }

  CLI::Option* Json(bool& value) { return Flag("--json", value, "Print the result as JSON"); }
  CLI::Option* Ascii(bool& value) { return Flag("--ascii", value, "Draw with ASCII only"); }

  template <typename Value>
  CLI::Option* Top(Value& value) {
    return Option("--top", "N", value, "Rows in each table of the text")->check(AtLeast(1));
  }

  template <typename Value>
  CLI::Option* Pid(Value& value, const char* help = "Only this process") {
    return Option("--pid", "N", value, help);
  }

  // A validator's description would become part of the placeholder.
  static CLI::Validator OneOf(const std::vector<std::string>& choices) {
    return {[choices](const std::string& value) {
              return std::ranges::count(choices, value) > 0
                         ? ""
                         : "needs one of " + absl::StrJoin(choices, ", ") + ", not '" + value + "'";
            },
            ""};
  }

  static CLI::Validator AtLeast(int least) {
    return Explained(CLI::Range(least, INT_MAX), "a whole number from " + std::to_string(least));
  }

  static CLI::Validator Explained(const CLI::Validator& rule, const std::string& wanted) {
    return {[rule, wanted](const std::string& value) {
              return rule(value).empty() ? "" : "needs " + wanted + ", not '" + value + "'";
            },
            ""};
  }

 private:
  CLI::App& app_;
  Action& action_;
};

// Each is in the file of its name.
void AddCheck(const Command::Group& group);
void AddCompare(const Command::Group& group);
void AddControls(const Command::Group& group);
void AddDataflow(const Command::Group& group);
void AddDiff(const Command::Group& group);
void AddDoctor(const Command::Group& group);
void AddExport(const Command::Group& group);
void AddImport(const Command::Group& group);
void AddPtx(const Command::Group& group);
void AddReport(const Command::Group& group);
void AddRoofline(const Command::Group& group);
void AddRun(const Command::Group& group);
void AddServe(const Command::Group& group);
void AddSource(const Command::Group& group);
void AddTop(const Command::Group& group);
void AddTree(const Command::Group& group);
void AddWhatIf(const Command::Group& group);

}  // namespace brick::cli

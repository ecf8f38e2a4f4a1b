// The command line as data, from which --help, the man page and the completion are all made.
#pragma once

#include <string>
#include <vector>

namespace brick::cli {

struct Usage {
  struct Argument {
    std::string name;
    std::string help;
    bool is_required = false;
    bool repeats = false;
  };
  struct Flag {
    std::vector<std::string> names;  // With their dashes.
    std::string value;               // A placeholder such as FILE, choices such as on|off, or none.
    std::string help;
    bool is_required = false;
  };

  // "[FLAGS] FILE [MORE...]".
  std::string Synopsis() const;

  std::string name;
  std::string group;
  std::string summary;
  std::string example;
  std::vector<Argument> arguments;
  std::vector<Flag> flags;
  std::vector<Usage> commands;
};

inline constexpr const char* kNotation =
    "A default is in (parentheses), and a variable that does the same as a flag in [brackets].";

std::string HelpText(const Usage& usage);
std::string ManPage(const Usage& program);
std::string BashCompletion(const Usage& program);

}  // namespace brick::cli

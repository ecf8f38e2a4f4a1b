#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "cli/text/format.h"
#include "cli/usage/usage.h"

namespace brick::cli {
namespace {

constexpr size_t kColumns = 100;
constexpr const char* kWords =
    "A run is what brick records. A brick is a named range of host code, such as an NVTX range or "
    "a\n"
    "PyTorch module, with the GPU work that it launched. Each command has its own --help.";

std::string Row(const std::string& term, const std::string& help, size_t term_columns) {
  const std::string label = absl::StrFormat("  %-*s  ", term_columns, term);
  if (term.size() <= term_columns) return Wrap(label, help, kColumns);
  return "  " + term + "\n" + Wrap(std::string(term_columns + 4, ' '), help, kColumns);
}

}  // namespace

std::string Usage::Synopsis() const {
  if (!commands.empty()) return "COMMAND [FLAGS] [ARGUMENTS]";
  std::string text = "[FLAGS]";
  for (const Flag& flag : flags) {
    if (flag.is_required) absl::StrAppend(&text, " ", flag.names.front(), " ", flag.value);
  }
  for (const Argument& argument : arguments) {
    const std::string word = argument.name + (argument.repeats ? "..." : "");
    absl::StrAppend(&text, " ", argument.is_required ? word : "[" + word + "]");
  }
  return text;
}

std::string HelpText(const Usage& usage) {
  const bool is_program = !usage.commands.empty();
  const size_t term_columns = is_program ? 10 : 28;
  std::string text = absl::StrCat(usage.summary, ".\n\nUsage: ", is_program ? "" : "brickctl ",
                                  usage.name, " ", usage.Synopsis(), "\n");
  std::string group;
  for (const Usage& command : usage.commands) {
    if (command.group != group) absl::StrAppend(&text, "\n", group = command.group, ":\n");
    text += Row(command.name, command.summary, term_columns);
  }
  if (!usage.arguments.empty()) text += "\nArguments:\n";
  for (const Usage::Argument& argument : usage.arguments)
    text += Row(argument.name, argument.help, term_columns);
  text += "\nFlags:\n";
  for (const Usage::Flag& flag : usage.flags) {
    text += Row(absl::StrJoin(flag.names, ", ") + (flag.value.empty() ? "" : " " + flag.value),
                flag.help, term_columns);
  }
  absl::StrAppend(&text, "\n", is_program ? kWords : kNotation, "\n");
  return absl::StrCat(text, "\nExample: ", usage.example, "\n");
}

}  // namespace brick::cli

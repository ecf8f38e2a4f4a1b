#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "cli/usage/usage.h"

namespace brick::cli {
namespace {

constexpr const char* kScript = R"(# Completion for brickctl, made from its own flags.
_brickctl() {
  local word=${COMP_WORDS[COMP_CWORD]} command=${COMP_WORDS[1]} flag=${COMP_WORDS[COMP_CWORD - 1]}
  local words='' value='' at
  COMPREPLY=()
  # What follows -- is another program's.
  for ((at = 1; at < COMP_CWORD; at++)); do
    [[ ${COMP_WORDS[at]} == -- ]] || continue
    if declare -F _command_offset >/dev/null; then _command_offset $((at + 1)); fi
    return 0
  done
  # Bash makes three words of --flag=value.
  if [[ $word == = ]]; then word=''; elif [[ $flag == = ]]; then flag=${COMP_WORDS[COMP_CWORD - 2]}; fi
  case "$command $flag" in
@VALUES@  esac
  if ((COMP_CWORD == 1)); then
    words='@COMMANDS@'
  elif [[ -z $value && $word == -* ]]; then
    case $command in
@FLAGS@    esac
  fi
  if [[ -n $words ]]; then mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word"); fi
  # With no reply, bash offers files.
  case $value in
    folder) compopt +o default -o dirnames 2>/dev/null ;;
    text) compopt +o default 2>/dev/null ;;
  esac
  return 0
}
complete -o default -F _brickctl brickctl
)";

std::string ValueCase(const std::string& value) {
  if (absl::ascii_islower(static_cast<unsigned char>(value.front())))
    return "value=text words='" + absl::StrReplaceAll(value, {{"|", " "}}) + "'";
  if (value.find("FILE") != std::string::npos) return "value=path";
  return value == "FOLDER" ? "value=folder" : "value=text";
}

std::string FlagNames(const Usage& usage) {
  return absl::StrJoin(usage.flags, " ", [](std::string* text, const Usage::Flag& flag) {
    text->append(absl::StrJoin(flag.names, " "));
  });
}

}  // namespace

std::string BashCompletion(const Usage& program) {
  std::string commands;
  std::string flags;
  std::string values;
  for (const Usage& command : program.commands) {
    absl::StrAppend(&commands, command.name, " ");
    absl::StrAppend(&flags, "      ", command.name, ") words='", FlagNames(command), "' ;;\n");
    for (const Usage::Flag& flag : command.flags) {
      if (flag.value.empty()) continue;
      for (const std::string& name : flag.names)
        absl::StrAppend(&values, "    '", command.name, " ", name, "') ", ValueCase(flag.value),
                        " ;;\n");
    }
  }
  return absl::StrReplaceAll(
      kScript,
      {{"@COMMANDS@", commands + FlagNames(program)}, {"@FLAGS@", flags}, {"@VALUES@", values}});
}

}  // namespace brick::cli

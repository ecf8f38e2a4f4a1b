#include "cli/usage/describe.h"

#include <absl/strings/ascii.h>

#include <CLI/App.hpp>

namespace brick::cli {

Usage Describe(const CLI::App& app) {
  Usage usage;
  usage.name = app.get_name();
  usage.group = app.get_group();
  usage.summary = app.get_description();
  usage.example = app.get_footer();
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_group().empty()) continue;
    if (option->get_positional()) {
      usage.arguments.push_back({absl::AsciiStrToUpper(option->get_name()),
                                 option->get_description(), option->get_required(),
                                 option->get_expected_max() > 1});
      continue;
    }
    Usage::Flag flag = {
        {}, option->get_type_name(), option->get_description(), option->get_required()};
    for (const std::string& name : option->get_snames()) flag.names.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) flag.names.push_back("--" + name);
    usage.flags.push_back(flag);
  }
  for (const CLI::App* command :
       app.get_subcommands([](const CLI::App* each) { return !each->get_group().empty(); })) {
    usage.commands.push_back(Describe(*command));
  }
  return usage;
}

}  // namespace brick::cli

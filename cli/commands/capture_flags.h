// The flags that the commands which capture, or speak to a collector, have in common.
#pragma once

#include <string>

#include "cli/commands/command.h"

namespace brick::cli {

struct Setting {
  const char* flags;
  const char* variable;
  const char* placeholder;
  const char* help;

  std::string Help() const { return std::string(help) + " [" + variable + "]"; }
};

inline constexpr Setting kOutput = {
    "-o,--output", "BRICK_OUTPUT", "FILE",
    "The output file (run.pb), or none. %p is the pid, %h the host, and %q{VAR} a variable"};
inline constexpr Setting kCollector = {"--collector", "BRICK_COLLECTOR", "ADDRESS",
                                       "Use this `brickctl serve`, and not the collector (the "
                                       "process that writes runs) that brick starts for you"};
inline constexpr Setting kTokenFile = {"--token-file", "BRICK_TOKEN_FILE", "FILE",
                                       "The collector's token"};
inline constexpr Setting kAuthorities = {"--tls-ca", "BRICK_TLS_CA", "FILE",
                                         "Use TLS, and trust the certificates in FILE. `system` "
                                         "trusts the system's, and `none` turns TLS off"};
inline constexpr Setting kCupti = {"--cupti", "BRICK_CUPTI", "FILE", "The libcupti to load"};

// For code that reads the setting from the environment, as a relay does.
void AddVariable(Command& command, const Setting& setting);

void AddCredentials(Command& command);

CLI::Option* AddCollector(Command& command, std::string& address);

}  // namespace brick::cli

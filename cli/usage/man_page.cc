#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "cli/install/version.h"
#include "cli/usage/usage.h"

namespace brick::cli {
namespace {

constexpr const char* kDescription = R"(.SH DESCRIPTION
brick records each kernel, copy and sync of a CUDA program, puts it under the NVTX ranges that
launched it (its \fIbricks\fR), and says why the job is slow.
It needs no change to the program and no root.
.PP
\fBbrickctl run\fR profiles a program and prints the report.
With \fBCUDA_INJECTION64_PATH=libbrick.so\fR or \fBLD_PRELOAD=libbrick.so\fR in its environment,
a program writes \fIrun.pb\fR by itself.
.PP
)";

constexpr const char* kEnding = R"(.SH "EXIT STATUS"
.TP
.B 0
All is well.
.TP
.B 1
A comparison or a check failed, or a process did not confirm \fBstart\fR or \fBstop\fR.
.TP
.B 2
Bad usage, or an input that cannot be read.
.PP
\fBbrickctl run\fR exits with its program's status.
.SH "SEE ALSO"
The manual, in \fIshare/doc/brick\fR of this installation.
)";

// A line that starts with a dot or a quote would be a request.
std::string Roff(const std::string& text) {
  return "\\&" +
         absl::StrReplaceAll(text, {{"\\", "\\e"}, {"-", "\\-"}, {"'", "\\(aq"}, {"`", "\\(ga"}});
}

std::string Entries(const Usage& usage) {
  std::string text;
  for (const Usage::Argument& argument : usage.arguments)
    absl::StrAppend(&text, ".TP\n\\fI", Roff(argument.name), "\\fR\n", Roff(argument.help), "\n");
  for (const Usage::Flag& flag : usage.flags) {
    if (usage.commands.empty() && flag.names.back() == "--help") continue;
    absl::StrAppend(&text, ".TP\n\\fB", Roff(absl::StrJoin(flag.names, ", ")), "\\fR",
                    flag.value.empty() ? "" : " \\fI" + Roff(flag.value) + "\\fR", "\n",
                    Roff(flag.help), "\n");
  }
  return absl::StrCat(text, ".PP\nExample: \\fB", Roff(usage.example), "\\fR\n");
}

}  // namespace

std::string ManPage(const Usage& program) {
  std::string text = absl::StrCat(
      ".TH BRICKCTL 1 \"\" \"brick ", Version(), "\"\n.nh\n.ad l\n.SH NAME\n",
      "brickctl \\- show where a CUDA program's time goes\n.SH SYNOPSIS\n.B brickctl\n",
      Roff(program.Synopsis()), "\n", kDescription, Roff(kNotation), "\n", Entries(program),
      ".SH COMMANDS\n");
  for (const Usage& command : program.commands) {
    absl::StrAppend(&text, ".SS \"", Roff("brickctl " + command.name + " " + command.Synopsis()),
                    "\"\n", Roff(command.summary), ".\n", Entries(command));
  }
  return text + kEnding;
}

}  // namespace brick::cli

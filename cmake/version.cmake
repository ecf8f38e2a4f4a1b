# cmake -DROOT=. -DVERSION=1.2.3 -DOUTPUT=x.cc -P version.cmake: defines cli/install/version.h.
set(commit nullptr)
# Without a .git of its own, git would answer for a repository around the sources.
if(EXISTS ${ROOT}/.git)
  set(git git --no-optional-locks --git-dir=${ROOT}/.git --work-tree=${ROOT})
  execute_process(COMMAND ${git} rev-parse --short=12 HEAD OUTPUT_VARIABLE id RESULT_VARIABLE failed
                  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  execute_process(COMMAND ${git} status --porcelain --untracked-files=no OUTPUT_VARIABLE changes ERROR_QUIET)
  if(NOT failed AND changes STREQUAL "")
    set(commit "\"${id}\"")
  elseif(NOT failed)
    set(commit "\"${id}-dirty\"")
  endif()
endif()
file(CONFIGURE OUTPUT ${OUTPUT} @ONLY CONTENT [[
#include "cli/install/version.h"

const char* brick::cli::Version() { return "@VERSION@"; }
const char* brick::cli::Commit() { return @commit@; }
]])

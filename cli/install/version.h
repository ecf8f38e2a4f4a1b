// Which build this is. cmake/version.cmake writes the definitions.
#pragma once

namespace brick::cli {

const char* Version();
// It ends in "-dirty" if tracked files had changes. Null for a build outside git.
const char* Commit();

}  // namespace brick::cli

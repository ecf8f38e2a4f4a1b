// A fatbin, or a section of several.
#include "collector/code/fatbin.h"
#include "fuzz.h"

void brick::fuzz::TestOneInput(absl::string_view input) {
  ReadImage(input);
  for (const absl::string_view fatbin : code::SplitFatbins(input)) {
    for (const code::FatbinEntry& entry : code::Fatbin::Parse(fatbin).entries)
      entry.Unpack().IgnoreError();
  }
}

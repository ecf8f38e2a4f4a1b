// Tells a server's steps apart by what their ranges say of the batch.
#pragma once

#include <absl/strings/string_view.h>

#include <string>

namespace brick {

// "prefill", "decode bs=16" or "mixed". Empty if the name says nothing.
std::string ClassOfStep(absl::string_view range_name);

}  // namespace brick

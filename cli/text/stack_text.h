// Stacks and source lines as a terminal shows them.
#pragma once

#include <string>

#include "collector/analysis/join/locations.h"

namespace brick::cli {

// "decode.cu:41", relative to the working directory if it is inside it, or "libfoo.so+0x1a2b".
std::string PlaceText(const v1::Location& location);

// "train.py:42 in step", with its file as PlaceText has it.
std::string SiteText(const v1::Site& site);
// "running", or "waiting for the GIL 60%, running 40%". Empty if its states are not known.
std::string StatesText(const v1::Site& site);
// One line, with its place, `remark` in brackets, and as much of its source as fits.
std::string SiteLine(const std::string& indent, const v1::Site& site, const std::string& remark,
                     size_t width);

// Its source lines, at most `context` on either side of its own, which is marked.
std::string ExcerptText(const v1::Location& location, uint32_t context, size_t width);

// Innermost first. The first frame with source shows it in context, and the others their own line.
// Past `most` frames the rest are counted.
std::string StackText(const Stack& stack, size_t most, size_t width);

// "step > layer_0 > RmsNorm", cut at the front to fit.
std::string PathText(const google::protobuf::RepeatedPtrField<std::string>& path, size_t columns);

}  // namespace brick::cli

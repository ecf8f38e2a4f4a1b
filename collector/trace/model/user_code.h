// Tells the frames of the user's own code from those of the libraries that it calls.
#pragma once

#include "code.pb.h"

namespace brick {

bool IsUserCode(const v1::Frame& frame);
// A frame of brick's own Python module.
bool IsBricksOwn(const v1::Frame& frame);

}  // namespace brick

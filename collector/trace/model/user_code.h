// Tells the frames of the user's own code from those of the libraries that it calls.
#pragma once

#include "code.pb.h"

namespace brick {

bool IsUserCode(const v1::Frame& frame);

}  // namespace brick

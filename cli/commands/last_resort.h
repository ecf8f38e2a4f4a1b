// Ends brickctl with one line when the system refuses it memory or a thread.
#pragma once

#include <exception>

namespace brick::cli {

// From now on, a failed allocation on any thread ends the process. Nothing is unwound, since
// Abseil's tables cannot be destroyed after a failed insertion.
void LeaveWhenOutOfMemory();

[[noreturn]] void LeaveAfter(const std::exception& error);

// Both exit with this status instead of that for bad input.
void SetLastResortStatus(int status);

}  // namespace brick::cli

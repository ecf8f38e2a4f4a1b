// Lets the sampler see when a thread waits in MPI.
//
// MPI libraries wait by spinning, so to the kernel such a thread is running, and its native stack
// cannot be read. The calls that block therefore pass through a function here, which notes that
// the thread is in one.
#pragma once

namespace brick::capture {

// Does nothing if no MPI library is loaded, or if its calls are watched already. It opens a file.
void WatchMpiCalls();

}  // namespace brick::capture

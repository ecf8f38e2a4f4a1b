// Can a linked library's constructor start CUDA before a preloaded library's has run? Built with
// -DLIBRARY, it is such a library. libbrick.so's constructor sets the variable.
#include "probe.h"

#ifdef LIBRARY

__attribute__((constructor)) static void StartCuda() {
  Fact("a linked library's constructor runs %s that of a preloaded libbrick.so",
       std::getenv("CUDA_INJECTION64_PATH") == nullptr ? "before" : "after");
  if (Driver<int(unsigned)>("cuInit")(0) != 0) std::exit(1);
}

#else

int main() {
  Tick("work", 3);
  Wait();
  Launched("work", 3);
}

#endif

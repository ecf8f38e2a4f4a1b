// Does the driver call a library that is only preloaded? And one that the process itself puts in
// CUDA_INJECTION64_PATH? With `preload set`, it does that.
#include "probe.h"

int main(int argc, char** /*argv*/) {
  const bool sets_variable = argc > 1;
  Dl_info observer{};
  if (dladdr(&probe::GetSettings(), &observer) == 0) return 1;
  if (sets_variable) setenv("CUDA_INJECTION64_PATH", observer.dli_fname, 1);
  Tick("work", 3);
  Wait();
  Launched("work", 3);
  Fact("a preloaded library that %s CUDA_INJECTION64_PATH is %s",
       sets_variable ? "sets" : "does not set", probe::WasInjected() ? "injected" : "not injected");
}

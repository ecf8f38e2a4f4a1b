// The host prepares each step while the GPU has nothing to do. Mended by dropping that work.
#include "faults/fault.h"

int main(int argc, char** argv) {
  const bool is_mended = IsMended(argc, argv);
  RunSteps([&] {
    for (int i = 0; i < 5; ++i) Launch(compute, 1000);
    if (!is_mended) Sleep(12'000);
    for (int i = 0; i < 5; ++i) Launch(compute, 1000);
    Wait();
  });
}

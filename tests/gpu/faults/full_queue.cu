// The host never synchronizes, and blocks on a full launch queue. Mended with kernels of half the
// length, whose queue no longer lasts through the host's pause.
#include "faults/fault.h"

int main(int argc, char** argv) {
  const bool is_mended = IsMended(argc, argv);
  RunSteps([&] {
    Sleep(25'000);
    for (int i = 0; i < 2000; ++i) Launch(compute, is_mended ? 14 : 30);
  });
}

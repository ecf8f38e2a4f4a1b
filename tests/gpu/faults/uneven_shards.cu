// Several ranks, of which rank 0 has more work. Mended by giving it as much as the others.
#include "faults/fault.h"

extern "C" __global__ void ncclDevKernel_AllReduce(float* out) { Churn(out); }

int main(int argc, char** argv) {
  const bool is_mended = IsMended(argc, argv);
  RunSteps([&] {
    for (int i = 0; i < 10; ++i) Launch(compute, Rank() == 0 && !is_mended ? 2500 : 1500);
    Launch(ncclDevKernel_AllReduce, 3000);
    Wait();
  });
}

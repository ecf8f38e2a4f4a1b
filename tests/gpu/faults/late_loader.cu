// Several ranks, of which rank 1 has a slow loader. Mended by making it as fast as the others.
#include "faults/fault.h"

extern "C" __global__ void ncclDevKernel_AllReduce(float* out) { Churn(out); }

int main(int argc, char** argv) {
  const bool is_mended = IsMended(argc, argv);
  RunSteps([&] {
    {
      const Range range("next_batch");
      Sleep(Rank() == 1 && !is_mended ? 15'000 : 500);
    }
    for (int i = 0; i < 10; ++i) Launch(compute, 1500);
    Launch(ncclDevKernel_AllReduce, 3000);
    Wait();
  });
}

// Three elementwise kernels follow each other. Mended with one that does all three.
#include "faults/fault.h"

extern "C" __global__ void elementwise_kernel(float* out) { Churn(out); }

int main(int argc, char** argv) {
  const bool is_mended = IsMended(argc, argv);
  RunSteps([&] {
    for (int layer = 0; layer < 10; ++layer) {
      Launch(compute, 500);
      for (int i = 0; i < (is_mended ? 1 : 3); ++i) Launch(elementwise_kernel, 300);
    }
    Wait();
  });
}

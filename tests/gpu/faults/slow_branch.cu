// One of two branches is long. Mended by making it four times as fast, after which the other is
// longer.
#include "faults/fault.h"

extern "C" __global__ void slow(float* out) { Churn(out); }

int main(int argc, char** argv) {
  const bool is_mended = IsMended(argc, argv);
  cudaStream_t side = nullptr;
  cudaEvent_t forked = nullptr;
  cudaEvent_t joined = nullptr;
  CHECK(cudaStreamCreate(&side));
  CHECK(cudaEventCreate(&forked));
  CHECK(cudaEventCreate(&joined));
  RunSteps([&] {
    for (int layer = 0; layer < 4; ++layer) {
      Launch(compute, 500);
      CHECK(cudaEventRecord(forked, Stream()));
      CHECK(cudaStreamWaitEvent(side, forked));
      Launch(compute, 2000, side);
      CHECK(cudaEventRecord(joined, side));
      Launch(slow, is_mended ? 1000 : 4000);
      CHECK(cudaStreamWaitEvent(Stream(), joined));
    }
    Wait();
  });
}

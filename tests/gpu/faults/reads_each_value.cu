// The host reads a value back after each kernel. Mended by reading only the last.
#include "faults/fault.h"

int main(int argc, char** argv) {
  const bool is_mended = IsMended(argc, argv);
  float* value = nullptr;
  CHECK(cudaMalloc(&value, sizeof(float)));
  RunSteps([&] {
    for (int i = 0; i < 20; ++i) {
      Spin(300);
      Launch(compute, 500);
      float read = 0;
      if (!is_mended || i == 19)
        CHECK(cudaMemcpyAsync(&read, value, sizeof read, cudaMemcpyDeviceToHost, Stream()));
    }
  });
}

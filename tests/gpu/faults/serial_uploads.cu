// Uploads and kernels take turns on one stream. Mended by uploading the next step's data on
// another.
#include "faults/fault.h"

constexpr size_t kBytes = 1 << 20;

int main(int argc, char** argv) {
  const bool is_mended = IsMended(argc, argv);
  void* host = nullptr;
  void* device = nullptr;
  CHECK(cudaMallocHost(&host, kBytes));
  CHECK(cudaMalloc(&device, kBytes));
  cudaStream_t copies = Stream();
  if (is_mended) CHECK(cudaStreamCreate(&copies));
  RunSteps([&] {
    for (int i = 0; i < 100; ++i) {
      CHECK(cudaMemcpyAsync(device, host, kBytes, cudaMemcpyHostToDevice, copies));
      Launch(compute, 100);
    }
    CHECK(cudaDeviceSynchronize());
  });
}

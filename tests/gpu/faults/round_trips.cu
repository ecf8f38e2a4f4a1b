// Data goes to the host and back between kernels. Mended by leaving it on the device.
#include <vector>

#include "faults/fault.h"

constexpr size_t kBytes = 1 << 20;

int main(int argc, char** argv) {
  const bool is_mended = IsMended(argc, argv);
  std::vector<char> host(kBytes);
  void* device = nullptr;
  CHECK(cudaMalloc(&device, kBytes));
  RunSteps([&] {
    for (int i = 0; i < 20; ++i) {
      Launch(compute, 400);
      if (is_mended) continue;
      CHECK(cudaMemcpyAsync(host.data(), device, kBytes, cudaMemcpyDeviceToHost, Stream()));
      CHECK(cudaMemcpyAsync(device, host.data(), kBytes, cudaMemcpyHostToDevice, Stream()));
    }
    Wait();
  });
}

// Uploads come from pageable memory. Mended by pinning it.
#include <vector>

#include "faults/fault.h"

constexpr size_t kBytes = 1 << 20;

int main(int argc, char** argv) {
  const bool is_mended = IsMended(argc, argv);
  std::vector<char> pageable(kBytes);
  void* host = pageable.data();
  void* device = nullptr;
  if (is_mended) CHECK(cudaMallocHost(&host, kBytes));
  CHECK(cudaMalloc(&device, kBytes));
  RunSteps([&] {
    for (int i = 0; i < 100; ++i) {
      CHECK(cudaMemcpyAsync(device, host, kBytes, cudaMemcpyHostToDevice, Stream()));
      Launch(compute, 80);
    }
    Wait();
  });
}

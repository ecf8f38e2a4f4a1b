// Describes the first GPU.
#include "program.h"

int main() {
  cudaDeviceProp device{};
  CHECK(cudaGetDeviceProperties(&device, 0));
  std::printf("name: %s\narch: %d%d\nsm_count: %d\nl2_bytes: %d\n", device.name, device.major,
              device.minor, device.multiProcessorCount, device.l2CacheSize);
}

// Launches empty kernels as fast as it can, and prints each round's time for one.
//
//   launch_loop ROUNDS LAUNCHES
#include <chrono>

#include "program.h"

extern "C" __global__ void nothing() {}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const int launches = std::atoi(argv[2]);
  const cudaStream_t stream = Stream();
  for (int round = std::atoi(argv[1]); round > 0; --round) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < launches; ++i) nothing<<<1, 1, 0, stream>>>();
    CHECK(cudaGetLastError());
    Wait();
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    std::printf("ns: %.1f\n", time.count() / launches);
  }
}

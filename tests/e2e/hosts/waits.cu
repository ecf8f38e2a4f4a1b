// A loop whose GPU waits for the host in one way: waits WAY.
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <chrono>
#include <string>

extern "C" int MPI_Sendrecv(int, int, int, int, int, int, int, int, int, int, int, int);

__global__ void advance(float* x) { x[threadIdx.x] += 1; }

static void Spin(int us) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(us);
  while (std::chrono::steady_clock::now() < end) {
  }
}

[[gnu::noinline]] static void Nap(int us) {
  usleep(us);  // nap
}

int main(int, char** words) {
  const std::string way = words[1];
  float *x = nullptr, result = 0;
  cudaMalloc(&x, 1024);
  for (int step = 0; step < 30; ++step) {
    nvtxRangePushA("step");
    if (way == "sleep") Nap(20000);
    if (way == "once" && step == 20) Nap(200000);
    if (way == "spin") Spin(20000);
    if (way == "mpi" && MPI_Sendrecv(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12) != 650) return 1;
    for (int i = 0; i < 4; ++i) {
      advance<<<1, 32>>>(x);  // launch
      if (way != "syncs") continue;
      if (i == 0) {
        cudaMemcpy(&result, x, sizeof(result), cudaMemcpyDeviceToHost);  // rare
      } else {
        cudaMemcpy(&result, x + 1, sizeof(result), cudaMemcpyDeviceToHost);  // frequent
      }
      Spin(300);
    }
    nvtxRangePop();
  }
  cudaDeviceSynchronize();
}

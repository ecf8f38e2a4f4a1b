// Kernels of about a millisecond and more, each between two CUDA events.
//
//   durations eager|graph
#include <cstring>

#include "program.h"

constexpr int kRounds = 5;

extern "C" __global__ void churn(float* out, float x) {
  x += threadIdx.x;
  for (int i = 0; i < 4096; ++i) x = x * x + 0.25f;
  if (out != nullptr) *out = x;
}

static void Churn(int size) { churn<<<size << 15, 256, 0, Stream()>>>(nullptr, 0); }

int main(int argc, char** argv) {
  const bool is_graph = argc > 1 && std::strcmp(argv[1], "graph") == 0;
  cudaEvent_t start = nullptr, end = nullptr;
  CHECK(cudaEventCreate(&start));
  CHECK(cudaEventCreate(&end));
  for (const int size : {1, 4, 16}) {
    const cudaGraphExec_t graph = is_graph ? Instantiate(Capture([&] { Churn(size); })) : nullptr;
    for (int round = 0; round < kRounds; ++round) {
      // This keeps the GPU busy until the rest is queued, so that the events time no host work.
      Churn(8);
      CHECK(cudaEventRecord(start, Stream()));
      if (is_graph) {
        CHECK(cudaGraphLaunch(graph, Stream()));
      } else {
        Churn(size);
      }
      CHECK(cudaEventRecord(end, Stream()));
      CHECK(cudaGetLastError());
      Wait();
      float ms = 0;
      CHECK(cudaEventElapsedTime(&ms, start, end));
      std::printf("timed: %d %.0f\n", size << 15, ms * 1e6);
    }
  }
}

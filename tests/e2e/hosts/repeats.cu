// Launches that repeat, with something rare in their midst: repeats WAY COUNT.
#include <cuda_profiler_api.h>
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include <cstdlib>
#include <string>

__global__ void fill(int* x, int value) { x[threadIdx.x] = value; }
__global__ void fill_rows(int rows, int* x) { x[threadIdx.y] = rows; }

int* x = nullptr;
cudaStream_t stream = nullptr;

[[gnu::noinline]] void Fill(int value, int blocks = 1, int threads = 32) {
  fill<<<blocks, threads, 0, stream>>>(x, value);
}

int main(int /*argc*/, char** argv) {
  const std::string way = argv[1];
  const int count = std::atoi(argv[2]);
  cudaGraph_t graph = nullptr;
  cudaMalloc(&x, 4096);
  cudaStreamCreate(&stream);
  for (int i = 0; i < count; ++i) {
    const bool is_rare = i % 100 == 99;
    nvtxRangePushA(is_rare ? "rare" : "usual");
    if (way == "value") Fill(is_rare ? 2 : 1);
    if (way == "grid") Fill(1, is_rare ? 2 : 1);
    if (way == "rows") fill_rows<<<1, dim3(1, 1 + i % 50), 0, stream>>>(1 + i % 50, x);
    if (way == "failure") Fill(1, 1, is_rare ? 4096 : 32);
    if (way == "caller" && is_rare) Fill(1);   // The rare caller.
    if (way == "caller" && !is_rare) Fill(1);  // The usual caller.
    if (way == "capture" || way == "pause") {
      if (is_rare && way == "pause") cudaProfilerStop();
      if (is_rare && way == "capture") cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
      Fill(1);
      if (is_rare && way == "pause") cudaProfilerStart();
      if (is_rare && way == "capture") cudaStreamEndCapture(stream, &graph);
    }
    nvtxRangePop();
  }
  cudaStreamSynchronize(stream);
}

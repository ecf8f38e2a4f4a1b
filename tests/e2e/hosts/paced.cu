// A loop of steps that take a millisecond each: paced STEPS WAY. Each step has three `big` kernels
// and one `small`. WAY has any of the letters r (a range for each step), g (a graph) and o (the
// synchronization lies outside the range). With s, the step after the middle one is slow.
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

__global__ void big(float* x) { x[threadIdx.x] *= 2; }
__global__ void small(float* x) { x[threadIdx.x] += 1; }

void Launch(float* x, cudaStream_t stream) {
  nvtxRangePushA("body");
  for (int i = 0; i < 3; ++i) big<<<1024, 256, 0, stream>>>(x);
  small<<<512, 256, 0, stream>>>(x);
  nvtxRangePop();
}

int main(int /*argc*/, char** argv) {
  const int steps = std::atoi(argv[1]);
  const auto has = [&](char letter) { return std::strchr(argv[2], letter) != nullptr; };
  float* x = nullptr;
  cudaStream_t stream = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaMalloc(&x, 4096);
  cudaStreamCreate(&stream);
  if (has('g')) {
    cudaGraph_t graph = nullptr;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    Launch(x, stream);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&executable, graph, 0);
  }
  for (int step = 0; step < steps; ++step) {
    if (has('r')) nvtxRangePushA("step");
    if (has('s') && step == steps / 2 + 1) usleep(50'000);
    has('g') ? void(cudaGraphLaunch(executable, stream)) : Launch(x, stream);
    if (!has('o')) cudaStreamSynchronize(stream);
    if (has('r')) nvtxRangePop();
    if (has('o')) cudaStreamSynchronize(stream);
  }
}

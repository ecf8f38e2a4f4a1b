// A graph with a WHILE node, whose body is captured inside the graph's own capture.
#include "probes/probe.h"

#if CUDART_VERSION >= 12040

constexpr int kIterations = 3, kReplays = 4;

extern "C" __global__ void count_down(cudaGraphConditionalHandle handle) {
  static __device__ int done = 0;
  cudaGraphSetConditional(handle, ++done % kIterations != 0);
}

static void CaptureLoop(cudaStream_t inner) {
  const Range outer("model");
  cudaStreamCaptureStatus status{};
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamGetCaptureInfo(Stream(), &status, nullptr, &graph));
  cudaGraphNodeParams loop{cudaGraphNodeTypeConditional};
  loop.conditional.type = cudaGraphCondTypeWhile;
  loop.conditional.size = 1;
  CHECK(cudaGraphConditionalHandleCreate(&loop.conditional.handle, graph, 1,
                                         cudaGraphCondAssignDefault));
  cudaGraphNode_t node = nullptr;
#if CUDART_VERSION >= 13000
  CHECK(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &loop));
#else
  CHECK(cudaGraphAddNode(&node, graph, nullptr, 0, &loop));
#endif
  cudaGraph_t body = loop.conditional.phGraph_out[0];
  CHECK(cudaStreamBeginCaptureToGraph(inner, body, nullptr, nullptr, 0,
                                      cudaStreamCaptureModeRelaxed));
  {
    const Range range("body");
    count_down<<<1, 1, 0, inner>>>(loop.conditional.handle);
  }
  CHECK(cudaStreamEndCapture(inner, &body));
  Tick("beside");
}

int main() {
  cudaStream_t inner = nullptr;
  CHECK(cudaStreamCreate(&inner));
  Stream();
  const cudaGraphExec_t executable = Instantiate(Capture([&] { CaptureLoop(inner); }));
  for (int i = 0; i < kReplays; ++i) Replay("replay", executable);
  Launched("replay/model/body", kReplays * kIterations);
  Launched("replay/model/beside", kReplays);
}

#else

int main() { std::puts("unavailable: it needs CUDA 12.4"); }

#endif

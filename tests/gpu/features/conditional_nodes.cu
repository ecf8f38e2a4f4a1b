// Graphs with a WHILE node, whose body is captured inside the graph's own capture. The host runs
// far ahead, so the time of a launch does not tell which work is its own.
#include <initializer_list>
#include <string>

#include "probes/probe.h"

#if CUDART_VERSION >= 12040

constexpr int kIterations = 3, kReplays = 400;

extern "C" __global__ void count_down(cudaGraphConditionalHandle handle) {
  static __device__ int done = 0;
  cudaGraphSetConditional(handle, ++done % kIterations != 0);
}

static void CaptureLoop(cudaStream_t inner) {
  cudaStreamCaptureStatus status{};
  cudaGraph_t graph = nullptr;
  const cudaGraphNode_t* earlier = nullptr;
  size_t count = 0;
  cudaGraphNodeParams loop{cudaGraphNodeTypeConditional};
  loop.conditional.type = cudaGraphCondTypeWhile;
  loop.conditional.size = 1;
  cudaGraphNode_t node = nullptr;
#if CUDART_VERSION >= 13000
#define NO_EDGE_DATA nullptr,
#else
#define NO_EDGE_DATA
#endif
  CHECK(
      cudaStreamGetCaptureInfo(Stream(), &status, nullptr, &graph, &earlier, NO_EDGE_DATA & count));
  CHECK(cudaGraphConditionalHandleCreate(&loop.conditional.handle, graph, 1,
                                         cudaGraphCondAssignDefault));
  CHECK(cudaGraphAddNode(&node, graph, earlier, NO_EDGE_DATA count, &loop));
  CHECK(cudaStreamUpdateCaptureDependencies(Stream(), &node, NO_EDGE_DATA 1,
                                            cudaStreamSetCaptureDependencies));
  cudaGraph_t body = loop.conditional.phGraph_out[0];
  CHECK(cudaStreamBeginCaptureToGraph(inner, body, nullptr, nullptr, 0,
                                      cudaStreamCaptureModeRelaxed));
  const Range range("body");
  count_down<<<1, 1, 0, inner>>>(loop.conditional.handle);
  CHECK(cudaStreamEndCapture(inner, &body));
}

int main() {
  cudaStream_t inner = nullptr;
  CHECK(cudaStreamCreate(&inner));
  for (const bool is_first : {true, false}) {
    const std::string model = is_first ? "first" : "last";
    const cudaGraphExec_t executable = Instantiate(Capture([&] {
      const Range range(model.c_str());
      if (is_first) CaptureLoop(inner);
      Tick("beside");
      if (!is_first) CaptureLoop(inner);
    }));
    for (const std::string outer : {"early", "late"}) {
      const Range range(outer.c_str());
      for (int i = 0; i < kReplays; ++i) CHECK(cudaGraphLaunch(executable, Stream()));
      Launched((outer + "/" + model + "/body").c_str(), kReplays * kIterations);
      Launched((outer + "/" + model + "/beside").c_str(), kReplays);
    }
    Wait();
  }
}

#else

int main() { std::puts("unavailable: it needs CUDA 12.4"); }

#endif

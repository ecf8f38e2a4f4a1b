// What the check's CUDA programs share.
#pragma once

#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <cstdlib>

#define CHECK(call)                                                                       \
  do {                                                                                    \
    if (const cudaError_t error = (call); error != cudaSuccess) {                         \
      std::fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(error)); \
      std::exit(1);                                                                       \
    }                                                                                     \
  } while (false)

class Range {
 public:
  explicit Range(const char* name) { nvtxRangePushA(name); }
  ~Range() { nvtxRangePop(); }
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;
};

inline cudaStream_t Stream() {
  static cudaStream_t stream = nullptr;
  if (stream == nullptr) CHECK(cudaStreamCreate(&stream));
  return stream;
}

inline void Wait() { CHECK(cudaStreamSynchronize(Stream())); }

template <typename Work>
cudaGraph_t Capture(Work work) {
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamBeginCapture(Stream(), cudaStreamCaptureModeGlobal));
  work();
  CHECK(cudaStreamEndCapture(Stream(), &graph));
  return graph;
}

inline cudaGraphExec_t Instantiate(cudaGraph_t graph) {
  cudaGraphExec_t executable = nullptr;
  CHECK(cudaGraphInstantiate(&executable, graph, 0));
  return executable;
}

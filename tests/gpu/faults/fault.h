// What the programs with one fault share. Each mends its fault if it is given `--mended`.
#pragma once

#include <chrono>
#include <cstring>
#include <thread>

#include "program.h"

inline constexpr int kSteps = 25;
inline constexpr int kThreads = 256;

// A block's share of a kernel's time is about 32 ns, on an H100 and on the simulated GPU.
__device__ inline void Churn(float* out) {
  float x = threadIdx.x;
  for (int i = 0; i < 4096; ++i) x = x * x + 0.25f;
  if (out != nullptr) *out = x;
}

extern "C" __global__ void compute(float* out) { Churn(out); }

inline void Launch(void (*kernel)(float*), int microseconds, cudaStream_t stream = Stream()) {
  kernel<<<microseconds * 1000 / 32, kThreads, 0, stream>>>(nullptr);
}

inline void Spin(int microseconds) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(microseconds);
  while (std::chrono::steady_clock::now() < end) continue;
}

inline void Sleep(int microseconds) {
  std::this_thread::sleep_for(std::chrono::microseconds(microseconds));
}

inline bool IsMended(int argc, char** argv) {
  return argc > 1 && std::strcmp(argv[1], "--mended") == 0;
}

inline int Rank() {
  const char* rank = std::getenv("RANK");
  return rank != nullptr ? std::atoi(rank) : 0;
}

template <typename Step>
void RunSteps(Step step) {
  for (int i = 0; i < kSteps; ++i) {
    const Range range("step");
    step();
  }
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaGetLastError());
}

// A stand-in for cuBLAS and cuBLASLt, whose real libraries have a runtime of their own linked in.
// Their headers are a package that not every toolkit has, so their types are plain numbers here.
#pragma once

#include <cuda.h>
#include <library_types.h>

#include <cstdint>

namespace sim::blas {

using Status = int;
inline constexpr Status kSuccess = 0;
inline constexpr Status kExecutionFailed = 13;

struct Gemm {
  const char* function;  // As cuBLASLt's log names it.
  cudaDataType type;
  int64_t m;
  int64_t n;
  int64_t k;
  int64_t batch;
  CUstream stream;
};

// Launches one kernel, and logs it if a logger is set.
Status Run(const Gemm& gemm);

}  // namespace sim::blas

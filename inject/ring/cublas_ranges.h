#pragma once

#include <array>
#include <utility>

namespace brick::ring {

// The variables that turn on the ranges which tie a logged GEMM to its launch. cuBLAS reads them
// once, at its first use, which may come before the library is loaded. So `brickctl run` sets them
// too.
inline constexpr std::array kCublasRangeLevels = {std::pair{"CUBLASLT_NVTX_LEVEL", "1"},
                                                  std::pair{"CUBLAS_NVTX_LEVEL", "2"}};

}  // namespace brick::ring

// Which GEMMs does cuBLASLt's logger describe, and does it before their launch? What are their
// kernels called, and how does the grid lie?
#include <cublasLt.h>
#include <cublas_v2.h>

#include "probe.h"

constexpr int kM = 2048, kN = 512, kK = 1024;

struct Gemm {
  const char* precision;
  cudaDataType type;
  cublasComputeType_t compute;
};

constexpr Gemm kGemms[] = {{"f64", CUDA_R_64F, CUBLAS_COMPUTE_64F},
                           {"f32", CUDA_R_32F, CUBLAS_COMPUTE_32F},
                           {"tf32", CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32},
                           {"f16", CUDA_R_16F, CUBLAS_COMPUTE_32F},
                           {"bf16", CUDA_R_16BF, CUBLAS_COMPUTE_32F}};

static int lines = 0;
static Events before_line;

static void OnLine(int /*level*/, const char* function, const char* message) {
  std::fprintf(stderr, "%s: %s\n", function, message);
  if (std::strstr(message, "Ddesc=") != nullptr && lines++ == 0) before_line = TakeEvents();
}

static void Describe(const Gemm& gemm, Events after_line) {
  Fact("the %s GEMM is logged %s", gemm.precision,
       lines == 0 ? "not at all"
       : Find(before_line, Kind::kDriverCall, "Launch") != nullptr ||
               Find(before_line, Kind::kRuntimeCall, "Launch") != nullptr
           ? "after its launch"
           : "before its launch");
  for (const Events events : {before_line, after_line}) {
    for (const Event& event : events) {
      if (event.kind != Kind::kKernel) continue;
      Fact("with m=%d n=%d k=%d it runs %s on a grid of %d,%d,%d", kM, kN, kK, event.name,
           event.grid_x, event.grid_y, event.grid_z);
    }
  }
}

int main() {
  void* matrices[3];
  for (void*& matrix : matrices) {
    CHECK(cudaMalloc(&matrix, sizeof(double) * kM * kK));
    CHECK(cudaMemset(matrix, 0, sizeof(double) * kM * kK));
  }
  if (probe::WasInjected()) {
    cublasLtLoggerSetFile(nullptr);
    cublasLtLoggerSetCallback(OnLine);
    cublasLtLoggerSetMask(2);
  }
  cublasHandle_t handle = nullptr;
  if (cublasCreate(&handle) != CUBLAS_STATUS_SUCCESS) return 1;
  const double doubles[] = {1, 0};
  const float floats[] = {1, 0};
  for (const Gemm& gemm : kGemms) {
    TakeEvents();
    lines = 0;
    before_line = {};
    const auto scalar = [&](int i) -> const void* {
      if (gemm.type == CUDA_R_64F) return &doubles[i];
      return &floats[i];
    };
    const Range range(gemm.precision);
    const cublasStatus_t status =
        cublasGemmEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, kM, kN, kK, scalar(0), matrices[0],
                     gemm.type, kK, matrices[1], gemm.type, kK, scalar(1), matrices[2], gemm.type,
                     kM, gemm.compute, CUBLAS_GEMM_DEFAULT);
    CHECK(cudaDeviceSynchronize());
    if (status != CUBLAS_STATUS_SUCCESS) {
      Fact("the %s GEMM fails with status %d", gemm.precision, status);
      continue;
    }
    std::printf("gemm: %s %ld\n", gemm.precision, 2L * kM * kN * kK);
    if (probe::WasInjected()) Describe(gemm, TakeEvents());
  }
}

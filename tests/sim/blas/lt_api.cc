// The simulated libcublasLt, which does the launching for libcublas too.
#include <cstring>
#include <sstream>
#include <string>

#include "tests/sim/blas/gemm.h"
#include "tests/sim/driver/options.h"

// The cubin of kernels.cu.
extern "C" const unsigned char blas_cubin[];  // NOLINT(readability-identifier-naming)

namespace sim::blas {
namespace {

constexpr int64_t kTile = 128;
constexpr int kTraceMask = 2;

struct Layout {
  cudaDataType type;
  int64_t rows;
  int64_t columns;
  int32_t batch = 1;
};

struct Operation {
  int32_t transposes_a = 0;
};

void (*logger)(int level, const char* function, const char* message) = nullptr;
int logger_mask = 0;

void Log(const Gemm& gemm) {
  const char* type = gemm.type == CUDA_R_16F    ? "R_16F"
                     : gemm.type == CUDA_R_16BF ? "R_16BF"
                                                : "R_32F";
  std::ostringstream line;
  const auto matrix = [&](const char* name, int64_t rows, int64_t columns) {
    line << name << "=0X1 " << name << "desc=[type=" << type << " rows=" << rows
         << " cols=" << columns << " ld=" << rows;
    if (gemm.batch > 1) line << " batchCount=" << gemm.batch;
    line << "] ";
  };
  matrix("A", gemm.m, gemm.k);
  matrix("B", gemm.k, gemm.n);
  matrix("C", gemm.m, gemm.n);
  matrix("D", gemm.m, gemm.n);
  line << "computeDesc=[computeType=COMPUTE_32F scaleType=R_32F] beta=0";
  logger(kTraceMask, gemm.function, line.str().c_str());
}

CUfunction KernelFor(cudaDataType type) {
  static const auto load = [](const std::string& types_and_tile) {
    static CUmodule module = nullptr;
    if (module == nullptr && GetOptions().gemm_without_module == 0)
      cuModuleLoadData(&module, blas_cubin);
    CUfunction function = nullptr;
    cuModuleGetFunction(&function, module,
                        ("sm90_xmma_gemm_" + types_and_tile + "_cublas").c_str());
    return function;
  };
  static const struct {
    CUfunction f32 = load("f32f32_tf32f32_f32_tn_n_tilesize128x128x32");
    CUfunction f16 = load("f16f16_f16f32_f32_tn_n_tilesize128x128x64");
    CUfunction bf16 = load("bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64");
  } kernels;
  return type == CUDA_R_16F ? kernels.f16 : type == CUDA_R_16BF ? kernels.bf16 : kernels.f32;
}

}  // namespace

Status Run(const Gemm& gemm) {
  if (logger != nullptr && (logger_mask & kTraceMask) != 0) Log(gemm);
  const auto tiles = [](int64_t size) { return static_cast<unsigned>((size + kTile - 1) / kTile); };
  return cuLaunchKernel(KernelFor(gemm.type), tiles(gemm.m), tiles(gemm.n),
                        static_cast<unsigned>(gemm.batch), 384, 1, 1, 0, gemm.stream, nullptr,
                        nullptr) == CUDA_SUCCESS
             ? kSuccess
             : kExecutionFailed;
}

extern "C" {

size_t cublasLtGetVersion() { return 120900; }

Status cublasLtLoggerSetCallback(decltype(logger) callback) {
  logger = callback;
  return kSuccess;
}
Status cublasLtLoggerSetMask(int mask) {
  logger_mask = mask;
  return kSuccess;
}
Status cublasLtLoggerSetFile(void* /*file*/) { return kSuccess; }

Status cublasLtMatrixLayoutCreate(Layout** layout, cudaDataType type, int64_t rows, int64_t columns,
                                  int64_t /*leading*/) {
  *layout = new Layout{type, rows, columns};
  return kSuccess;
}
Status cublasLtMatrixLayoutSetAttribute(Layout* layout, int attribute, const void* value,
                                        size_t /*bytes*/) {
  constexpr int kBatchCount = 5;
  if (attribute == kBatchCount) std::memcpy(&layout->batch, value, sizeof(layout->batch));
  return kSuccess;
}
Status cublasLtMatrixLayoutDestroy(Layout* layout) {
  delete layout;
  return kSuccess;
}

Status cublasLtMatmulDescCreate(Operation** operation, int /*compute*/, cudaDataType /*scale*/) {
  *operation = new Operation;
  return kSuccess;
}
Status cublasLtMatmulDescSetAttribute(Operation* operation, int attribute, const void* value,
                                      size_t /*bytes*/) {
  constexpr int kTransposeA = 3;
  if (attribute == kTransposeA)
    std::memcpy(&operation->transposes_a, value, sizeof(operation->transposes_a));
  return kSuccess;
}
Status cublasLtMatmulDescDestroy(Operation* operation) {
  delete operation;
  return kSuccess;
}

Status cublasLtMatmulPreferenceCreate(void** preference) {
  *preference = &logger_mask;
  return kSuccess;
}
Status cublasLtMatmulPreferenceSetAttribute() { return kSuccess; }
Status cublasLtMatmulPreferenceDestroy() { return kSuccess; }

// It finds one algorithm, and leaves the caller's zeroed description of it as it is.
Status cublasLtMatmulAlgoGetHeuristic(void* /*handle*/, void* /*operation*/, void* /*a*/,
                                      void* /*b*/, void* /*c*/, void* /*d*/, void* /*preference*/,
                                      int /*wanted*/, void* /*results*/, int* found) {
  *found = 1;
  return kSuccess;
}

Status cublasLtMatmul(void* /*handle*/, const Operation* operation, void* /*alpha*/, void* /*a*/,
                      const Layout* a, void* /*b*/, void* /*b_layout*/, void* /*beta*/, void* /*c*/,
                      void* /*c_layout*/, void* /*d*/, const Layout* d, void* /*algorithm*/,
                      void* /*workspace*/, size_t /*workspace_bytes*/, CUstream stream) {
  return Run({"cublasLtMatmul", a->type, d->rows, d->columns,
              operation->transposes_a != 0 ? a->rows : a->columns, d->batch, stream});
}

}  // extern "C"
}  // namespace sim::blas

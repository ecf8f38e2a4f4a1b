// The simulated libcublas: handles, and the GEMMs that llama.cpp and PyTorch call.
#include "tests/sim/blas/gemm.h"

namespace sim::blas {
namespace {

struct Handle {
  CUstream stream = nullptr;
  int math_mode = 0;
};

constexpr const char* kLoggedAs = "cublasLtSSSMatmul";

}  // namespace

// Parameters after the last that matters are left out, which the calling convention allows.
extern "C" {

Status cublasCreate_v2(Handle** handle) {
  *handle = new Handle;
  return kSuccess;
}
Status cublasDestroy_v2(Handle* handle) {
  delete handle;
  return kSuccess;
}
Status cublasSetStream_v2(Handle* handle, CUstream stream) {
  handle->stream = stream;
  return kSuccess;
}
Status cublasSetMathMode(Handle* handle, int mode) {
  handle->math_mode = mode;
  return kSuccess;
}
Status cublasGetMathMode(const Handle* handle, int* mode) {
  *mode = handle->math_mode;
  return kSuccess;
}
Status cublasSetWorkspace_v2() { return kSuccess; }

Status cublasSgemm_v2(const Handle* handle, int /*op_a*/, int /*op_b*/, int m, int n, int k) {
  return Run({kLoggedAs, CUDA_R_32F, m, n, k, 1, handle->stream});
}

Status cublasSgemmStridedBatched(const Handle* handle, int /*op_a*/, int /*op_b*/, int m, int n,
                                 int k, void* /*alpha*/, void* /*a*/, int /*lda*/,
                                 int64_t /*stride_a*/, void* /*b*/, int /*ldb*/,
                                 int64_t /*stride_b*/, void* /*beta*/, void* /*c*/, int /*ldc*/,
                                 int64_t /*stride_c*/, int batch) {
  return Run({kLoggedAs, CUDA_R_32F, m, n, k, batch, handle->stream});
}

Status cublasGemmEx(const Handle* handle, int /*op_a*/, int /*op_b*/, int m, int n, int k,
                    void* /*alpha*/, void* /*a*/, cudaDataType type) {
  return Run({kLoggedAs, type, m, n, k, 1, handle->stream});
}

Status cublasGemmBatchedEx(const Handle* handle, int /*op_a*/, int /*op_b*/, int m, int n, int k,
                           void* /*alpha*/, void* /*a*/, cudaDataType type, int /*lda*/,
                           void* /*b*/, int /*type_b*/, int /*ldb*/, void* /*beta*/, void* /*c*/,
                           int /*type_c*/, int /*ldc*/, int batch) {
  return Run({kLoggedAs, type, m, n, k, batch, handle->stream});
}

Status cublasGemmStridedBatchedEx(const Handle* handle, int /*op_a*/, int /*op_b*/, int m, int n,
                                  int k, void* /*alpha*/, void* /*a*/, cudaDataType type,
                                  int /*lda*/, int64_t /*stride_a*/, void* /*b*/, int /*type_b*/,
                                  int /*ldb*/, int64_t /*stride_b*/, void* /*beta*/, void* /*c*/,
                                  int /*type_c*/, int /*ldc*/, int64_t /*stride_c*/, int batch) {
  return Run({kLoggedAs, type, m, n, k, batch, handle->stream});
}

}  // extern "C"
}  // namespace sim::blas

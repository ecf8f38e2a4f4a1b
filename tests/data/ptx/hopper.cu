// For sm_90a. tests/e2e/ptx_cases.py has their work in closed form.
#include <cooperative_groups.h>

#include <cstdint>

#define KERNEL extern "C" __global__ void

__device__ uint32_t Shared(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

__device__ bool IsElected() {
  int elected = 0;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}

__device__ void Wait(uint64_t* barrier, int phase) {
  asm volatile(
      "{ .reg .pred done;\n"
      "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
      "@done bra over;\n"
      "bra again;\n"
      "over: }" ::"r"(Shared(barrier)),
      "r"(phase));
}

__device__ void Fetch(void* to, const void* from, int bytes, uint64_t* barrier) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(Shared(barrier)),
               "r"(bytes));
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(Shared(to)),
      "l"(from), "r"(bytes), "r"(Shared(barrier)));
}

// 64x8 tiles of halves, stored tile by tile. One warpgroup multiplies while a fifth warp fetches.
KERNEL specialized_gemm(const char* a, const char* b, char* c, int steps) {
  __shared__ alignas(128) char left[3][2048], right[3][256], result[1024];
  __shared__ uint64_t full[3], empty[3];
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
  if (warp == 4) {
    if (!IsElected()) return;
    for (int k = 0; k < steps; ++k) {
      Wait(&empty[k % 3], k / 3 % 2);
      Fetch(left[k % 3], a + (size_t{blockIdx.y} * steps + k) * 2048, 2048, &full[k % 3]);
      Fetch(right[k % 3], b + (size_t{blockIdx.x} * steps + k) * 256, 256, &full[k % 3]);
    }
    return;
  }
  uint32_t low = 0, high = 0;
  for (int k = 0; k < steps; ++k) {
    Wait(&full[k % 3], k / 3 % 2);
    asm volatile(
        "wgmma.fence.sync.aligned;\n"
        "wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {%0, %1}, %2, %3, 1, 1, 1, 0, 0;\n"
        "wgmma.commit_group.sync.aligned;\n"
        "wgmma.wait_group.sync.aligned 0;"
        : "+r"(low), "+r"(high)
        : "l"(uint64_t{Shared(left[k % 3])} >> 4), "l"(uint64_t{Shared(right[k % 3])} >> 4));
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(Shared(&empty[k % 3])));
  }
  asm volatile("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0], {%1, %2};" ::"r"(
                   Shared(result + warp * 256 + threadIdx.x % 16 * 16)),
               "r"(low), "r"(high));
  asm volatile("fence.proxy.async; bar.sync 1, 128;");
  if (warp == 0 && IsElected()) {
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 1024;" ::"l"(
                     c + (size_t{blockIdx.y} * gridDim.x + blockIdx.x) * 1024),
                 "r"(Shared(result)));
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;");
  }
}

__device__ void SumOverCluster(const float* x, float* y) {
  __shared__ float own[128];
  const cooperative_groups::cluster_group cluster = cooperative_groups::this_cluster();
  own[threadIdx.x] = x[blockIdx.x * 128 + threadIdx.x];
  cluster.sync();
  if (cluster.block_rank() == 0) {
    float sum = 0;
    for (unsigned i = 0; i < cluster.num_blocks(); ++i) {
      sum += cluster.map_shared_rank(own, i)[threadIdx.x];
    }
    y[__clusterIdx().x * 128 + threadIdx.x] = sum;
  }
  cluster.sync();
}

KERNEL __cluster_dims__(4) cluster_sum(const float* x, float* y) { SumOverCluster(x, y); }
KERNEL any_cluster_sum(const float* x, float* y) { SumOverCluster(x, y); }

struct alignas(64) TensorMap {
  char bytes[128];
};

KERNEL tensor_copy(const __grid_constant__ TensorMap map, float* y) {
  __shared__ alignas(128) float tile[128];
  __shared__ uint64_t full;
  if (threadIdx.x == 0) {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
        "[%0], [%1, {%2, %2}], [%3];" ::"r"(Shared(tile)),
        "l"(&map), "r"(blockIdx.x), "r"(Shared(&full))
        : "memory");
  }
  Wait(&full, 0);
  y[blockIdx.x * 128 + threadIdx.x] = tile[threadIdx.x] + 1;
}

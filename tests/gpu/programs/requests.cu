// Kernels that each load in one pattern, whose sectors or bank conflicts follow from their source.
#include "program.h"

constexpr int kBlocks = 64;
constexpr int kThreads = 256;

// Thread i of the grid loads element INDEX.
#define GLOBAL(name, Type, INDEX)                              \
  extern "C" __global__ void name(Type* out, const Type* in) { \
    const int i = blockIdx.x * kThreads + threadIdx.x;         \
    out[i] = in[INDEX];                                        \
  }

// Lane x of warp y loads element INDEX of a shared array.
#define SHARED(name, Type, size, INDEX)                                   \
  extern "C" __global__ void name(Type* out, const Type* in) {            \
    __shared__ Type tile[size];                                           \
    for (int j = threadIdx.x; j < (size); j += kThreads) tile[j] = in[j]; \
    __syncthreads();                                                      \
    const int x = threadIdx.x % 32, y = threadIdx.x / 32;                 \
    out[blockIdx.x * kThreads + 32 * y + x] = tile[INDEX];                \
  }

// Each has the sectors of a request, or the ways of its conflict.
#define PATTERNS(G, S)                                         \
  G(global_32, float, i, 4)                                    \
  G(global_32_offset, float, i + 1, 5)                         \
  G(global_32_stride_2, float, 2 * i, 8)                       \
  G(global_32_stride_8, float, 8 * i, 32)                      \
  G(global_32_broadcast, float, i / 32, 1)                     \
  G(global_32_reversed, float, i ^ 31, 4)                      \
  G(global_64, double, i, 8)                                   \
  G(global_64_stride_4, double, 4 * i, 32)                     \
  G(global_128, float4, i, 16)                                 \
  G(global_128_stride_2, float4, 2 * i, 32)                    \
  S(shared_32_row, float, 1024, 32 * y + x, 1)                 \
  S(shared_32_broadcast, float, 1024, 32 * y + x / 8, 1)       \
  S(shared_32_stride_2, float, 1024, 2 * x + y, 2)             \
  S(shared_32_column, float, 1024, 32 * x + y, 32)             \
  S(shared_32_padded, float, 1056, 33 * x + y, 1)              \
  S(shared_32_swizzled, float, 1024, 32 * x + (y ^ x), 1)      \
  S(shared_64_row, double, 512, 32 * y + x, 1)                 \
  S(shared_64_stride_2, double, 512, 2 * x + y, 2)             \
  S(shared_64_column, double, 512, 16 * x + y, 16)             \
  S(shared_64_padded, double, 544, 17 * x + y, 1)              \
  S(shared_64_swizzled, double, 512, 16 * x + (y ^ x % 16), 1) \
  S(shared_128_row, float4, 256, 32 * y + x, 1)                \
  S(shared_128_stride_2, float4, 256, 2 * x + y, 2)            \
  S(shared_128_column, float4, 256, 8 * x + y, 8)              \
  S(shared_128_padded, float4, 288, 9 * x + y, 1)              \
  S(shared_128_swizzled, float4, 256, 8 * x + (y ^ x % 8), 1)

#define DEFINE_GLOBAL(name, Type, INDEX, sectors) GLOBAL(name, Type, INDEX)
#define DEFINE_SHARED(name, Type, size, INDEX, ways) SHARED(name, Type, size, INDEX)
PATTERNS(DEFINE_GLOBAL, DEFINE_SHARED)

template <typename Type>
void Run(void (*kernel)(Type*, const Type*), const char* name, int expected, void* out, void* in) {
  kernel<<<kBlocks, kThreads>>>(static_cast<Type*>(out), static_cast<Type*>(in));
  CHECK(cudaGetLastError());
  std::printf("pattern: %s %zu %d\n", name, sizeof(Type), expected);
}

int main() {
  void *out = nullptr, *in = nullptr;
  CHECK(cudaMalloc(&out, kBlocks * kThreads * sizeof(float4)));
  CHECK(cudaMalloc(&in, 2 * kBlocks * kThreads * sizeof(float4)));
#define RUN_GLOBAL(name, Type, INDEX, sectors) Run(name, #name, sectors, out, in);
#define RUN_SHARED(name, Type, size, INDEX, ways) Run(name, #name, ways, out, in);
  PATTERNS(RUN_GLOBAL, RUN_SHARED)
  CHECK(cudaDeviceSynchronize());
}

// Kernels for the tests of sectors and bank conflicts.

extern "C" __global__ void sliding(float* out, const float* in, int length) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int k = 0; k < length; ++k) sum += in[i + k];
  out[i] = sum;
}

extern "C" __global__ void rows(float* out, int width, int height) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  const int y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < width && y < height) out[y * width + x] = 1;  // rows
}

extern "C" __global__ void gather(float* out, const float* in, const int* indexes) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[indexes[i]];
}

extern "C" __global__ void ragged(float* out, float* other, const int* lengths) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const int length = lengths[i];
  for (int k = 0; k < length; ++k) out[k * 16384 + i] = 1;
  if (length == 5) other[i] = 2;
}

extern "C" __global__ void tally(int* out) {
  __shared__ int bins[64];
  atomicAdd(&bins[threadIdx.x / 4], threadIdx.x);
  __syncthreads();
  out[threadIdx.x] = bins[0];
}

extern "C" __global__ void two_arrays(float* out) {
  __shared__ float first[48], second[48];
  first[threadIdx.x] = out[threadIdx.x];
  second[threadIdx.x] = out[threadIdx.x + 32];
  __syncthreads();
  out[threadIdx.x] = (threadIdx.x < 16 ? first : second)[threadIdx.x % 16];
}

// Each lane has a row of `pitch` halves.
extern "C" __global__ void staged(unsigned* out, const float4* in, int pitch) {
  __shared__ __align__(16) unsigned short tile[32 * 72];
  const auto row = static_cast<unsigned>(__cvta_generic_to_shared(&tile[threadIdx.x * pitch]));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(row), "l"(in + threadIdx.x));
  asm volatile("cp.async.wait_all;");
  unsigned a, b, c, d;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
               : "r"(row));
  out[threadIdx.x] = a + b + c + d;
}

extern "C" __global__ void intrinsic(float* out, const float* in) {
  const float value = __ldg(in + 8 * threadIdx.x);
  out[threadIdx.x] = value;
}

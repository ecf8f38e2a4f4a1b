// Kernels that share a function and a table, and one that uses neither.
struct Wide {
  double values[1000];
};

__device__ int table[4] = {1, 2, 3, 4};
__device__ __noinline__ float helper(float x, int i) { return x * table[i % 4]; }

extern "C" __global__ void mixed(float* data, char flag, double factor, int count) {
  for (int i = 0; i < count; ++i) data[i] = helper(data[i], flag) * factor;
}

extern "C" __global__ void plain(float* data) { data[threadIdx.x] += 1; }

extern "C" __global__ void wide(double* out, Wide wide) { *out = helper(wide.values[999], 1); }

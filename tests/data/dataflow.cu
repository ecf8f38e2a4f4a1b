// Small programs for tests/e2e/test_dataflow.py, chosen by the first argument. Each launch is in a
// range that names it.
#include <cuda.h>
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include <map>
#include <string>
#include <vector>

#define AS(name, ...) (nvtxRangePushA(name), __VA_ARGS__, nvtxRangePop())
#define RUN(name, kernel, n, ...) AS(name, kernel<<<((n) + 127) / 128, 128>>>(__VA_ARGS__, n))

constexpr int kN = 1024;
constexpr size_t kBytes = kN * sizeof(float);

__device__ float bias[kN];

__device__ int Thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void fill(float* y, int stride, int n) {
  if (Thread() < n) y[Thread() * stride] = 1;
}

__global__ void scale(float* y, const float* x, int stride, int n) {
  if (Thread() < n) y[Thread()] = 2 * x[Thread() * stride];
}

__global__ void add(float* y, const float* a, const float* b, int n) {
  if (Thread() < n) y[Thread()] = a[Thread()] + b[Thread()];
}

__global__ void iterate(float* y, const float* x, int n) {
  float value = x[Thread()];
  for (int i = 0; i < 1000; ++i) value = fmaf(value, value, 1);
  y[Thread()] = value;
}

__global__ void gather(float* y, const float* x, const float* index, int n) {
  y[Thread()] = x[static_cast<int>(index[Thread()])];
}

__global__ void scatter(float* y, const float* index, int n) {
  y[static_cast<int>(index[Thread()])] = 1;
}

__global__ void mask(float* y, const float* x, int n) {
  if (x[Thread()] < 0) y[Thread()] = 0;
}

// Its length is loaded, and only `x` moves with it.
__global__ void dot_rows(float* y, const float* x, const float* row, const int* length, int n) {
  float sum = 0;
  for (int i = 0; i < *length; ++i) sum += x[i * n + Thread()] * row[Thread()];
  y[Thread()] = sum;
}

__global__ void read_back(volatile float* y, const float* x, int n) {
  y[Thread()] = x[Thread()];
  y[Thread()] *= 2;
}

__global__ void indirect(float* y, float** table, int n) {
  y[Thread()] = table[0][Thread()] + bias[Thread()];
}

__global__ void spin(float* y, const float* x, int n) {
  while (n != 1) n = n * 5 % 4096 * 2;
  y[Thread()] = x[n];
}

float* New(size_t count = kN) {
  float* pointer = nullptr;
  cudaMalloc(&pointer, count * sizeof(float));
  return pointer;
}

CUdeviceptr Address(const float* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

void Pool() {
  float* a = New(4 * kN);
  float *b = a + kN, *c = b + kN, *d = c + kN;
  RUN("a", fill, kN, a, 1);
  RUN("b", fill, kN, b, 1);
  RUN("c", scale, kN, c, a, 1);
  RUN("d", add, kN, d, b, c);
}

void Columns() {
  constexpr int kRows = 1 << 20;
  float *matrix = New(3 * kRows), *y = New(3 * kRows);
  RUN("first", fill, kRows, matrix, 3);
  RUN("second", fill, kRows, matrix + 1, 3);
  RUN("read_first", scale, kRows, y, matrix, 3);
  RUN("read_all", scale, 3 * kRows, y, matrix, 1);
}

void Overwrites() {
  float *x = New(), *y = New();
  RUN("lost", fill, kN, x, 1);
  RUN("all", fill, kN, x, 1);
  RUN("middle", fill, 100, x + 10, 1);
  RUN("in_place", scale, 50, x, x, 1);
  RUN("read", scale, kN, y, x, 1);
  RUN("read_back", read_back, kN, y, x);
}

void Reuse() {
  float *y = New(), *x = New(64);
  RUN("old", fill, 64, x, 1);
  cudaFree(x);
  x = New(64);
  RUN("new", scale, 64, y, x, 1);
}

void Transfers() {
  std::vector<float> host(kN);
  float *x = New(), *y = New(), *z = New();
  AS("clear", cudaMemset(x, 0, kBytes));
  AS("up", cudaMemcpy(x, host.data(), 400, cudaMemcpyHostToDevice));
  RUN("scale", scale, kN, y, x, 1);
  AS("across", cudaMemcpyAsync(z, y + 24, 4000, cudaMemcpyDeviceToDevice));
  AS("down", cudaMemcpy(host.data(), z, 40, cudaMemcpyDeviceToHost));
}

// In a matrix of 32 by 32.
void Pitched() {
  float *x = New(), *y = New(), *z = New();
  AS("left", cuMemsetD2D32(Address(x), 128, 0, 8, 32));
  AS("right", cuMemsetD2D32(Address(x + 8), 128, 0, 24, 32));
  CUDA_MEMCPY2D copy = {};
  copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
  copy.srcDevice = Address(x);
  copy.srcXInBytes = 24;
  copy.srcY = 2;
  copy.srcPitch = 128;
  copy.dstDevice = Address(y);
  copy.dstPitch = copy.WidthInBytes = 40;
  copy.Height = 10;
  AS("cut", cuMemcpy2D(&copy));
  RUN("read", scale, 100, z, y, 1);
}

void BuiltGraph() {
  float *x = New(), *y = New(), *other = New();
  CUgraph graph;
  CUgraphNode clear, move;
  CUgraphExec executable;
  cuGraphCreate(&graph, 0);
  CUDA_MEMSET_NODE_PARAMS memset = {Address(x), 0, 0, 4, kN, 1};
  AS("clear", cuGraphAddMemsetNode(&clear, graph, nullptr, 0, &memset, nullptr));
  CUDA_MEMCPY3D copy = {};
  copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
  copy.srcDevice = Address(x);
  copy.dstDevice = Address(y);
  copy.WidthInBytes = kBytes;
  copy.Height = copy.Depth = 1;
  AS("move", cuGraphAddMemcpyNode(&move, graph, &clear, 1, &copy, nullptr));
  cuGraphInstantiate(&executable, graph, 0);
  AS("step", cuGraphLaunch(executable, nullptr));
  memset.dst = Address(other);
  cuGraphExecMemsetNodeSetParams(executable, clear, &memset, nullptr);
  AS("step", cuGraphLaunch(executable, nullptr));
}

void DataDecides() {
  float* table = New(5 * kN);
  float *index = table + kN, *y = index + kN, *z = y + kN, *w = z + kN;
  RUN("table", fill, kN, table, 1);
  RUN("index", fill, kN, index, 1);
  RUN("gather", gather, kN, y, table, index);
  RUN("scatter", scatter, kN, y, index);
  RUN("read", scale, kN, z, y, 1);
  RUN("mask", mask, kN, z, index);
  RUN("read_masked", scale, kN, w, z, 1);
}

void LoadedLength() {
  float *x = New(), *rows = New(), *y = New(), *length = New();
  RUN("x", fill, kN, x, 1);
  RUN("first_row", fill, 128, rows, 1);
  RUN("second_row", fill, 128, rows + 128, 1);
  RUN("dot", dot_rows, 128, y, x, rows, reinterpret_cast<int*>(length));
}

void Unseen() {
  float *x = New(), *y = New(), *table = New();
  RUN("x", fill, kN, x, 1);
  RUN("spin", spin, 2, y, x);
  RUN("indirect", indirect, kN, x, reinterpret_cast<float**>(table));
}

// One chain to fuse, and three that only look like one.
void Chains() {
  float* v[10];
  for (float*& one : v) one = New();
  for (int step = 0; step < 5; ++step) {
    nvtxRangePushA("step");
    RUN("first", scale, kN, v[1], v[0], 1);
    RUN("second", scale, kN, v[1], v[1], 1);
    RUN("third", add, kN, v[2], v[1], v[0]);
    RUN("compute_bound", iterate, kN, v[3], v[2]);
    RUN("two_readers", scale, kN, v[4], v[3], 1);
    RUN("one", iterate, kN, v[5], v[4]);
    RUN("carried", add, kN, v[6], v[4], v[6]);
    RUN("reads_state", scale, kN, v[7], v[6], 1);
    nvtxRangePop();
  }
}

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> programs = {
      {"pool", Pool},        {"columns", Columns},     {"overwrites", Overwrites},
      {"reuse", Reuse},      {"transfers", Transfers}, {"pitched", Pitched},
      {"graph", BuiltGraph}, {"data", DataDecides},    {"length", LoadedLength},
      {"unseen", Unseen},    {"chains", Chains}};
  programs.at(argc > 1 ? argv[1] : "")();
  return cudaDeviceSynchronize();
}

// Greedy decoding with a small Llama-style transformer and random weights. Its NVTX ranges
// are the same that Nsight Systems shows, and brick needs no more.
//
//   nvcc -O2 -g -lineinfo -cudart shared decode.cu -o decode
//   ./decode [--tokens N] [--layers N] [--graph] [--log]
//
// With --graph, one step is captured as a CUDA graph, and replayed for each token. With
// <brick/brick.h> on the include path it counts its tokens, and --log logs the same tensors as
// decode_cpu.cc.
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include <cfloat>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

#if __has_include(<brick/brick.h>)
#include <brick/brick.h>
#endif

constexpr int kDim = 256;
constexpr int kHeads = 4;
constexpr int kHeadDim = kDim / kHeads;
constexpr int kHidden = 768;
constexpr int kVocabulary = 2048;
constexpr int kMaxTokens = 4096;
constexpr int kThreads = 256;
constexpr int kWarp = 32;

#define CHECK(call)                                                                       \
  do {                                                                                    \
    if (const cudaError_t error = (call); error != cudaSuccess) {                         \
      std::fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(error)); \
      std::exit(1);                                                                       \
    }                                                                                     \
  } while (false)

struct Sum {
  __device__ float operator()(float a, float b) const { return a + b; }
};
struct Max {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

template <typename Op>
__device__ float warp_reduce(float value, Op op) {
  for (int offset = kWarp / 2; offset > 0; offset /= 2) {
    value = op(value, __shfl_xor_sync(0xffffffff, value, offset));
  }
  return value;
}

// Every thread of a block of kThreads gets the result.
template <typename Op>
__device__ float block_reduce(float value, Op op) {
  __shared__ float partial[kThreads / kWarp];
  value = warp_reduce(value, op);
  if (threadIdx.x % kWarp == 0) partial[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = partial[0];
  for (int warp = 1; warp < kThreads / kWarp; ++warp) value = op(value, partial[warp]);
  __syncthreads();
  return value;
}

__global__ void embed(float* x, const float* table, const int* token) {
  for (int i = threadIdx.x; i < kDim; i += kThreads) x[i] = table[*token * kDim + i];
}

__global__ void rmsnorm(float* out, const float* x, const float* gain) {
  float squares = 0;
  for (int i = threadIdx.x; i < kDim; i += kThreads) squares += x[i] * x[i];
  const float scale = rsqrtf(block_reduce(squares, Sum()) / kDim + 1e-5f);
  for (int i = threadIdx.x; i < kDim; i += kThreads) out[i] = x[i] * scale * gain[i];
}

// One warp a row. With kResidual, the product is added to `out`.
template <bool kResidual>
__global__ void gemv(float* out, const float* matrix, const float* x, int rows, int columns) {
  const int row = (blockIdx.x * kThreads + threadIdx.x) / kWarp;
  if (row >= rows) return;
  float sum = 0;
  for (int i = threadIdx.x % kWarp; i < columns; i += kWarp)
    sum += matrix[row * columns + i] * x[i];
  sum = warp_reduce(sum, Sum());
  if (threadIdx.x % kWarp == 0) out[row] = kResidual ? out[row] + sum : sum;
}

// Rotates the query and the key, which lie side by side. One thread a pair.
__global__ void rope(float* query_and_key, const int* position) {
  const int pair = blockIdx.x * kThreads + threadIdx.x;
  if (pair >= kDim) return;
  float sine, cosine;
  sincosf(*position * powf(10000.0f, -2.0f * (pair % (kHeadDim / 2)) / kHeadDim), &sine, &cosine);
  const float a = query_and_key[2 * pair];
  const float b = query_and_key[2 * pair + 1];
  query_and_key[2 * pair] = a * cosine - b * sine;
  query_and_key[2 * pair + 1] = a * sine + b * cosine;
}

__global__ void append_kv_cache(float* keys, float* values, const float* qkv, const int* position) {
  for (int i = threadIdx.x; i < kDim; i += kThreads) {
    keys[*position * kDim + i] = qkv[kDim + i];
    values[*position * kDim + i] = qkv[2 * kDim + i];
  }
}

// One block a head, with a score for each cached token in shared memory. A graph's arguments are
// fixed, so there the position is read from the device.
__global__ void attention(float* out, const float* query, const float* keys, const float* values,
                          int position, const int* position_in_graph) {
  extern __shared__ float scores[];
  const int length = (position_in_graph != nullptr ? *position_in_graph : position) + 1;
  const int head = blockIdx.x * kHeadDim;
  float highest = -FLT_MAX;
  for (int t = threadIdx.x; t < length; t += kThreads) {
    float dot = 0;
    for (int i = 0; i < kHeadDim; ++i) dot += query[head + i] * keys[t * kDim + head + i];
    scores[t] = dot * rsqrtf(kHeadDim);
    highest = fmaxf(highest, scores[t]);
  }
  highest = block_reduce(highest, Max());
  float total = 0;
  for (int t = threadIdx.x; t < length; t += kThreads)
    total += scores[t] = expf(scores[t] - highest);
  total = block_reduce(total, Sum());
  for (int i = threadIdx.x; i < kHeadDim; i += kThreads) {
    float mixed = 0;
    for (int t = 0; t < length; ++t) mixed += scores[t] * values[t * kDim + head + i];
    out[head + i] = mixed / total;
  }
}

__global__ void swiglu(float* gate, const float* up) {
  const int i = blockIdx.x * kThreads + threadIdx.x;
  if (i < kHidden) gate[i] = gate[i] / (1 + expf(-gate[i])) * up[i];
}

// The lowest of the tokens with the highest logit. It also moves on to the next position.
__global__ void sample_argmax(int* token, int* position, const float* logits) {
  float highest = -FLT_MAX;
  for (int i = threadIdx.x; i < kVocabulary; i += kThreads) highest = fmaxf(highest, logits[i]);
  if (threadIdx.x == 0) {
    *token = kVocabulary - 1;
    ++*position;
  }
  highest = block_reduce(highest, Max());
  for (int i = threadIdx.x; i < kVocabulary; i += kThreads) {
    if (logits[i] == highest) atomicMin(token, i);
  }
}

class Range {
 public:
  explicit Range(const std::string& name) { nvtxRangePushA(name.c_str()); }
  ~Range() { nvtxRangePop(); }
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;
};

class Model {
 public:
  Model(int layers, int tokens, bool logs) : tokens_(tokens), logs_(logs) {
    CHECK(cudaStreamCreate(&stream_));
    const Range range("load");
    embeddings_ = Random(kVocabulary, kDim);
    head_ = Random(kVocabulary, kDim);
    gain_ = Upload(std::vector<float>(kDim, 1));
    for (int i = 0; i < layers; ++i) {
      layers_.push_back({Random(3 * kDim, kDim), Random(kDim, kDim), Random(kHidden, kDim),
                         Random(kHidden, kDim), Random(kDim, kHidden),
                         Allocate<float>(tokens * kDim), Allocate<float>(tokens * kDim)});
    }
    for (float** buffer : {&x_, &normed_, &qkv_, &mixed_, &gate_, &up_, &logits_}) {
      *buffer = Allocate<float>(kVocabulary);
    }
    // The position is on the device too, so that a graph can replay a step.
    token_ = Allocate<int>(2);
    position_ = token_ + 1;
    CHECK(cudaMemset(token_, 0, 2 * sizeof(int)));
    CHECK(cudaMallocHost(&host_token_, sizeof(int)));
  }

  ~Model() {
    if (graph_ != nullptr) cudaGraphExecDestroy(graph_);
    for (void* pointer : allocations_) cudaFree(pointer);
    cudaFreeHost(host_token_);
    cudaStreamDestroy(stream_);
  }

  void Capture() {
    cudaGraph_t graph = nullptr;
    CHECK(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal));
    Enqueue(kInGraph);
    CHECK(cudaStreamEndCapture(stream_, &graph));
    CHECK(cudaGraphInstantiate(&graph_, graph, 0));
    CHECK(cudaGraphDestroy(graph));
  }

  int Step(int position) {
    const Range step("step");
#ifdef BRICK_BRICK_H
    if (logs_) brick_set_position(position);
#endif
    if (graph_ != nullptr) {
      CHECK(cudaGraphLaunch(graph_, stream_));
    } else {
      Enqueue(position);
    }
    CHECK(cudaStreamSynchronize(stream_));
#ifdef BRICK_BRICK_H
    brick_count("tokens", 1);
#endif
    return *host_token_;
  }

 private:
  static constexpr int kInGraph = -1;

  void Enqueue(int position) {
    Brick("Embedding", [&] { embed<<<1, kThreads, 0, stream_>>>(x_, embeddings_, token_); });
    Log("embedding", x_, kDim);
    for (size_t i = 0; i < layers_.size(); ++i) {
      layer_ = "layer_" + std::to_string(i);
      const Range layer(layer_);
      Attend(layers_[i], position);
      FeedForward(layers_[i]);
    }
    layer_.clear();
    Normalize();
    Brick("LmHead", [&] { Project<false>(logits_, head_, normed_, kVocabulary, kDim); });
    Log("logits", logits_, kVocabulary);
    Brick("Sampling",
          [&] { sample_argmax<<<1, kThreads, 0, stream_>>>(token_, position_, logits_); });
    CHECK(cudaMemcpyAsync(host_token_, token_, sizeof(int), cudaMemcpyDeviceToHost, stream_));
  }

  struct Layer {
    float *qkv, *output, *gate, *up, *down;
    float *keys, *values;
  };

  static int Blocks(int threads) { return (threads + kThreads - 1) / kThreads; }

  template <typename Launch>
  static void Brick(const char* name, Launch launch) {
    const Range range(name);
    launch();
    CHECK(cudaGetLastError());
  }

  template <typename T>
  T* Allocate(size_t count) {
    T* pointer = nullptr;
    CHECK(cudaMalloc(&pointer, count * sizeof(T)));
    allocations_.push_back(pointer);
    return pointer;
  }

  float* Upload(const std::vector<float>& values) {
    float* pointer = Allocate<float>(values.size());
    CHECK(
        cudaMemcpy(pointer, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice));
    return pointer;
  }

  float* Random(int rows, int columns) {
    const float bound = std::sqrt(3.0f / columns);
    std::uniform_real_distribution<float> weight(-bound, bound);
    std::vector<float> values(static_cast<size_t>(rows) * columns);
    for (float& value : values) value = weight(random_);
    return Upload(values);
  }

  template <bool kResidual>
  void Project(float* out, const float* matrix, const float* x, int rows, int columns) {
    gemv<kResidual><<<Blocks(rows * kWarp), kThreads, 0, stream_>>>(out, matrix, x, rows, columns);
  }

  void Log([[maybe_unused]] const char* name, [[maybe_unused]] const float* data,
           [[maybe_unused]] int count) {
    if (!logs_) return;
#ifdef BRICK_BRICK_H
    brick_log_device((layer_.empty() ? name : layer_ + "." + name).c_str(), data, BRICK_F32, count,
                     stream_);
#endif
  }

  void Normalize() {
    Brick("RmsNorm", [&] { rmsnorm<<<1, kThreads, 0, stream_>>>(normed_, x_, gain_); });
  }

  void Attend(const Layer& layer, int position) {
    Normalize();
    Brick("QkvProjection", [&] { Project<false>(qkv_, layer.qkv, normed_, 3 * kDim, kDim); });
    Brick("Rope", [&] { rope<<<Blocks(kDim), kThreads, 0, stream_>>>(qkv_, position_); });
    Log("qkv", qkv_, 3 * kDim);
    Brick("KVCache", [&] {
      append_kv_cache<<<1, kThreads, 0, stream_>>>(layer.keys, layer.values, qkv_, position_);
    });
    Brick("Attention", [&] {
      attention<<<kHeads, kThreads, tokens_ * sizeof(float), stream_>>>(
          mixed_, qkv_, layer.keys, layer.values, position,
          position == kInGraph ? position_ : nullptr);
    });
    Log("attention", mixed_, kDim);
    Brick("OutputProjection", [&] { Project<true>(x_, layer.output, mixed_, kDim, kDim); });
  }

  void FeedForward(const Layer& layer) {
    Normalize();
    Brick("GateProjection", [&] { Project<false>(gate_, layer.gate, normed_, kHidden, kDim); });
    Brick("UpProjection", [&] { Project<false>(up_, layer.up, normed_, kHidden, kDim); });
    Brick("SwiGLU", [&] { swiglu<<<Blocks(kHidden), kThreads, 0, stream_>>>(gate_, up_); });
    Log("hidden", gate_, kHidden);
    Brick("DownProjection", [&] { Project<true>(x_, layer.down, gate_, kDim, kHidden); });
    Log("output", x_, kDim);
  }

  int tokens_;
  bool logs_;
  std::string layer_;
  std::minstd_rand random_;
  cudaStream_t stream_ = nullptr;
  std::vector<void*> allocations_;
  std::vector<Layer> layers_;
  float *embeddings_, *head_, *gain_;
  float *x_, *normed_, *qkv_, *mixed_, *gate_, *up_, *logits_;
  int *token_, *position_, *host_token_;
  cudaGraphExec_t graph_ = nullptr;
};

int main(int argc, char** argv) {
  int tokens = 128;
  int layers = 4;
  bool graph = false;
  bool logs = false;
  for (int i = 1; i < argc; ++i) {
    const std::string flag = argv[i];
    if (flag == "--graph" || flag == "--log") {
      (flag == "--graph" ? graph : logs) = true;
      continue;
    }
    const int value = ++i < argc ? std::atoi(argv[i]) : 0;
    if ((flag != "--tokens" && flag != "--layers") || value < 1 || value > kMaxTokens) {
      std::fprintf(stderr,
                   "usage: decode [--tokens N] [--layers N] [--graph] [--log], N from 1 to %d\n",
                   kMaxTokens);
      return 2;
    }
    (flag == "--tokens" ? tokens : layers) = value;
  }

  Model model(layers, tokens, logs);
  if (graph) model.Capture();
  unsigned checksum = 0;
  for (int position = 0; position < tokens; ++position)
    checksum = checksum * 31 + model.Step(position);
  std::printf("decoded %d tokens with %d layers, checksum %08x\n", tokens, layers, checksum);
  return 0;
}

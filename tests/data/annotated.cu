// A step with declared work and device tensors, run directly or as a graph.
#include <brick/brick.h>
#include <cuda_runtime.h>

#include <cstdio>
#include <numeric>
#include <string>
#include <vector>

__global__ void scale(float* x) { x[threadIdx.x] *= 2; }
__global__ void shift(float* x) { x[threadIdx.x] += 1; }
__global__ void inner(float* x) { x[threadIdx.x] -= 1; }

void Step(float* x, size_t count, cudaStream_t stream) {
  const brick::Layer layer(0);
  {
    const brick::Brick brick(BRICK_ROPE, {100, 6000, 2000, BRICK_F32});
    scale<<<1, 32, 0, stream>>>(x);
    shift<<<1, 32, 0, stream>>>(x);
  }
  {
    const brick::Tile tile("block", BRICK_MIDI, {10, 800, 100, BRICK_F32});
    inner<<<1, 32, 0, stream>>>(x);
  }
  cudaMemsetAsync(x, 0, 2 * sizeof(float), stream);
  brick_log_device("x", x, BRICK_F32, count, stream);
}

int main(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "";
  // Longer than the piece that is copied at once.
  std::vector<float> values((1 << 20) + 700);
  std::iota(values.begin(), values.end(), 1.0F);
  brick_log_f32("x", values.data(), values.size());
  float* x = nullptr;
  cudaStream_t stream = nullptr;
  cudaStream_t other = nullptr;
  cudaStreamCreate(&stream);
  cudaStreamCreate(&other);
  cudaMalloc(&x, values.size() * sizeof(float));
  cudaMemcpy(x, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice);
  brick_log_device("x", x, BRICK_F32, values.size(), stream);
  brick_log_device("too long", x, BRICK_F32, values.size() + 1, stream);

  cudaGraphExec_t executable = nullptr;
  if (mode == "graph") {
    cudaGraph_t graph = nullptr;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    Step(x, values.size(), stream);
    brick_log_device("other stream", x, BRICK_F32, 4, other);
    brick_log_device("legacy stream", x, BRICK_F32, 4, nullptr);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&executable, graph, 0);
  }
  for (uint64_t position = 0; position < 5; ++position) {
    brick_set_position(position);
    if (position == 1) brick_pause();
    if (position == 3) brick_resume();
    const brick::Brick step("step");
    executable != nullptr ? void(cudaGraphLaunch(executable, stream))
                          : Step(x, values.size(), stream);
    cudaStreamSynchronize(stream);
  }
  std::printf("%d\n", cudaGetLastError());
}

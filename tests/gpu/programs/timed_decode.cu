// The example's model, with a CUDA event between its steps.
//
//   timed_decode eager|graph TOKENS LAYERS
#define main ExampleMain
#include "examples/decode.cu"
#undef main

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const int tokens = std::atoi(argv[2]);
  Model model(std::atoi(argv[3]), tokens, /*logs=*/false);
  if (argv[1] == std::string("graph")) model.Capture();
  std::vector<cudaEvent_t> events(tokens + 1);
  for (cudaEvent_t& event : events) CHECK(cudaEventCreate(&event));
  // The model's stream waits for the default stream, and each step ends with a synchronization.
  CHECK(cudaEventRecord(events[0]));
  for (int position = 0; position < tokens; ++position) {
    model.Step(position);
    CHECK(cudaEventRecord(events[position + 1]));
  }
  CHECK(cudaDeviceSynchronize());
  for (int position = 0; position < tokens; ++position) {
    float ms = 0;
    CHECK(cudaEventElapsedTime(&ms, events[position], events[position + 1]));
    std::printf("ns: %.0f\n", ms * 1e6);
  }
  return 0;
}

// Five allocations from the stream's pool, of which two at most are live, and one stays.
#include "probes/probe.h"

int main() {
  constexpr size_t kBytes = 8 << 20;
  void* kept = nullptr;
  CHECK(cudaMallocAsync(&kept, kBytes, Stream()));
  for (int i = 0; i < 4; ++i) {
    void* scratch = nullptr;
    CHECK(cudaMallocAsync(&scratch, kBytes, Stream()));
    Tick("work");
    CHECK(cudaFreeAsync(scratch, Stream()));
    Wait();
  }
  Launched("work", 4);
  std::printf("memory: 5 %zu %zu\n", 2 * kBytes, kBytes);
}

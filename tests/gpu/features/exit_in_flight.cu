// It returns from main while a kernel runs and another waits.
#include "probes/probe.h"

extern "C" __global__ void spin(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) continue;
}

int main() {
  Tick("finished", 3);
  Wait();
  const Range range("in flight");
  for (int i = 0; i < 2; ++i) spin<<<1, 1, 0, Stream()>>>(500'000'000);
  CHECK(cudaGetLastError());
  Launched("finished", 3);
  Launched("in flight", 2);
}

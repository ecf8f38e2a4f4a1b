// What follows the last 32-bit correlation id? Getting there takes four billion calls.
//
//   correlation_wrap SECONDS
#include <ctime>

#include "probe.h"

static double Seconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int argc, char** argv) {
  probe::GetSettings().keeps_events = false;
  Tick("work");
  Wait();
  const double start = Seconds();
  const double end = start + (argc > 1 ? std::atof(argv[1]) : 0);
  const uint32_t first = probe::GetCounts().last_correlation;
  uint32_t before = first, after = first;
  long launches = 1;
  do {
    for (int i = 0; i < 10'000 && after >= before; ++i) {
      before = after;
      cudaGetLastError();
      after = probe::GetCounts().last_correlation;
    }
    Tick("work");
    ++launches;
  } while (after >= before && Seconds() < end);
  Wait();
  Launched("work", launches);
  if (!probe::WasInjected()) return 0;

  TakeEvents();
  if (after < before) {
    Fact("id %u is followed by %u, and %lu of %ld kernels have a record", before, after,
         probe::GetCounts().kernels, launches);
  } else {
    std::printf("unreached: the ids got to %u, and would wrap in %.0f minutes\n", after,
                (UINT32_MAX - after) / ((after - first) / (Seconds() - start)) / 60);
  }
}

// Does a launch that fails leave a kernel record?
#include "probe.h"

int main() {
  Tick("work");
  Wait();
  TakeEvents();
  tick<<<1, 2048, 0, Stream()>>>(nullptr, 0);
  const cudaError_t error = cudaGetLastError();
  if (error == cudaSuccess) return 1;
  Wait();
  Launched("work", 1);
  if (!probe::WasInjected()) return 0;
  const Event* kernel = Find(TakeEvents(), Kind::kKernel);
  Fact("a launch that fails with error %d leaves %s", error,
       kernel == nullptr  ? "no record"
       : kernel->is_timed ? "a timed record"
                          : "an untimed record");
}

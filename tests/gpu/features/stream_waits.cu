// Streams that wait for each other's events, with each kind of stream and of synchronization.
#include <initializer_list>

#include "probes/probe.h"

int main() {
  cudaEvent_t event = nullptr;
  CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  Stream();
  for (const cudaStream_t other : {cudaStream_t{}, cudaStreamLegacy, cudaStreamPerThread}) {
    const Range range("work");
    tick<<<1, 1, 0, other>>>(nullptr, 0);
    CHECK(cudaEventRecord(event, other));
    CHECK(cudaStreamWaitEvent(Stream(), event));
    tick<<<1, 1, 0, Stream()>>>(nullptr, 0);
    CHECK(cudaEventSynchronize(event));
    CHECK(cudaStreamSynchronize(other));
    CHECK(cudaDeviceSynchronize());
  }
  Launched("work", 6);
}

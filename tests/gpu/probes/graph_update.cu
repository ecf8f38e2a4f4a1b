// What does cudaGraphExecUpdate announce, and which node ids do later records have?
#include "probe.h"

int main() {
  const cudaGraph_t first = Capture([] { Tick("old", 2); });
  TakeEvents();
  const cudaGraphExec_t executable = Instantiate(first);
  const Events instantiation = TakeEvents();
  Replay("before", executable);
  TakeEvents();
  const cudaGraph_t second = Capture([] { Tick("new", 2); });
  const Events source = TakeEvents();
  cudaGraphExecUpdateResultInfo result{};
  CHECK(cudaGraphExecUpdate(executable, second, &result));
  const Events update = TakeEvents();
  Replay("after", executable);
  Launched("before/old", 2);
  Launched("after/new", 2);
  if (!probe::WasInjected()) return 0;

  const Events replay = TakeEvents();
  Fact("an update of 2 nodes announces %d as created and %d as cloned",
       Count(update, Kind::kNodeCreated), Count(update, Kind::kNodeCloned));
  Fact("of 2 kernels after it, %d have the executable graph's ids and %d the new source's",
       KernelsOfNodes(replay, instantiation), KernelsOfNodes(replay, source));
}

// What does CUPTI announce of an executable graph's nodes, and do the records have their ids?
#include "probe.h"

int main() {
  const cudaGraph_t graph = Capture([] { Tick("node", 2); });
  TakeEvents();
  const cudaGraphExec_t executable = Instantiate(graph);
  const Events instantiation = TakeEvents();
  CHECK(cudaGraphDestroy(graph));
  Replay("replay", executable);
  const Events replay = TakeEvents();
  CHECK(cudaGraphExecDestroy(executable));
  Launched("replay/node", 2);
  if (!probe::WasInjected()) return 0;

  const Event* cloned = Find(instantiation, Kind::kNodeCloned);
  const Event* created =
      cloned != nullptr ? FindNode(instantiation, Kind::kNodeCreated, cloned->node) : nullptr;
  Fact("instantiating announces a node as %s", cloned == nullptr    ? "no clone"
                                               : created == nullptr ? "cloned only"
                                               : created < cloned   ? "created, then cloned"
                                                                    : "cloned, then created");
  Fact("%d of 2 replayed kernels have an id that it announced",
       KernelsOfNodes(replay, instantiation));
  Fact("destroying the executable graph announces the end of %d of 2 nodes",
       Count(TakeEvents(), Kind::kNodeDestroyed));
}

// Which node ids do the kernels of a child graph have?
#include "probe.h"

int main() {
  const cudaGraph_t child = Capture([] { Tick("child", 2); });
  const cudaGraph_t parent = Capture([] { Tick("parent"); });
  const Events capture = TakeEvents();
  cudaGraphNode_t node = nullptr;
  CHECK(cudaGraphAddChildGraphNode(&node, parent, nullptr, 0, child));
  const Events embedding = TakeEvents();
  const cudaGraphExec_t executable = Instantiate(parent);
  const Events instantiation = TakeEvents();
  Replay("replay", executable);
  Launched("replay/parent", 1);
  Launched("replay/child", 2);
  if (!probe::WasInjected()) return 0;

  const Events replay = TakeEvents();
  Fact("adding a child graph of 2 nodes clones %d, and instantiating its parent of 1 clones %d",
       Count(embedding, Kind::kNodeCloned), Count(instantiation, Kind::kNodeCloned));
  Fact("of 3 kernels, %d have ids from the instantiation, %d from the adding, %d from the capture",
       KernelsOfNodes(replay, instantiation), KernelsOfNodes(replay, embedding),
       KernelsOfNodes(replay, capture));
}

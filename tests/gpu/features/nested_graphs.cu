// Child graphs two levels deep, with a copy and a memset, before and after an update.
#include <initializer_list>

#include "probes/probe.h"

static cudaGraph_t Around(cudaGraph_t child, const char* brick) {
  const cudaGraph_t parent = Capture([&] { Tick(brick); });
  cudaGraphNode_t node = nullptr;
  CHECK(cudaGraphAddChildGraphNode(&node, parent, nullptr, 0, child));
  return parent;
}

static cudaGraph_t Nest(char* bytes, const char* inner, const char* middle, const char* outer) {
  const cudaGraph_t leaf = Capture([&] {
    CHECK(cudaMemsetAsync(bytes, 0, 64, Stream()));
    CHECK(cudaMemcpyAsync(bytes + 64, bytes, 64, cudaMemcpyDeviceToDevice, Stream()));
    Tick(inner, 2);
  });
  return Around(Around(leaf, middle), outer);
}

int main() {
  char* bytes = nullptr;
  CHECK(cudaMalloc(&bytes, 128));
  const cudaGraphExec_t executable = Instantiate(Nest(bytes, "a", "b", "c"));
  Replay("before", executable);
  cudaGraphExecUpdateResultInfo result{};
  CHECK(cudaGraphExecUpdate(executable, Nest(bytes, "d", "e", "f"), &result));
  Replay("after", executable);
  Launched("before/a", 2);
  Launched("after/d", 2);
  for (const char* path : {"before/b", "before/c", "after/e", "after/f"}) Launched(path, 1);
}

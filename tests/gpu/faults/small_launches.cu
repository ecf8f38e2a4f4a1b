// The host takes longer to launch each kernel than the GPU takes to run it. Mended with a graph.
#include "faults/fault.h"

int main(int argc, char** argv) {
  const bool is_mended = IsMended(argc, argv);
  const auto launch_all = [] {
    for (int i = 0; i < 150; ++i) {
      Spin(100);
      Launch(compute, 40);
    }
  };
  const cudaGraphExec_t graph = is_mended ? Instantiate(Capture(launch_all)) : nullptr;
  RunSteps([&] {
    is_mended ? void(cudaGraphLaunch(graph, Stream())) : launch_all();
    Wait();
  });
}

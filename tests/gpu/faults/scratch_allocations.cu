// Each kernel has its scratch memory allocated and freed, which waits for it. Mended by reuse.
#include "faults/fault.h"

int main(int argc, char** argv) {
  const bool is_mended = IsMended(argc, argv);
  RunSteps([&] {
    for (int i = 0; i < 20; ++i) {
      Spin(300);
      void* scratch = nullptr;
      if (!is_mended) CHECK(cudaMalloc(&scratch, 1 << 20));
      Launch(compute, 500);
      if (!is_mended) CHECK(cudaFree(scratch));
    }
    Wait();
  });
}

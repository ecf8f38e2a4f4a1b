// Each batch is loaded when it is needed. Mended with a thread that loads ahead.
#include <future>

#include "faults/fault.h"

int main(int argc, char** argv) {
  const bool is_mended = IsMended(argc, argv);
  const auto load = [] { Sleep(8000); };
  std::future<void> next = std::async(std::launch::async, load);
  RunSteps([&] {
    {
      const Range range("next_batch");
      next.get();
      next = std::async(is_mended ? std::launch::async : std::launch::deferred, load);
    }
    for (int i = 0; i < 12; ++i) Launch(compute, 1000);
    Wait();
  });
}

// A second thread launches half of each step while the first waits. Mended by making the first
// thread's code four times as fast.
#include <future>

#include "faults/fault.h"

static void Pass(const char* name, int host_us) {
  const Range range(name);
  for (int i = 0; i < 40; ++i) {
    Spin(host_us);
    Launch(compute, 30);
  }
}

int main(int argc, char** argv) {
  const bool is_mended = IsMended(argc, argv);
  Stream();
  std::promise<void> turns[kSteps][2];
  std::thread worker([&] {
    for (auto& turn : turns) {
      turn[0].get_future().wait();
      Pass("backward", 200);
      turn[1].set_value();
    }
  });
  int step = 0;
  RunSteps([&] {
    Pass("forward", is_mended ? 50 : 200);
    turns[step][0].set_value();
    turns[step++][1].get_future().wait();
    Wait();
  });
  worker.join();
}

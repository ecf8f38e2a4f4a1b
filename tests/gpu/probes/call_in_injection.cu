// Does a driver call inside InitializeInjection deadlock?
#include "probe.h"

int main() {
  Survive("a driver call inside InitializeInjection", [] {
    probe::GetSettings().in_injection = [] {
      int devices = 0;
      alarm(5);
      const int result = Driver<int(int*)>("cuDeviceGetCount")(&devices);
      alarm(0);
      Fact("cuDeviceGetCount inside InitializeInjection returns %d", result);
    };
    int devices = 0;
    cudaGetDeviceCount(&devices);
  });
}

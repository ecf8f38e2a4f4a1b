// May a launch's callback ask the driver for the kernel's parameters, and synchronize?
#include "probe.h"

static bool was_called = false;

static void AskDriver(void* function) {
  was_called = true;
  alarm(10);
  for (const char* name : {"cuFuncGetParamInfo", "cuKernelGetParamInfo"}) {
    auto* query = Driver<int(void*, size_t, size_t*, size_t*)>(name);
    size_t count = 0, offset = 0, size = 0;
    int result = 0;
    while (query != nullptr && count < 16 && (result = query(function, count, &offset, &size)) == 0)
      ++count;
    if (query == nullptr) {
      Fact("the driver has no %s", name);
    } else {
      Fact("in a callback, %s finds %zu of 2 parameters, then returns %d", name, count, result);
    }
  }
  Fact("in a callback, cuCtxSynchronize returns %d", Driver<int()>("cuCtxSynchronize")());
  alarm(0);
}

// With `calls_in_callback ask`, the observer's callback makes the calls.
int main(int argc, char** /*argv*/) {
  if (argc == 1) {
    Tick("work", 3);
    Wait();
    Launched("work", 3);
    return 0;
  }
  Survive("a driver call in a callback", [] {
    probe::GetSettings().after_launch = AskDriver;
    Tick("work");
    Wait();
    if (!was_called) Fact("the launch raises no driver callback to make calls from");
  });
}

// Which callbacks does <<<>>> raise, and do they share one correlation id?
#include "probe.h"

int main() {
  Tick("first");
  Wait();
  TakeEvents();
  Tick("second");
  Wait();
  Launched("first", 1);
  Launched("second", 1);
  if (!probe::WasInjected()) return 0;
  const Events events = TakeEvents();
  const Event* runtime = Find(events, Kind::kRuntimeCall, "Launch");
  const Event* driver = Find(events, Kind::kDriverCall, "Launch");
  const Event* kernel = Find(events, Kind::kKernel);
  if (runtime == nullptr) {
    Fact("<<<>>> raises no runtime callback");
  } else {
    Fact("<<<>>> raises runtime callback %u, %s", runtime->callback_id, runtime->name);
  }
  const auto whose_id = [&](const Event& event) {
    return runtime != nullptr && event.correlation == runtime->correlation ? "the runtime call's"
                                                                           : "another";
  };
  if (driver == nullptr) {
    Fact("it raises no driver callback");
  } else {
    Fact("it raises driver callback %u, %s, with %s id", driver->callback_id, driver->name,
         whose_id(*driver));
  }
  if (kernel == nullptr) {
    Fact("its kernel has no record");
  } else {
    Fact("its kernel's record has %s id", whose_id(*kernel));
  }
}

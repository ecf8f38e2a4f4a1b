// Does the runtime's loading of its own fatbin raise a callback with the image?
#include "probe.h"

int main() {
  Tick("work");
  Wait();
  Launched("work", 1);
  if (!probe::WasInjected()) return 0;
  const Events events = TakeEvents();
  Fact("the runtime's fatbin raises %d cuLibraryLoad and %d cuModuleLoad callbacks",
       Count(events, Kind::kDriverCall, "cuLibraryLoad"),
       Count(events, Kind::kDriverCall, "cuModuleLoad"));
  Fact("the driver announces %d loaded modules", Count(events, Kind::kModuleLoaded));
}

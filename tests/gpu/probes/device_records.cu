// Does an injected client get the devices' records, or have they been announced before it starts?
#include "probe.h"

int main() {
  Tick("work");
  Wait();
  Launched("work", 1);
  if (!probe::WasInjected()) return 0;
  const int unasked = Count(TakeEvents(), Kind::kDevice);
  const int result = probe::DumpDevices();
  Fact("device records: %d unasked, and %d from cuptiActivityEnableAndDump, which returns %d",
       unasked, Count(TakeEvents(), Kind::kDevice), result);
}

// When a second client registers its buffer callbacks, as torch.profiler does, who gets the buffers
// that the first has lent?
#include "probe.h"

int main() {
  Tick("work", 10);
  Wait();
  const int refusal = probe::RegisterSecondClient();
  Tick("work", 2000);
  Wait();
  probe::Flush();
  Launched("work", 2010);
  if (!probe::WasInjected()) return 0;
  const probe::Counts counts = probe::GetCounts();
  if (refusal != 0) Fact("CUPTI refuses the second client, with error %d", refusal);
  Fact("of the first client's buffers, %u go back to it and %u to the second",
       counts.returned_to_lender, counts.given_to_second);
}

#include "collector/analysis/summary/rows/summarised_run.h"

namespace brick {

SummarisedRun::SummarisedRun(const RunReader& run, const Summary& summary,
                             const DeviceTable& devices)
    : run_(run), summary_(summary), facts_{{}, summary.facts} {
  devices_.Include(devices);
  summary.names->kernels.DistinguishShortNames();
  for (const IndexedStream& stream : run.index().streams) {
    const Summary::Process* own = summary.processes.Find(stream.id);
    own = processes_.emplace_back(own != nullptr ? own : &no_events_);
    facts_.processes.push_back(own->facts);
    for (const auto& [number, time] : own->devices) devices_.Get(stream, number);
    for (const auto& [number, memory] : own->memory) devices_.Get(stream, number);
  }
  devices_.Number();
}

const ProcessDetails& SummarisedRun::details(size_t process) const {
  const auto [entry, added] = details_.try_emplace(process);
  if (added) entry->second = run_.ReadDetails(process);
  return entry->second;
}

std::optional<uint32_t> SummarisedRun::SiteOf(size_t process, Summary::StackId stack) const {
  if (stack == 0 || !HasAllStacks(stream(process).process)) return std::nullopt;
  return sites_.IdOf(process, details(process), stack);
}

}  // namespace brick

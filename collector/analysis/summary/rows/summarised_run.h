// A summary, beside the run that gives its processes, devices and stacks their meaning.
#pragma once

#include <map>
#include <vector>

#include "collector/analysis/join/site_table.h"
#include "collector/analysis/summary/device_table.h"
#include "collector/analysis/summary/summary.h"
#include "collector/trace/run_reader.h"

namespace brick {

class SummarisedRun {
 public:
  // `run` needs no events. A process that it lacks is left out. `devices` may have those that a
  // selection left out, so that the others keep their numbers.
  SummarisedRun(const RunReader& run, const Summary& summary, const DeviceTable& devices);

  const RunReader& run() const { return run_; }
  const Summary& summary() const { return summary_; }
  const NameTables& names() const { return *summary_.names; }
  const Facts& facts() const { return facts_; }

  // These take a position in RunIndex::streams.
  size_t process_count() const { return processes_.size(); }
  const IndexedStream& stream(size_t process) const { return run_.index().streams[process]; }
  const Summary::Process& process(size_t process) const { return *processes_[process]; }
  const ProcessDetails& details(size_t process) const;
  // An id of `sites`. Nothing for a process that has stacks for only a few of its calls.
  std::optional<uint32_t> SiteOf(size_t process, Summary::StackId stack) const;
  const SiteTable& sites() const { return sites_; }
  const DeviceTable::Device& device(size_t process, uint32_t number) const {
    return devices_.Get(stream(process), number);
  }
  const DeviceTable& devices() const { return devices_; }

  // Visits (process, setup, brick, sums) for all timed work.
  template <typename Visitor>
  void ForEachWork(Visitor visit) const {
    for (size_t i = 0; i < process_count(); ++i) {
      for (const auto& [key, sums] : process(i).work)
        visit(i, names().setups[get<SetupId>(key)], get<BrickId>(key), sums);
    }
  }

 private:
  const RunReader& run_;
  const Summary& summary_;
  const Summary::Process no_events_;
  std::vector<const Summary::Process*> processes_;
  Facts facts_;
  mutable DeviceTable devices_;
  mutable SiteTable sites_;
  mutable std::map<size_t, ProcessDetails> details_;  // Each is read when it is first needed.
};

}  // namespace brick

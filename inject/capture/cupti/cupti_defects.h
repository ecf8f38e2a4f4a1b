// The defects that NVIDIA's release notes list, by the value of cuptiGetVersion. The one that no
// client can avoid, growing CPU use before 13.4 Update 1, is a warning in the report.
#pragma once

#include <cstdint>

namespace brick::capture {

struct CuptiDefects {
  explicit constexpr CuptiDefects(uint32_t version)
      : sync_records_time_events(version == 26),
        disabling_kernels_deadlocks(version == 130000),
        flushing_crashes(version == 130000),
        later_sessions_mislabel_graphs(version < 130101),
        late_tracing_misses_loops(version >= 130000 && version < 130100),
        hardware_trace_leaks(version < 130401) {}

  // 12.8: SYNCHRONIZATION records turn on the timing of events on the device, which can make
  // streams wait for each other.
  bool sync_records_time_events;
  // 13.0 before Update 1. Both happen only now and then.
  bool disabling_kernels_deadlocks;
  bool flushing_crashes;
  // Once tracing has been off, graph launches and their kernels have wrong correlation ids.
  bool later_sessions_mislabel_graphs;
  // If tracing starts after instantiation, the body of a WHILE node gives one record a launch.
  bool late_tracing_misses_loops;
  bool hardware_trace_leaks;
};

}  // namespace brick::capture

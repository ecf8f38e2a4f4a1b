// How the simulated GPU behaves, from SIM_GPU=NAME[=VALUE],... The defaults are what an H100 does
// with CUDA 13.0. Where NVIDIA does not document that, an option plays the other outcome.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace sim {

struct Options {
  int64_t version = 130001;  // Of CUPTI: it sets record sizes, callback ids and buffer rules.
  int64_t devices = 1;
  int64_t first_uuid = 0;  // As CUDA_VISIBLE_DEVICES would shift it.
  int64_t clock_khz = 0;   // Kernels' times follow no clock, so by default the device states none.
  int64_t kernel_ns = -1;  // Every kernel's time. By default it follows the launch's size.
  // From `ns_of_TEXT=N`: the time of the kernels whose names have that text.
  std::map<std::string, int64_t> ns_of;
  int64_t registers = 32;  // These two are every kernel's, for each thread.
  int64_t local_bytes = 0;
  int64_t launch_ns = 0;  // The mean host time of a launch.
  int64_t first_correlation = 1;
  int64_t clock_offset_ns = 0;  // CUPTI's clock minus the realtime clock, as under WSL.
  int64_t gpu_skew_ns = 0;      // Added to GPU times only.
  int64_t subscribe_error = 0;
  int64_t bad_times_after = -1;  // From this kernel on, times are zero or reversed.
  int64_t lazy_loading_ns = 0;   // How long a lazy module takes to load, inside its first launch.
  int64_t host_function_ns = 0;  // How long a host function holds its stream.
  int64_t loop_iterations = 3;   // Of a WHILE node, whose condition no kernel here can change.
  // Before CUPTI 13.4 Update 1, a record costs this much more for each thousand before it.
  int64_t growing_cost_ns = 0;
  int64_t drop_every = 0;  // CUPTI drops every nth kernel record, and counts it.

  int64_t launch_as_505 = 0;          // <<<>>> reports __cudaLaunchKernel, not cudaLaunchKernel.
  int64_t nested_own_id = 0;          // A driver call inside a runtime call has its own id.
  int64_t record_failed_launch = 0;   // A failed launch leaves an untimed record.
  int64_t devices_only_on_dump = 0;   // The driver announced them before the tool was loaded.
  int64_t reverse_records = 0;        // Each buffer is delivered back to front.
  int64_t return_to_lender = 0;       // A buffer goes to who lent it, not to the latest client.
  int64_t cloned_before_created = 0;  // The order of a cloned graph node's two callbacks.
  // Nodes are announced with their types, nested graphs are not merged, and all work has its
  // launch's id.
  int64_t plain_graphs = 0;
  int64_t update_clones = 0;     // An update of an executable graph announces its nodes as cloned.
  int64_t update_takes_ids = 0;  // After an update, its nodes have the source graph's ids.
  int64_t silent_exec_destroy = 0;   // Its nodes are destroyed with no callback.
  int64_t silent_runtime_loads = 0;  // The runtime loads its fatbins with no API callback.
  int64_t silent_modules = 0;        // The driver does not announce a loaded module.
  int64_t silent_nested_launch = 0;  // A runtime launch raises no driver callback.
  int64_t no_stream_ids = 0;         // cuptiGetStreamIdEx fails.
  int64_t no_parameter_info = 0;     // As a driver before CUDA 12.4.
  int64_t unread_images = 0;         // Any image loads, and has a kernel of any name.
  int64_t keep_buffer = 0;           // One buffer is never returned, and is written during exit.
  int64_t calls_in_callbacks = 0;    // They work. Else all but a synchronization abort.
  int64_t lock_in_callbacks = 0;     // Another thread's question waits for a callback to end.
  int64_t silent_mapped_memory = 0;  // cuMemSetAccess and cuMemUnmap give no MEMORY2 records.
  int64_t no_migration_tracing = 0;  // CUPTI refuses the unified memory counters.
  int64_t gemm_without_module = 0;   // cuBLAS's kernels come from no module that was seen to load.
  int64_t hardware_trace = 0;        // The device has one, as Blackwell does.
  int64_t time_callbacks = 0;        // For simCallbackTimes.
  int64_t hang_forced_flush = 0;
  int64_t no_worker = 0;       // CUPTI has no thread, so only a flush delivers.
  int64_t allow_finalize = 0;  // Else cuptiFinalize aborts.

  // With more than one, a kernel whose name starts with "nccl" ends only after every rank has
  // started its own. The processes meet in the file `meeting`, and each has its number in RANK.
  int64_t ranks = 1;
  std::string meeting;

  // A file that gets a line for each CUPTI call that sets something up or flushes.
  std::string log;
  // A file that gets a line of JSON at exit, with all the work that the driver ran.
  std::string counts;
};

const Options& GetOptions();

// For what would crash, hang or corrupt on a real GPU.
[[noreturn]] void Violation(const std::string& what);

}  // namespace sim

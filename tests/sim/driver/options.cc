#include "tests/sim/driver/options.h"

#include <cstdio>
#include <cstdlib>
#include <map>
#include <sstream>

namespace sim {
namespace {

Options Parse(const char* text) {
  const std::map<std::string, int64_t Options::*> numbers = {
      {"version", &Options::version},
      {"devices", &Options::devices},
      {"ranks", &Options::ranks},
      {"first_uuid", &Options::first_uuid},
      {"clock_khz", &Options::clock_khz},
      {"kernel_ns", &Options::kernel_ns},
      {"registers", &Options::registers},
      {"local_bytes", &Options::local_bytes},
      {"launch_ns", &Options::launch_ns},
      {"first_correlation", &Options::first_correlation},
      {"clock_offset_ns", &Options::clock_offset_ns},
      {"gpu_skew_ns", &Options::gpu_skew_ns},
      {"subscribe_error", &Options::subscribe_error},
      {"bad_times_after", &Options::bad_times_after},
      {"drop_every", &Options::drop_every},
      {"launch_as_505", &Options::launch_as_505},
      {"nested_own_id", &Options::nested_own_id},
      {"record_failed_launch", &Options::record_failed_launch},
      {"devices_only_on_dump", &Options::devices_only_on_dump},
      {"reverse_records", &Options::reverse_records},
      {"return_to_lender", &Options::return_to_lender},
      {"cloned_before_created", &Options::cloned_before_created},
      {"plain_graphs", &Options::plain_graphs},
      {"update_clones", &Options::update_clones},
      {"update_takes_ids", &Options::update_takes_ids},
      {"silent_exec_destroy", &Options::silent_exec_destroy},
      {"silent_runtime_loads", &Options::silent_runtime_loads},
      {"silent_modules", &Options::silent_modules},
      {"silent_nested_launch", &Options::silent_nested_launch},
      {"no_stream_ids", &Options::no_stream_ids},
      {"no_parameter_info", &Options::no_parameter_info},
      {"unread_images", &Options::unread_images},
      {"keep_buffer", &Options::keep_buffer},
      {"hang_forced_flush", &Options::hang_forced_flush},
      {"lazy_loading_ns", &Options::lazy_loading_ns},
      {"host_function_ns", &Options::host_function_ns},
      {"loop_iterations", &Options::loop_iterations},
      {"growing_cost_ns", &Options::growing_cost_ns},
      {"calls_in_callbacks", &Options::calls_in_callbacks},
      {"lock_in_callbacks", &Options::lock_in_callbacks},
      {"silent_mapped_memory", &Options::silent_mapped_memory},
      {"no_migration_tracing", &Options::no_migration_tracing},
      {"gemm_without_module", &Options::gemm_without_module},
      {"time_callbacks", &Options::time_callbacks},
      {"hardware_trace", &Options::hardware_trace},
      {"no_worker", &Options::no_worker},
      {"allow_finalize", &Options::allow_finalize},
  };
  Options options;
  std::istringstream list(text != nullptr ? text : "");
  for (std::string item; std::getline(list, item, ',');) {
    const size_t equals = item.find('=');
    const std::string name = item.substr(0, equals);
    const std::string value = equals == std::string::npos ? "1" : item.substr(equals + 1);
    if (name == "log") {
      options.log = value;
    } else if (name == "meeting") {
      options.meeting = value;
    } else if (name == "counts") {
      options.counts = value;
    } else if (constexpr std::string_view kPrefix = "ns_of_"; name.starts_with(kPrefix)) {
      options.ns_of[name.substr(kPrefix.size())] = std::stoll(value);
    } else if (numbers.contains(name)) {
      options.*numbers.at(name) = std::stoll(value);
    } else if (!name.empty()) {
      Violation("SIM_GPU has no option " + name);
    }
  }
  return options;
}

}  // namespace

const Options& GetOptions() {
  static const auto& options = *new Options(Parse(std::getenv("SIM_GPU")));
  return options;
}

void Violation(const std::string& what) {
  std::fprintf(stderr, "simulated GPU: %s\n", what.c_str());
  std::abort();
}

}  // namespace sim

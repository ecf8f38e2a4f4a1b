// Steps on numbered streams and events.
#include <cuda_runtime_api.h>

#include "steps.h"
#include "tests/sim/driver/device.h"

namespace host {
namespace {

cudaStream_t StreamNumbered(int64_t number) {
  static auto& streams = *new std::map<int64_t, cudaStream_t>;
  if (streams[number] == nullptr) cudaStreamCreate(&streams[number]);
  return streams[number];
}

cudaEvent_t EventNumbered(int64_t number) {
  static auto& events = *new std::map<int64_t, cudaEvent_t>;
  if (events[number] == nullptr) cudaEventCreate(&events[number]);
  return events[number];
}

// work:STREAM:NAME:MILLISECONDS
void Work(const Arguments& arguments) {
  CUfunction function = KernelWithParameters(arguments[1]);
  cudaStream_t stream = StreamNumbered(arguments.Number(0));
  cuLaunchKernel_params parameters{};
  parameters.f = function;
  const sim::ApiCall call(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel,
                          function->name.c_str(), &parameters);
  sim::Submit({.name = function->name.c_str()}, stream, arguments.Number(2) * 1'000'000);
}

}  // namespace

Steps StreamSteps() {
  return {
      {"work", Work},
      {"record",
       [](const Arguments& a) {
         cudaEventRecord(EventNumbered(a.Number(1)), StreamNumbered(a.Number(0)));
       }},
      {"await",
       [](const Arguments& a) {
         cudaStreamWaitEvent(StreamNumbered(a.Number(0)), EventNumbered(a.Number(1)), 0);
       }},
      {"sync_stream",
       [](const Arguments& a) { cudaStreamSynchronize(StreamNumbered(a.Number(0))); }},
      {"sync_event", [](const Arguments& a) { cudaEventSynchronize(EventNumbered(a.Number(0))); }},
  };
}

}  // namespace host

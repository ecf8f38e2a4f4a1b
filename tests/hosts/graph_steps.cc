// Steps that capture, build and replay CUDA graphs. They work on one current graph and executable.
#include <cuda_runtime_api.h>
#include <nvtx3/nvToolsExt.h>

#include <array>
#include <thread>

#include "steps.h"

namespace host {
namespace {

CUgraph graph = nullptr;
CUgraphExec executable = nullptr;
CUgraphNode last_node = nullptr;

void CheckGraph(int result) { Expect(result == 0, "a graph call to succeed"); }

void Begin() { CheckGraph(cudaStreamBeginCapture(Stream(), cudaStreamCaptureModeGlobal)); }
void End() { CheckGraph(cudaStreamEndCapture(Stream(), &graph)); }
void Instantiate() { CheckGraph(cudaGraphInstantiate(&executable, graph, 0)); }

void Replay(int64_t times) {
  for (int64_t i = 0; i < times; ++i) CheckGraph(cudaGraphLaunch(executable, Stream()));
}

// A stream that is being captured refuses a graph.
void FailToReplay(const Arguments& /*arguments*/) {
  CUstream stream = nullptr;
  CheckGraph(cuStreamCreate(&stream, 0));
  CheckGraph(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  Expect(cudaGraphLaunch(executable, stream) != cudaSuccess, "a failure");
  CUgraph unused = nullptr;
  cudaStreamEndCapture(stream, &unused);
}

// NAME[:VALUE]. Both of the kernel's arguments have that value.
const CUDA_KERNEL_NODE_PARAMS* NodeParameters(const Arguments& arguments) {
  static int64_t value = 0;
  static std::array<void*, 2> pointers = {&value, &value};
  static CUDA_KERNEL_NODE_PARAMS kernel{};
  value = arguments.words.size() > 1 ? arguments.Number(1) : 0;
  kernel.func = KernelWithParameters(arguments[0]);
  kernel.kernelParams = pointers.data();
  return &kernel;
}

void Clone(const Arguments& /*arguments*/) {
  CUgraph original = graph;
  CheckGraph(cuGraphClone(&graph, original));
  CheckGraph(cuGraphDestroy(original));
}

// The current graph becomes the child of a new one.
void Wrap(const Arguments& /*arguments*/) {
  CUgraph child = graph;
  CUgraphNode node = nullptr;
  CheckGraph(cuGraphCreate(&graph, 0));
  CheckGraph(cuGraphAddChildGraphNode(&node, graph, nullptr, 0, child));
  CheckGraph(cuGraphDestroy(child));
}

// recapture:ROUNDS:NODES makes, runs and destroys a graph again and again.
void Recapture(const Arguments& arguments) {
  for (int64_t round = 0; round < arguments.Number(0); ++round) {
    Begin();
    Flood(arguments.Number(1), Stream());
    End();
    Instantiate();
    CheckGraph(cudaGraphDestroy(graph));
    Replay(1);
    CheckGraph(cudaGraphExecDestroy(executable));
  }
}

// loop:RANGE:KERNEL adds a WHILE node to the open capture, and captures its body on another stream.
void CaptureLoop(const Arguments& arguments) {
  cudaStreamCaptureStatus status{};
  CUgraph outer = nullptr;
  CheckGraph(cudaStreamGetCaptureInfo(Stream(), &status, nullptr, &outer));
  CUgraphNodeParams loop{};
  loop.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  loop.conditional.type = CU_GRAPH_COND_TYPE_WHILE;
  CheckGraph(cuGraphConditionalHandleCreate(&loop.conditional.handle, outer, nullptr, 1, 0));
  CheckGraph(cuGraphAddNode(&last_node, outer, nullptr, nullptr, 0, &loop));
  CUstream stream = nullptr;
  CUgraph body = loop.conditional.phGraph_out[0];
  CheckGraph(cuStreamCreate(&stream, 0));
  CheckGraph(cudaStreamBeginCaptureToGraph(stream, body, nullptr, nullptr, 0,
                                           cudaStreamCaptureModeRelaxed));
  nvtxRangePushA(arguments[0].c_str());
  Launch(arguments[1], stream);
  nvtxRangePop();
  CheckGraph(cudaStreamEndCapture(stream, &body));
}

void CopyOnStream(const Arguments& /*arguments*/) {
  static std::array<char, 2> bytes{};
  CheckGraph(cudaMemcpyAsync(&bytes[0], &bytes[1], 1, cudaMemcpyHostToHost, Stream()));
}

// As PyTorch's backward pass does.
void LaunchFromOtherThread(const Arguments& arguments) {
  std::jthread([&] {
    nvtxRangePushA(arguments[0].c_str());
    Launch(arguments[1], Stream());
    nvtxRangePop();
  });
}

}  // namespace

CUstream Stream() {
  static CUstream stream = nullptr;
  if (stream == nullptr) CheckGraph(cuStreamCreate(&stream, 0));
  return stream;
}

Steps GraphSteps() {
  return {
      {"begin_capture", [](const Arguments&) { Begin(); }},
      {"end_capture", [](const Arguments&) { End(); }},
      {"on_stream", [](const Arguments& a) { Launch(a[0], Stream()); }},
      {"flood_stream", [](const Arguments& a) { Flood(a.Number(0), Stream()); }},
      {"new_graph", [](const Arguments&) { CheckGraph(cuGraphCreate(&graph, 0)); }},
      {"instantiate", [](const Arguments&) { Instantiate(); }},
      {"instantiate_elsewhere", [](const Arguments&) { std::jthread{Instantiate}; }},
      {"instantiate_by_driver",
       [](const Arguments&) { CheckGraph(cuGraphInstantiate(&executable, graph, 0)); }},
      {"instantiate_for_device",
       [](const Arguments&) {
         CheckGraph(
             cuGraphInstantiate(&executable, graph, CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH));
       }},
      {"copy_on_stream", CopyOnStream},
      {"update", [](const Arguments&) { cudaGraphExecUpdate(executable, graph, nullptr); }},
      {"replay", [](const Arguments& a) { Replay(a.Number(0)); }},
      {"fail_to_replay", FailToReplay},
      {"destroy_graph", [](const Arguments&) { CheckGraph(cudaGraphDestroy(graph)); }},
      {"destroy_executable",
       [](const Arguments&) { CheckGraph(cudaGraphExecDestroy(executable)); }},
      {"on_stream_elsewhere", LaunchFromOtherThread},
      {"add_node",
       [](const Arguments& a) {
         CheckGraph(cuGraphAddKernelNode(&last_node, graph, nullptr, 0, NodeParameters(a)));
       }},
      {"set_node",
       [](const Arguments& a) {
         CheckGraph(cuGraphKernelNodeSetParams(last_node, NodeParameters(a)));
       }},
      {"set_executable_node",
       [](const Arguments& a) {
         CheckGraph(cuGraphExecKernelNodeSetParams(executable, last_node, NodeParameters(a)));
       }},
      {"loop", CaptureLoop},
      {"clone", Clone},
      {"wrap", Wrap},
      {"recapture", Recapture},
  };
}

}  // namespace host

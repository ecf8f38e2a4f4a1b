// The CUDA calls that are recorded. The ring carries an index into this table.
//
// Callback ids are numbers rather than the headers' constants, so that one binary knows the calls
// of CUPTI 13.2 whichever toolkit built it. These ids are stable, and an older CUPTI
// refuses those that it lacks. A test checks the table against the toolkit's own libcupti.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace brick::ring {

// The numbers are those of CUpti_CallbackDomain.
enum ApiDomain : uint8_t { kDriver = 1, kRuntime = 2 };

enum class Effect : uint8_t {
  kNone,
  kLaunches,
  kBeginsCapture,
  kEndsCapture,
  kResumes,
  kPauses,
  kInstantiates,
  kUpdatesExecutable,
  kDestroysExecutable,
  kClonesGraph,
  kAddsChildGraph,
  kSetsNode,
  kHandlesCode,
  kMapsMemory,
  kAllocatesManaged,
  kFindsCode,    // Recorded only if it fails.
  kEndsContext,  // CUPTI's records must be flushed before it.
};

constexpr bool IsOffInAPause(Effect effect) {
  return effect == Effect::kNone || effect == Effect::kLaunches;
}

struct Api {
  ApiDomain domain;
  std::string_view name;
  // Every version of the call, and its per-thread-stream twins. Unused places are 0.
  std::array<uint16_t, 4> callback_ids;
  Effect effect = Effect::kNone;
};

// These show the pace of the steps, and so stay on between the windows of a duty cycle.
constexpr bool IsAReplay(const Api& api) { return api.name.ends_with("GraphLaunch"); }
constexpr bool IsABlockingSync(const Api& api) { return api.name.ends_with("Synchronize"); }
constexpr bool WaitsForTheDevice(const Api& api) {
  return api.name == "cudaDeviceSynchronize" || api.name == "cuCtxSynchronize";
}

// It launches a kernel, a copy or a memset, or makes a graph's node of one.
constexpr bool DescribesWork(const Api& api) {
  return api.effect == Effect::kLaunches || api.effect == Effect::kSetsNode ||
         api.name.find("Memcpy") != std::string_view::npos ||
         api.name.find("Memset") != std::string_view::npos;
}

inline constexpr auto kApis = std::to_array<Api>({
    // Launches.
    {kRuntime, "cudaLaunch", {13, 213}, Effect::kLaunches},
    {kRuntime, "cudaLaunchKernel", {211, 214}, Effect::kLaunches},
    {kRuntime, "cudaLaunchCooperativeKernel", {269, 270}, Effect::kLaunches},
    {kRuntime, "cudaLaunchCooperativeKernelMultiDevice", {272}, Effect::kLaunches},
    {kRuntime, "cudaLaunchHostFunc", {284, 285, 550, 551}},
    {kRuntime, "cudaStreamAddCallback", {197, 248}},
    {kRuntime, "cudaGraphLaunch", {311, 312}, Effect::kLaunches},
    {kRuntime, "cudaLaunchKernelExC", {430, 431}, Effect::kLaunches},
    {kRuntime, "__cudaLaunchKernel", {505, 506}, Effect::kLaunches},
    {kDriver, "cuLaunch", {115}, Effect::kLaunches},
    {kDriver, "cuLaunchGrid", {116}, Effect::kLaunches},
    {kDriver, "cuLaunchGridAsync", {117}, Effect::kLaunches},
    {kDriver, "cuLaunchKernel", {307, 442}, Effect::kLaunches},
    {kDriver, "cuLaunchCooperativeKernel", {477, 478}, Effect::kLaunches},
    {kDriver, "cuLaunchCooperativeKernelMultiDevice", {480}, Effect::kLaunches},
    {kDriver, "cuGraphLaunch", {514, 515}, Effect::kLaunches},
    {kDriver, "cuLaunchHostFunc", {527, 528, 831, 832}},
    {kDriver, "cuStreamAddCallback", {346, 437}},
    {kDriver, "cuLaunchKernelEx", {652, 653}, Effect::kLaunches},
    {kDriver, "cuGraphLaunchWithArguments", {819}, Effect::kLaunches},
    {kDriver, "cuSubgridScheduleLaunch", {828, 829}, Effect::kLaunches},
    // Copies.
    {kRuntime, "cudaMemcpy", {31, 215}},
    {kRuntime, "cudaMemcpy2D", {32, 216}},
    {kRuntime, "cudaMemcpyToArray", {33, 217}},
    {kRuntime, "cudaMemcpy2DToArray", {34, 218}},
    {kRuntime, "cudaMemcpyFromArray", {35, 219}},
    {kRuntime, "cudaMemcpy2DFromArray", {36, 220}},
    {kRuntime, "cudaMemcpyArrayToArray", {37, 221}},
    {kRuntime, "cudaMemcpy2DArrayToArray", {38, 222}},
    {kRuntime, "cudaMemcpyToSymbol", {39, 223}},
    {kRuntime, "cudaMemcpyFromSymbol", {40, 224}},
    {kRuntime, "cudaMemcpyAsync", {41, 225}},
    {kRuntime, "cudaMemcpyToArrayAsync", {42, 226}},
    {kRuntime, "cudaMemcpyFromArrayAsync", {43, 227}},
    {kRuntime, "cudaMemcpy2DAsync", {44, 228}},
    {kRuntime, "cudaMemcpy2DToArrayAsync", {45, 229}},
    {kRuntime, "cudaMemcpy2DFromArrayAsync", {46, 230}},
    {kRuntime, "cudaMemcpyToSymbolAsync", {47, 231}},
    {kRuntime, "cudaMemcpyFromSymbolAsync", {48, 232}},
    {kRuntime, "cudaMemcpy3D", {144, 245}},
    {kRuntime, "cudaMemcpy3DAsync", {145, 246}},
    {kRuntime, "cudaMemcpyPeer", {160}},
    {kRuntime, "cudaMemcpyPeerAsync", {161}},
    {kRuntime, "cudaMemcpy3DPeer", {162, 249}},
    {kRuntime, "cudaMemcpy3DPeerAsync", {163, 250}},
    {kRuntime, "cudaMemcpyBatchAsync", {482, 483, 509, 510}},
    {kRuntime, "cudaMemcpy3DBatchAsync", {484, 485, 511, 512}},
    {kRuntime, "cudaMemcpyWithAttributesAsync", {554, 555}},
    {kRuntime, "cudaMemcpy3DWithAttributesAsync", {556, 557}},
    {kDriver, "cuMemcpyHtoD", {43, 276, 397}},
    {kDriver, "cuMemcpyDtoH", {45, 278, 398}},
    {kDriver, "cuMemcpyDtoD", {47, 280, 399}},
    {kDriver, "cuMemcpyDtoA", {49, 285, 400}},
    {kDriver, "cuMemcpyAtoD", {51, 284, 401}},
    {kDriver, "cuMemcpyHtoA", {53, 292, 402}},
    {kDriver, "cuMemcpyAtoH", {54, 282, 403}},
    {kDriver, "cuMemcpyAtoA", {55, 286, 404}},
    {kDriver, "cuMemcpy2D", {56, 287, 405}},
    {kDriver, "cuMemcpy2DUnaligned", {57, 288, 406}},
    {kDriver, "cuMemcpy3D", {58, 290, 407}},
    {kDriver, "cuMemcpyHtoDAsync", {60, 277, 421}},
    {kDriver, "cuMemcpyDtoHAsync", {62, 279, 422}},
    {kDriver, "cuMemcpyDtoDAsync", {64, 281, 423}},
    {kDriver, "cuMemcpyHtoAAsync", {66, 293, 419}},
    {kDriver, "cuMemcpyAtoHAsync", {67, 283, 420}},
    {kDriver, "cuMemcpy2DAsync", {68, 289, 424}},
    {kDriver, "cuMemcpy3DAsync", {69, 291, 425}},
    {kDriver, "cuMemcpy", {248, 305, 408}},
    {kDriver, "cuMemcpyAsync", {306, 418}},
    {kDriver, "cuMemcpyPeer", {318, 409}},
    {kDriver, "cuMemcpyPeerAsync", {319, 426}},
    {kDriver, "cuMemcpy3DPeer", {320, 410}},
    {kDriver, "cuMemcpy3DPeerAsync", {321, 427}},
    {kDriver, "cuMemcpyBatchAsync", {776, 777, 796, 797}},
    {kDriver, "cuMemcpy3DBatchAsync", {778, 779, 798, 799}},
    {kDriver, "cuMemcpyWithAttributesAsync", {837, 838}},
    {kDriver, "cuMemcpy3DWithAttributesAsync", {839, 840}},
    // Prefetches of managed memory.
    {kRuntime, "cudaMemPrefetchAsync", {252, 253, 449, 450}},
    {kRuntime, "cudaMemPrefetchBatchAsync", {487, 488}},
    {kDriver, "cuMemPrefetchAsync", {467, 468, 716, 717}},
    {kDriver, "cuMemPrefetchBatchAsync", {784, 785}},
    // Memsets.
    {kRuntime, "cudaMemset", {49, 233}},
    {kRuntime, "cudaMemset2D", {50, 234}},
    {kRuntime, "cudaMemsetAsync", {51, 235}},
    {kRuntime, "cudaMemset2DAsync", {52, 236}},
    {kRuntime, "cudaMemset3D", {142, 243}},
    {kRuntime, "cudaMemset3DAsync", {143, 244}},
    {kDriver, "cuMemsetD8", {71, 249, 411}},
    {kDriver, "cuMemsetD16", {73, 250, 412}},
    {kDriver, "cuMemsetD32", {75, 251, 413}},
    {kDriver, "cuMemsetD2D8", {77, 252, 414}},
    {kDriver, "cuMemsetD2D16", {79, 253, 415}},
    {kDriver, "cuMemsetD2D32", {81, 254, 416}},
    {kDriver, "cuMemsetD8Async", {216, 428}},
    {kDriver, "cuMemsetD16Async", {218, 429}},
    {kDriver, "cuMemsetD32Async", {220, 430}},
    {kDriver, "cuMemsetD2D8Async", {222, 431}},
    {kDriver, "cuMemsetD2D16Async", {224, 432}},
    {kDriver, "cuMemsetD2D32Async", {226, 433}},
    // Synchronizations.
    {kRuntime, "cudaThreadSynchronize", {126}},
    {kRuntime, "cudaStreamSynchronize", {131, 239}},
    {kRuntime, "cudaEventSynchronize", {137}},
    {kRuntime, "cudaStreamWaitEvent", {147, 247}},
    {kRuntime, "cudaDeviceSynchronize", {165}},
    {kRuntime, "cudaExecutionCtxSynchronize", {534}},
    {kDriver, "cuCtxSynchronize", {17, 800}},
    {kDriver, "cuEventSynchronize", {121}},
    {kDriver, "cuStreamSynchronize", {126, 440}},
    {kDriver, "cuStreamWaitEvent", {295, 436}},
    // Stream capture, during which a launch runs nothing.
    {kRuntime, "cudaStreamBeginCapture", {315, 316}, Effect::kBeginsCapture},
    {kRuntime, "cudaStreamEndCapture", {319, 320}, Effect::kEndsCapture},
    {kRuntime, "cudaStreamBeginCaptureToGraph", {452, 453}, Effect::kBeginsCapture},
    {kDriver, "cuStreamBeginCapture", {495, 496, 539, 540}, Effect::kBeginsCapture},
    {kDriver, "cuStreamEndCapture", {497, 498}, Effect::kEndsCapture},
    {kDriver, "cuStreamBeginCaptureToGraph", {720, 721}, Effect::kBeginsCapture},
    // Allocations.
    {kRuntime, "cudaMalloc", {20}},
    {kRuntime, "cudaMallocPitch", {21}},
    {kRuntime, "cudaFree", {22}},
    {kRuntime, "cudaMallocArray", {23}},
    {kRuntime, "cudaFreeArray", {24}},
    {kRuntime, "cudaMallocHost", {25}},
    {kRuntime, "cudaFreeHost", {26}},
    {kRuntime, "cudaHostAlloc", {27}},
    {kRuntime, "cudaMalloc3D", {140}},
    {kRuntime, "cudaMalloc3DArray", {141}},
    {kRuntime, "cudaHostRegister", {152}},
    {kRuntime, "cudaHostUnregister", {153}},
    {kRuntime, "cudaMallocMipmappedArray", {192}},
    {kRuntime, "cudaFreeMipmappedArray", {194}},
    {kRuntime, "cudaMallocManaged", {206}, Effect::kAllocatesManaged},
    {kRuntime, "cudaMallocAsync", {373, 374}},
    {kRuntime, "cudaFreeAsync", {375, 376}},
    {kRuntime, "cudaMallocFromPoolAsync", {391, 392}},
    {kDriver, "cuMemAlloc", {29, 243}},
    {kDriver, "cuMemAllocPitch", {31, 244}},
    {kDriver, "cuMemFree", {33, 245}},
    {kDriver, "cuMemAllocHost", {37, 294}},
    {kDriver, "cuMemFreeHost", {38}},
    {kDriver, "cuMemHostAlloc", {39, 271}},
    {kDriver, "cuMemHostRegister", {301, 379}},
    {kDriver, "cuMemHostUnregister", {302}},
    {kDriver, "cuMemAllocManaged", {371}, Effect::kAllocatesManaged},
    {kDriver, "cuMemCreate", {549}, Effect::kMapsMemory},
    {kDriver, "cuMemRelease", {550}, Effect::kMapsMemory},
    {kDriver, "cuMemMap", {551}, Effect::kMapsMemory},
    {kDriver, "cuMemUnmap", {552}, Effect::kMapsMemory},
    {kDriver, "cuMemSetAccess", {553}, Effect::kMapsMemory},
    {kDriver, "cuMemAllocAsync", {598, 599}},
    {kDriver, "cuMemFreeAsync", {600, 601}},
    {kDriver, "cuMemAllocFromPoolAsync", {611, 612}},
    // The program's own control of the profiler.
    {kRuntime, "cudaProfilerStart", {171}, Effect::kResumes},
    {kRuntime, "cudaProfilerStop", {172}, Effect::kPauses},
    {kDriver, "cuProfilerStart", {308}, Effect::kResumes},
    {kDriver, "cuProfilerStop", {309}, Effect::kPauses},
    // Executable graphs.
    {kRuntime, "cudaGraphInstantiate", {310, 443}, Effect::kInstantiates},
    {kRuntime, "cudaGraphInstantiateWithFlags", {418}, Effect::kInstantiates},
    {kRuntime, "cudaGraphInstantiateWithParams", {436, 437}, Effect::kInstantiates},
    {kRuntime, "cudaGraphExecUpdate", {335}, Effect::kUpdatesExecutable},
    {kRuntime, "cudaGraphExecDestroy", {313}, Effect::kDestroysExecutable},
    {kDriver, "cuGraphInstantiate", {513, 578}, Effect::kInstantiates},
    {kDriver, "cuGraphInstantiateWithFlags", {643}, Effect::kInstantiates},
    {kDriver, "cuGraphInstantiateWithParams", {656, 657}, Effect::kInstantiates},
    {kDriver, "cuGraphExecUpdate", {561, 696}, Effect::kUpdatesExecutable},
    {kDriver, "cuGraphExecDestroy", {516}, Effect::kDestroysExecutable},
    // Graphs that are built by hand.
    {kDriver, "cuGraphClone", {523}, Effect::kClonesGraph},
    {kDriver, "cuGraphAddChildGraphNode", {525}, Effect::kAddsChildGraph},
    {kDriver, "cuGraphAddKernelNode", {502, 689}, Effect::kSetsNode},
    {kDriver, "cuGraphAddNode", {712, 723}, Effect::kSetsNode},
    {kDriver, "cuGraphKernelNodeSetParams", {521, 691}, Effect::kSetsNode},
    {kDriver, "cuGraphNodeSetParams", {713}, Effect::kSetsNode},
    {kDriver, "cuGraphExecKernelNodeSetParams", {538, 692}, Effect::kSetsNode},
    {kDriver, "cuGraphExecNodeSetParams", {714}, Effect::kSetsNode},
    {kDriver, "cuGraphAddMemcpyNode", {504}, Effect::kSetsNode},
    {kDriver, "cuGraphMemcpyNodeSetParams", {520}, Effect::kSetsNode},
    {kDriver, "cuGraphExecMemcpyNodeSetParams", {562}, Effect::kSetsNode},
    {kDriver, "cuGraphAddMemsetNode", {506}, Effect::kSetsNode},
    {kDriver, "cuGraphMemsetNodeSetParams", {508}, Effect::kSetsNode},
    {kDriver, "cuGraphExecMemsetNodeSetParams", {563}, Effect::kSetsNode},
    // Modules and libraries.
    {kDriver, "cuModuleLoad", {18}, Effect::kHandlesCode},
    {kDriver, "cuModuleLoadData", {19}, Effect::kHandlesCode},
    {kDriver, "cuModuleLoadDataEx", {20}, Effect::kHandlesCode},
    {kDriver, "cuModuleLoadFatBinary", {21}, Effect::kHandlesCode},
    {kDriver, "cuModuleUnload", {22}, Effect::kHandlesCode},
    {kDriver, "cuModuleGetFunction", {23}, Effect::kFindsCode},
    {kDriver, "cuLinkAddData", {363, 382}, Effect::kHandlesCode},
    {kDriver, "cuLibraryLoadData", {678}, Effect::kHandlesCode},
    {kDriver, "cuLibraryLoadFromFile", {679}, Effect::kHandlesCode},
    {kDriver, "cuLibraryUnload", {680}, Effect::kHandlesCode},
    {kDriver, "cuLibraryGetKernel", {681}, Effect::kFindsCode},
    {kDriver, "cuLibraryGetModule", {682}, Effect::kFindsCode},
    {kDriver, "cuKernelGetFunction", {683}, Effect::kFindsCode},
    // Teardown.
    {kRuntime, "cudaThreadExit", {123}, Effect::kEndsContext},
    {kRuntime, "cudaDeviceReset", {164}, Effect::kEndsContext},
    {kDriver, "cuCtxDestroy", {11, 322}, Effect::kEndsContext},
    {kDriver, "cuDevicePrimaryCtxReset", {389, 545}, Effect::kEndsContext},
});

static_assert(kApis.size() <= UINT8_MAX);

}  // namespace brick::ring

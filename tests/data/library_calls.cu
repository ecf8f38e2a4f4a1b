// Calls cuBLASLt and NCCL as far as they run without a GPU, and plays the rest of their part.
// Built with -DSTAND_IN, it is a libcublasLt that has only the logger.
#ifdef STAND_IN

#include <cstdio>

static void (*callback)(int, const char*, const char*);
static FILE* file = stdout;
static int mask;

extern "C" int cublasLtLoggerSetCallback(decltype(callback) given) { return callback = given, 0; }
extern "C" int cublasLtLoggerSetFile(FILE* given) { return file = given, 0; }
extern "C" int cublasLtLoggerSetMask(int given) { return mask = given, 0; }
extern "C" void Log(const char* line) {
  if ((mask & 2) == 0) return;
  if (file != nullptr) std::fprintf(file, "%s\n", line);
  if (callback != nullptr) callback(2, "cublasLtMatmul", line);
}

#else

#include <cublasLt.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <unistd.h>

#include <cstddef>
#include <cstdlib>
#include <string>

extern "C" __global__ void nvjet_tst_128x64_64x4_1x1_v_bz_TNN() {}
extern "C" __global__ void splitKreduce_kernel() {}
extern "C" __global__ void ncclDevKernel_Generic() {}

static cudaStream_t stream;
static void* library;

#define CALL(function, ...) \
  reinterpret_cast<decltype(&function)>(dlsym(library, #function))(__VA_ARGS__)

static nvtxDomainHandle_t Push(const char* domain_name, const char* name,
                               const nvtxPayloadData_t* payload = nullptr) {
  nvtxDomainHandle_t domain = nvtxDomainCreateA(domain_name);
  nvtxEventAttributes_t attributes{NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
  attributes.message.ascii = name;
  if (payload != nullptr) {
    attributes.payloadType = NVTX_PAYLOAD_TYPE_EXT;
    attributes.reserved0 = 1;
    attributes.payload.ullValue = reinterpret_cast<uintptr_t>(payload);
  }
  nvtxDomainRangePushEx(domain, &attributes);
  return domain;
}

// 1000 x 300 x 512, twice over.
static void Matmul(const std::string& order) {
  const auto log = [] {
    reinterpret_cast<void (*)(const char*)>(dlsym(library, "Log"))(
        "A=0X7F00 Adesc=[type=R_16BF rows=512 cols=1000 ld=512 batchCount=2] B=0X7F10 "
        "Bdesc=[type=R_16BF rows=512 "
        "cols=300 ld=512 batchCount=2] C=0X7F20 Cdesc=[type=R_32F rows=1000 cols=300 ld=1000 "
        "batchCount=2] D=0X7F20 "
        "Ddesc=[type=R_32F rows=1000 cols=300 ld=1000 batchCount=2] "
        "computeDesc=[computeType=COMPUTE_32F "
        "scaleType=R_32F transa=OP_T] algo=[algoId=66 tile=MATMUL_TILE_128x64] workSpace=0X0 "
        "workSpaceSizeInBytes=0 "
        "beta=1 outOfPlace=0 stream=0X0");
  };
  const bool has_range = order != "rangeless" && std::getenv("CUBLASLT_NVTX_LEVEL") != nullptr;
  nvtxDomainHandle_t domain = has_range ? Push("cuBLAS", "cublasLtMatmul") : nullptr;
  if (order != "after") log();
  nvjet_tst_128x64_64x4_1x1_v_bz_TNN<<<80, 128, 0, stream>>>();
  splitKreduce_kernel<<<8, 128, 0, stream>>>();
  // The pause lets the relay read the launches before the line.
  if (order == "after") usleep(50'000), log();
  if (has_range) nvtxDomainRangePop(domain);
}

// The real library logs its descriptors' text for a heuristic, which needs no device.
static void AskForHeuristic(const std::string&) {
  cublasLtHandle_t handle = nullptr;
  CALL(cublasLtCreate, &handle);
  cublasLtMatmulDesc_t operation;
  cublasLtMatrixLayout_t a, b, d;
  cublasLtMatmulPreference_t preference;
  const cublasOperation_t transposed = CUBLAS_OP_T;
  CALL(cublasLtMatmulDescCreate, &operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  CALL(cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_TRANSA, &transposed,
       sizeof(transposed));
  CALL(cublasLtMatrixLayoutCreate, &a, CUDA_R_16F, 64, 96, 64);
  CALL(cublasLtMatrixLayoutCreate, &b, CUDA_R_16F, 64, 128, 64);
  CALL(cublasLtMatrixLayoutCreate, &d, CUDA_R_16F, 96, 128, 96);
  CALL(cublasLtMatmulPreferenceCreate, &preference);
  cublasLtMatmulHeuristicResult_t result;
  int count = 0;
  CALL(cublasLtLoggerSetMask, 16);
  CALL(cublasLtMatmulAlgoGetHeuristic, nullptr, operation, a, b, d, d, preference, 1, &result,
       &count);
  nvjet_tst_128x64_64x4_1x1_v_bz_TNN<<<2, 128, 0, stream>>>();
}

static void EndGroup() {
  nvtxDomainHandle_t domain = Push("NCCL", "ncclGroupEnd");
  ncclDevKernel_Generic<<<1, 1, 0, stream>>>();
  nvtxDomainRangePop(domain);
}

// With no communicator, the real library still emits its payload.
static void AllReduceOnNothing(const std::string&) {
  constexpr int kFloat = 7;
  using AllReduce = int (*)(void*, void*, size_t, int, int, void*, void*);
  reinterpret_cast<AllReduce>(dlsym(library, "ncclAllReduce"))(nullptr, nullptr, 1000, kFloat, 0,
                                                               nullptr, nullptr);
  EndGroup();
}

// Four ranks: a gather of 1000 bytes each on its own, and two reductions in a group. A split
// communicator's payload has its parent's ranks.
static void Collectives(const std::string& what) {
  struct Payload {
    uint64_t communicator;
    int ranks;
    size_t bytes;
  };
  static const auto schema = [](const char* name, uint64_t type, uint64_t offset) {
    const nvtxPayloadSchemaEntry_t entries[] = {
        {0, NVTX_PAYLOAD_ENTRY_TYPE_UINT64, "NCCL communicator ID"},
        {0, type, name, nullptr, 0, offset}};
    const nvtxPayloadSchemaAttr_t attributes{
        NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES,
        nullptr,
        NVTX_PAYLOAD_SCHEMA_TYPE_STATIC,
        0,
        entries,
        2};
    return nvtxPayloadSchemaRegister(nvtxDomainCreateA("NCCL"), &attributes);
  };
  const Payload payload{0xc0ffee, 4, 1000};
  const nvtxPayloadData_t made{schema("No. of ranks", NVTX_PAYLOAD_ENTRY_TYPE_INT, 0),
                               sizeof(payload), &payload};
  const nvtxPayloadData_t sent{
      schema("Message size [bytes]", NVTX_PAYLOAD_ENTRY_TYPE_SIZE, offsetof(Payload, bytes)),
      sizeof(payload), &payload};
  nvtxRangePopPayload(Push("NCCL", what == "split" ? "ncclCommSplit" : "ncclCommInitRank"), &made,
                      1);
  nvtxDomainHandle_t domain = Push("NCCL", "ncclAllGather", &sent);
  ncclDevKernel_Generic<<<1, 1, 0, stream>>>();
  nvtxDomainRangePop(domain);
  for (int i = 0; i < 2; ++i) nvtxDomainRangePop(Push("NCCL", "ncclAllReduce", &sent));
  EndGroup();
}

// library_calls LIBRARY WHAT eager|graph: it does that three times.
int main(int, char** argv) {
  const std::string what = argv[2];
  const auto step = what == "heuristic"                        ? AskForHeuristic
                    : what == "nothing"                        ? AllReduceOnNothing
                    : what == "collectives" || what == "split" ? Collectives
                                                               : Matmul;
  if ((library = dlopen(argv[1], RTLD_NOW)) == nullptr) return 1;
  cudaStreamCreate(&stream);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  if (argv[3] == std::string("graph")) {
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    step(what);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&executable, graph, 0);
  }
  for (int i = 0; i < 3; ++i)
    executable != nullptr ? void(cudaGraphLaunch(executable, stream)) : step(what);
  return cudaDeviceSynchronize();
}

#endif

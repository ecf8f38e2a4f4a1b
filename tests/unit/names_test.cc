#include <gtest/gtest.h>

#include "cli/text/format.h"
#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/names/call_rules.h"
#include "collector/analysis/names/kind_rules.h"
#include "collector/analysis/summary/failure_harm.h"
#include "collector/base/environment.h"
#include "collector/base/figures.h"
#include "collector/base/utf8.h"
#include "collector/service/client/output_path.h"
#include "collector/trace/model/user_code.h"

namespace brick {
namespace {

using Pairs = std::vector<std::pair<std::string, std::string>>;

TEST(BrickNames, HaveIndexesAfterASeparatorOrALayersWord) {
  EXPECT_EQ(WithoutIndexes("model.layers.12.experts[3].fc1"), "model.layers.*.experts[*].fc1");
  EXPECT_EQ(WithoutIndexes("layer3.0.conv_3x3"), "layer*.*.conv_3x3");
  EXPECT_EQ(LayerIndexIn("stage.1.Block7.mlp"),
            (std::pair<std::string, std::string>("stage.1.Block", "7")));
  EXPECT_TRUE(NamesALayer("transformer.h.2 (GPT2Block)"));
  EXPECT_FALSE(NamesALayer("path.2") || NamesALayer("layers.2.mlp"));
}

TEST(KernelName, ShortFormKeepsWhatSaysWhatItDoes) {
  for (const auto& [name, expected] :
       Pairs{{"_Z7rmsnormPfPKfS1_", "rmsnorm"},
             {"_ZN8__main__5relaxB2v1B8cw51cXTLE5ArrayIdLi2EE", "relax"},
             {"_Z4gemvILb1EEvPfPKfS2_ii", "gemv<true>"},
             {"triton_poi_fused_add_0", "triton_poi_fused_add_0"},
             {"void a::(anonymous namespace)::f<c10::Half, (int)4>(int, c10::Half*)", "f<Half, 4>"},
             {"void at::native::vectorized_elementwise_kernel<4, at::native::BinaryFunctor<float, "
              "float, float, at::native::MulFunctor<float> >, std::array<char*, 3ul> >(int)",
              "vectorized_elementwise_kernel<MulFunctor, ...>"},
             {"void g<128, 4, "
              "at::gpu_kernel_impl<at::exp_cuda(at::Iter&)::{lambda()#2}::operator()() "
              "const::{lambda(float)#1}>(at::Iter&)::{lambda(int)#1}>(int)",
              "g<exp_cuda, ...>"},
             {"std::enable_if<((8)>(0)), void>::type ns::fused<8>(float*)", "fused<8>"},
             {"void cutlass::Kernel2<cutlass_80_tensorop_gemm_256x128_64x3_tn>(Params)",
              "cutlass::Kernel2<cutlass_80_tensorop_gemm_256x128_64x3_tn>"},
             {"void h<float, float, float, 512, true, 1, 2, 0>()",
              "h<float, float, float, 512, true, ...>"},
             {"", "(unnamed)"},
             {"unbalanced>>)", "unbalanced>>)"},
             {"_Znot_mangled", "_Znot_mangled"}}) {
    EXPECT_EQ(KernelName::Parse(name).Short(), expected);
  }
}

TEST(KernelName, OneTooLongToDemangleStillReads) {
  std::string name = "_ZN6thrust9transformI10SquareRootLi128E";
  for (int i = 0; i < 400; ++i) name += "5floatS1_";
  EXPECT_EQ(KernelName::Parse(name + "EEvv").Short(), "transform<SquareRoot, ...>");
}

TEST(KindRules, TheSpecificBeatsTheGeneral) {
  for (const auto& [name, kind] :
       Pairs{{"ampere_bf16_s16816gemm_bf16_128x128", "matmul"},
             {"sm90_xmma_fprop_implicit_gemm_f16", "convolution"},
             {"vllm::cross_device_reduce_1stage<half, 8>(int)", "communication"},
             {"void at::reduce_kernel<512, at::MeanOps<float> >(int)", "reduction"},
             {"void reshape_and_cache_flash_kernel<half>(int)", "kv_cache"},
             {"void cutlass::device_kernel<flash::FlashAttnFwdSm90<int> >(int)", "attention"},
             {"void multi_tensor_apply_kernel<Meta<4>, FusedAdamMathFunctor<float> >(int)",
              "optimizer"},
             {"void multi_tensor_apply_kernel<Meta<2>, CopyFunctor<float> >(int)", "elementwise"},
             {"fbgemm_gpu::jagged_index_select(int)", "indexing"},
             {"fused_moe_kernel", "moe"},
             {"triton_poi_fused_all_reduce_addmm_1", "elementwise"},
             {"finalizeMoeRoutingKernel", "moe"},
             {"flashinfer::BatchPrefillWithPagedKVCacheKernel", "attention"},
             {"upsample_bilinear2d_out_frame", "elementwise"},
             {"cub::detail::for_each::static_kernel", "elementwise"},
             {"per_token_group_quant_8bit", "quantization"},
             {"top_p_sampling_from_probs", "sampling"},
             {"void regular_fft<256u>(int)", "fft"},
             {"cusparse::csrmv_v3_kernel(int)", "sparse"},
             {"getrf_pivot", "solver"},
             {"_Z7rmsnormPfPKfS1_", "norm"},
             {"property_update", "other"}}) {
    EXPECT_EQ(NameOf(KindOf(KernelName::Parse(name))), kind) << name;
  }
}

TEST(BrickRules, CountersGoAndALayersIndexStays) {
  for (const auto& [name, expected] :
       Pairs{{"ProfilerStep#12", "ProfilerStep"},
             {"aten::mm, seq = 3, op_id = 7, sizes = [[2]]", "aten::mm"},
             {"step 12", "step"},
             {"train_iter_3", "train_iter"},
             {"layer_3", "layer_3"},
             {"Optimizer.step#SGD.step", "Optimizer.step#SGD.step"},
             {"request 17", "request *"},
             {"req17/prefill", "req*/prefill"},
             {"handle(request_id=a81Zk0)", "handle(request_id=*)"},
             {"chatcmpl-9b1deb4d3b7d4bad", "chatcmpl-*"},
             {"9b1deb4d-3b7d-4bad-9bdd-2b0d7b3dcb6d", "*"},
             {"tick 1767189312000", "tick *"},
             {"task_1234", "task_*"},
             {"task_2", "task_2"},
             {"01ARZ3NDEKTSV4RRFFQ69G5FAV", "*"},
             {"size 4294967296", "size 4294967296"},
             {"request_v2", "request_v2"},
             {"expert_id=7", "expert_id=7"},
             {"bucket 26214400", "bucket 26214400"},
             {"#4", "#4"},
             {"", "(unnamed)"}}) {
    EXPECT_EQ(BrickName(name), expected);
  }
}

TEST(BrickRules, PartsMatchInAnyCaseAndStyle) {
  const std::vector<std::pair<std::string, std::vector<std::string>>> cases = {
      {"norm",
       {"RmsNorm", "RMSNORM", "rms-norm", "LlamaRMSNorm_3", "aten::layer_norm", "model.norm",
        "post_attention_layernorm"}},
      {"attention",
       {"QkvProjection", "qkvprojection", "RoPE", "AttentionScore", "ATTENTION_SOFTMAX",
        "AttentionOutput", "OutputProjection", "model.layers.0.self_attn"}},
      {"ffn",
       {"GateProjection", "up_projection", "Activation", "DownProjection", "SwiGLU", "Qwen2MLP"}},
      {"embedding", {"Embedding", "LmHead", "lm_head"}},
      {"sampling", {"Sampling", "TopK", "top_p"}},
      {"kv_cache", {"KVCache"}},
      {"sparse", {"SpMV", "spmm"}},
      {"fft", {"FFT"}},
      {"solver", {"LU", "QR", "SVD", "aten::linalg_lu_factor"}},
      {"convolution", {"aten::convolution", "aten::conv2d", "nn.Module: Conv2d_1"}},
      {"",
       {"layer_0", "aten::linear", "nn.Module: ReLU_2", "aten::norm", "clip_grad_norm",
        "aten::normal_", "europe", "convert", "aten::matmul", ""}}};
  for (const auto& [part, names] : cases) {
    for (const std::string& name : names) {
      const std::optional<Category> found = PartNamedBy(name);
      EXPECT_EQ(found ? NameOf(*found) : "", part) << name;
    }
  }
}

TEST(CallRules, OnlyBlockingCallsAreSyncs) {
  EXPECT_EQ(KindOfCall("cuCtxSynchronize_v2"), CallKind::kSynchronize);
  EXPECT_EQ(KindOfCall("cudaEventQuery"), CallKind::kOther);
  EXPECT_EQ(KindOfCall("cudaStreamWaitEvent"), CallKind::kOther);
  EXPECT_EQ(KindOfCall("cudaLaunchHostFunc"), CallKind::kHostFunction);
  EXPECT_EQ(KindOfCall("cudaGraphAddMemcpyNode"), CallKind::kGraphSetup);
}

TEST(Text, NamesAreMadeSafeAndCutAtCharacters) {
  EXPECT_EQ(ValidUtf8("a\xff\xc3\xa9\xc3"), "a\ufffdé\ufffd");
  EXPECT_EQ(cli::Printable("\x1b[2J\xc2\x9b\né"), "?[2J??é");
  EXPECT_EQ(cli::Truncate("ééééééé", 6), "ééé...");
  EXPECT_EQ(cli::Truncate("vectorized_elementwise_kernel<MulFunctor, ...>", 36),
            "vectorized_eleme...<MulFunctor, ...>");
}

TEST(Text, NamesThatDifferAreCutApart) {
  const std::string stem = "cutlass_80_tensorop_s1688gemm_";
  EXPECT_EQ(
      cli::TruncateApart({stem + "128x128_tn_align4", stem + "128x128_nt_align4", "other"}, 30),
      (std::vector<std::string>{"cutlass_80_tensoro...tn_align4", "cutlass_80_tensoro...nt_align4",
                                "other"}));
}

TEST(Text, NumbersHaveThreeDigits) {
  EXPECT_EQ(FormatDuration(999), "999 ns");
  EXPECT_EQ(FormatDuration(999'600), "1.00 ms");
  EXPECT_EQ(FormatDuration(12'340'000'000), "12.3 s");
  EXPECT_EQ(FormatCount(1'234'567), "1,234,567");
}

TEST(OutputPath, ExpandsPatternsAndRefusesUnknownOnes) {
  setenv("BRICK_TEST_RANK", "3", 1);
  EXPECT_EQ(*ExpandOutput("", "/job", 7), "/job/run.pb");
  EXPECT_EQ(*ExpandOutput("none", "/job", 7), "");
  EXPECT_EQ(*ExpandOutput("/o/%p-%q{BRICK_TEST_RANK}-%%-%h", "/job", 7), "/o/7-3-%-" + HostName());
  EXPECT_EQ(*ExpandOutput(QuoteOutput("/50%p"), "/job", 7), "/50%p");
  for (const char* bad : {"%x", "%q{BRICK_TEST_UNSET}", "%q{open", "end%"}) {
    EXPECT_FALSE(ExpandOutput(bad, "/job", 7).ok()) << bad;
  }
}

TEST(Harm, AKernelForAnotherGpuIsExpectedOnlyWhenItIsLookedUp) {
  EXPECT_EQ(HarmOf("cuLibraryGetKernel", 209), Harm::kExpected);
  EXPECT_EQ(HarmOf("cudaLaunchKernel", 209), Harm::kLostWork);
}

TEST(UserCode, BricksOwnModuleIsToldFromOtherLibraries) {
  v1::Frame frame;
  frame.set_python(true);
  frame.set_file("/opt/brick/_torch/operators.py");
  EXPECT_TRUE(IsBricksOwn(frame) && !IsUserCode(frame));
  frame.set_file("/lib/python3.12/site-packages/torch/optim/adam.py");
  EXPECT_FALSE(IsBricksOwn(frame) || IsUserCode(frame));
}

TEST(ShortFunction, KeepsWhatAReaderLooksFor) {
  EXPECT_EQ(ShortFunction("void Model::Project<false>(float*, int)"), "Model::Project<false>");
  EXPECT_EQ(ShortFunction("Model::Attend(Layer const&)::{lambda()#3}::operator()() const"),
            "Model::Attend::{lambda#3}::operator()");
  EXPECT_EQ(
      ShortFunction("at::(anonymous namespace)::run<std::vector<int, std::allocator<int> > >(int)"),
      "at::run<...>");
  EXPECT_EQ(ShortFunction("a::operator<<(int)"), "a::operator<<");
  EXPECT_EQ(ShortFunction("main"), "main");
}

}  // namespace
}  // namespace brick

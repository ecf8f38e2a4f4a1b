#include "collector/analysis/kind_rules.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <deque>

namespace brick {
namespace {

using enum Category;

// Most rules see only the function and its namespaces, since template arguments name types and
// helpers of every kind. A generic launcher is known only by the functor among its arguments.
enum Subject { kFunction, kWithArguments };

struct Rule {
  Category kind;
  Subject subject;
  const char* pattern;  // Searched for in lower case. `~` is an end, or anything but a letter.
};

// The first match wins, so the specific comes before the general: an all-reduce is no reduction,
// and an implicit GEMM is a convolution. Rules name families of kernels.
constexpr auto kRules = std::to_array<Rule>({
    {kCommunication, kFunction,
     "nccl|rccl|nvshmem|all_?reduce|all_?gather|reduce_?scatter|all_?to_?all|cross_device_reduce|"
     "deep_ep|multimem|~sendrecv"},
    {kOptimizer, kWithArguments,
     "^[^<]*multi_tensor_apply.*(adam|sgd|lamb~|lambstage|adagrad|rmsprop|novograd|optimizer)"},
    {kIndexing, kFunction, "split_embedding|embedding_?bag"},
    {kOptimizer, kFunction, "adamw?~|~sgd~|adagrad|rmsprop|optimizer"},
    {kKvCache, kFunction,
     "kv_?cache|reshape_and_cache|concat_and_cache|(copy|swap)_blocks|append_?paged_?kv|"
     "(set|store)_\\w*kv~"},
    {kAttention, kFunction,
     "attention|attn|fmha|~mha~|~mla~|flash_?(fwd|bwd)|sdpa|rotary|~rope~|"
     "batch(prefill|decode)|merge_?states"},
    {kAttention, kWithArguments,
     "^[^<]*(cutlass|device_kernel).*(flash::|flash_?attn|fmha|attention)"},
    {kMoe, kFunction, "~moe~|moe_|fused_?moe|expert|topk_?(softmax|gating)|grouped_topk"},
    {kNorm, kFunction,
     "(layer|rms|batch|group|instance|l2)_?norm|~bn_(fw|bw)|gammabeta|rowwisemoments|"
     "~ln_(fwd|bwd)|~norm_kernel|computefusedparams"},
    {kElementwise, kFunction, "nchwtonhwc|nhwctonchw|scalepackedtensor|tensortransform"},
    {kConvolution, kFunction,
     "conv(olv|olution|[123]d|~)|[sdhi]\\d*cudnn|fprop|dgrad|wgrad|winograd|im2col|col2im|"
     "vol2col|(cask|cutlass)_cudnn|cudnn::(cnn|detail)|implicit_gemm|depthwise"},
    {kConvolution, kWithArguments, "^[^<]*cutlass.*(fprop|dgrad|wgrad|convolution)"},
    {kSparse, kFunction, "cusparse|spm[vm]|spgemm|sddmm|spsv|~(csr|coo|bsr)(mv|mm|sv|2|~)"},
    {kSolver, kFunction,
     "cusolver|getr[fsi]|potr[fsi]|geqr[f2]|gesvd|sye?vd|syevj|sytrd|or[mg]qr|trs[mv]|larf|laswp|"
     "cholesky|~(lu|qr|svd)~"},
    // FBGEMM is a library of much besides GEMMs.
    {kMatmul, kFunction,
     "(^|[^b])gemm|gemv|matmul|matvec|mul_mat|nvjet|xmma|splitk|~[bs]?mm~|addmm|marlin|machete|"
     "cublaslt|epilogue::|"
     "~dot_kernel|[sh]yrk|triton_tem_"},
    {kMatmul, kWithArguments, "^[^<]*cutlass.*gemm|cublasltepilogue|cublasgemv"},
    {kFft, kFunction, "fft|~dp(radix|real)|~sp(radix|real)"},
    {kQuantization, kFunction, "quant|qparam|fp8\\w*_to_|_to_\\w*fp8|cvt_fp\\d"},
    {kQuantization, kWithArguments, "^[^<]*elementwise.*(quantiz|_to_\\w*fp8|fp8\\w*_to_)"},
    {kSampling, kFunction,
     "sampl(e|ing|er)~|sampling|top_?[kp]|multinomial|sort|argmax|distribution_|curand|gumbel"},
    {kReduction, kFunction, "upsample_\\w*backward|triton_(red|per)_"},
    {kElementwise, kFunction, "triton_poi_|upsample|^[a-z:]*elementwise_kernel"},
    {kIndexing, kFunction,
     "~index|index_|indices|gather|scatter|embed|permute_(\\dd|pooled)|~take~|nonzero|bucketize"},
    {kReduction, kFunction,
     "reduc|softmax|scan|cumsum|pool|loss|criterion|cross_?entropy|histogram|~(sum|mean|nrm2)~|"
     "cub::|nvfuser_\\w*persistent"},
    {kElementwise, kFunction,
     "elementwise|pointwise|multi_tensor_apply|catarray|copy|fill|transpose|dropout|act_and_mul|"
     "silu|gelu|relu|s?w?iglu|sigmoid|tanh|activation|residual|bias|clamp|convert|~cast~|~pad|"
     "~(add|mul|scale)~|loop_\\w*fusion"},
});

const std::deque<RE2>& Patterns() {
  static const auto& patterns = *[] {
    auto* compiled = new std::deque<RE2>;
    for (const Rule& rule : kRules) {
      std::string pattern = rule.pattern;
      RE2::GlobalReplace(&pattern, "~", "(?:^|$|[^a-z])");
      compiled->emplace_back(pattern);
    }
    return compiled;
  }();
  return patterns;
}

}  // namespace

Category KindOf(const KernelName& name) {
  const std::string function = absl::AsciiStrToLower(name.function);
  const std::string with_arguments =
      absl::StrCat(function, "<", absl::AsciiStrToLower(name.template_arguments), ">");
  for (size_t i = 0; i < kRules.size(); ++i) {
    if (RE2::PartialMatch(kRules[i].subject == kFunction ? function : with_arguments,
                          Patterns()[i])) {
      return kRules[i].kind;
    }
  }
  return kOther;
}

}  // namespace brick

#include "collector/analysis/names/kind_rules.h"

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

struct KindRule {
  Category kind;
  Subject subject;
  const char* pattern;  // Searched for in lower case. `~` is an end, or anything but a letter.
};

// The first match wins, so the specific comes before the general: an all-reduce is no reduction,
// and an implicit GEMM is a convolution. Rules name families of kernels.
constexpr auto kKindRules = std::to_array<KindRule>({
    // Inductor also names a kernel after the GEMM or the collective whose result it goes on from.
    {kNorm, kFunction, "triton_(poi|red|per)_.*(layer|rms|batch|group)_norm"},
    // It names an RMS norm after its parts.
    {kNorm, kFunction, "triton_(red|per)_.*mean.*pow.*rsqrt"},
    {kReduction, kFunction, "triton_(red|per|spl)_"},
    {kElementwise, kFunction, "triton_(poi|for)_"},
    {kCommunication, kFunction,
     "nccl|rccl|msccl|nvshmem|all_?reduce|all_?gather|reduce_?scatter|all_?to_?all|"
     "cross_device_reduce|deep_ep|~ep::|(inter|intra)node(_ll)?::|multimem|~sendrecv|userbuffers|"
     "symmetric_memory"},
    // Composable Kernel has one entry point for all.
    {kAttention, kWithArguments, "^[^<]*~kentry<[^<]*fmha"},
    {kNorm, kWithArguments, "^[^<]*~kentry<[^<]*(layer|rms)norm"},
    {kMoe, kWithArguments, "^[^<]*~kentry<[^<]*moe"},
    {kMatmul, kWithArguments, "^[^<]*~kentry<[^<]*gemm"},
    {kOptimizer, kWithArguments,
     "^[^<]*multi_tensor_apply.*(adam|sgd|lamb~|lambstage|adagrad|rmsprop|novograd|optimizer)"},
    {kReduction, kWithArguments, "^[^<]*multi_tensor_apply.*l[2p]normfunctor"},
    {kIndexing, kFunction, "split_embedding|embedding_?bag|~jagged"},
    {kOptimizer, kFunction, "adamw?~|~sgd~|adagrad|rmsprop|optimizer"},
    {kAttention, kFunction, "(prefill|decode|attn|attention)_?with_?\\w*kv_?cache"},
    {kKvCache, kFunction,
     "kv_?cache|reshape_and_cache|concat_and_cache|(copy|swap)_blocks|append_?paged_?kv|"
     "(set|store)_\\w*kv~|~k_set_rows"},
    {kAttention, kFunction,
     "attention|attn|fmha|~m?mha~|~mla~|flash_?(fwd|bwd)|flash::|sdpa|rotary|~m?rope~|"
     "batch(prefill|decode)|merge_?states|dot_do_o|convert_dq|^_fwd_\\w*kernel_stage|delta_rule|"
     "~sage_(fwd|bwd)"},
    {kAttention, kWithArguments,
     "^[^<]*(cutlass|device_kernel).*(flash::|flash_?attn|fmha|attention)"},
    {kMoe, kFunction,
     "~moe~|moe_|fused_?moe|expert|topk_?(softmax|gating)|grouped_topk|expandinputrows"},
    {kNorm, kFunction,
     "(layer|rms|batch|group|instance|weight|l2)_?norm|~bn_(fw|bw)|gammabeta|rowwisemoments|"
     "~ln_(fwd|bwd)|~norm_(kernel|f\\d)|fusedparams|internalgradients|cucomputegradinput"},
    {kElementwise, kFunction,
     "nchwtonhwc|nhwctonchw|scalepackedtensor|tensortransform|addpadding|op_generic_tensor|"
     "(up|grid_)sample"},
    {kConvolution, kFunction,
     "conv(olv|olution|[123]d|~)|[sdhi]\\d*cudnn|fprop|dgrad|wgrad|winograd|im2col|col2im|"
     "vol2col|(cask|cutlass)_cudnn|cudnn::(cnn|detail)|implicit_gemm|depthwise|"
     "~igemm_(fwd|bwd|wrw)"},
    {kConvolution, kWithArguments, "^[^<]*cutlass.*(fprop|dgrad|wgrad|convolution)"},
    {kSparse, kFunction, "cusparse|spm[vm]|spgemm|sddmm|spsv|~(csr|coo|bsr)(mv|mm|sv|mat|2|~)"},
    {kSparse, kWithArguments, "~(csr|coo|bsr)m[vm]"},
    {kSolver, kFunction,
     "cusolver|getr[fsi]|potr[fsi]|geqr[f2]|gesvd|sye?vd|syevj|sytrd|or[mg]qr|trs[mv]|larf|laswp|"
     "cholesky|~(lu|qr|svd)~"},
    // FBGEMM is a library of much besides GEMMs.
    {kMatmul, kFunction,
     "(^|[^b])gemm|gemv|matmul|matvec|mul_mat|nvjet|xmma|splitk|~[bs]?mm~|addmm|marlin|machete|"
     "cublaslt|epilogue::|~dot_kernel|[sh]yrk|triton_tem_|^cijk_|lora_(shrink|expand)|~[bs]gmv~"},
    {kMatmul, kWithArguments, "^[^<]*cutlass.*gemm|cublasltepilogue|cublasgemv"},
    {kFft, kFunction, "fft|~dp(radix|real)|~sp(radix|real)"},
    {kFft, kWithArguments, "loadstore_modifier_t"},
    {kQuantization, kFunction, "quant|qparam|fp8\\w*_to_|_to_\\w*fp8|cvt_fp\\d|~amax_kernel"},
    {kQuantization, kWithArguments,
     "^[^<]*elementwise.*(quantiz|_to_\\w*fp8|fp8\\w*_to_)|^[^<]*~cast~.*fp8"},
    {kSampling, kFunction,
     "~sampl(ing|er)|~sample($| "
     "|_(tokens?|kernel|from|next|logits|recovered))|top_?[kp]|multinomial|argmax|distribution_|"
     "curand|gumbel|"
     "penalt(y|ies)"},
    {kElementwise, kFunction, "^[a-z:]*elementwise_kernel|for_each|cub::.*transform"},
    {kElementwise, kWithArguments, "^thrust::.*(parallel_for|transform)"},
    {kIndexing, kFunction,
     "~index|index_|indices|gather|scatter|embed|permute_(\\dd|pooled)|~take~|nonzero|bucketize|"
     "get_rows|sort|dynamic_(update_)?slice|deviceselect|compute_grad_weight|krn_partial"},
    {kReduction, kFunction,
     "reduc|soft_?max|scan|cumsum|pool|loss|criterion|cross_?entropy|histogram|"
     "~(a?sum|mean|nrm2|iamax|lpnorm)~|cub::|nvfuser_\\w*persistent"},
    {kElementwise, kFunction,
     "elementwise|pointwise|multi_tensor_apply|catarray|concat|co?py|fill|memset|transpose|dropout|"
     "act_and_mul|silu|gelu|relu|s?w?iglu|sigmoid|tanh|activation|residual|bias|clamp|convert|"
     "~cast~|~pad|~(add|sub|mul|multiply|div|divide|scal|scale|axpy_kernel|roll|flip|tri[ul])~|"
     "b(road)?cast|(un|bin)ary_(gated_)?op|loop_\\w*fusion|^wrapped_|eigenmetakernel|_gpu_dt_|"
     "^cupy_\\w+__|elemwise|(lstm|gru)_cell"},
});

// "ApplyAdamKernel" gives "apply_adam_kernel", in which a rule can find a whole word.
std::string SnakeCase(const std::string& name) {
  std::string words;
  for (size_t i = 0; i < name.size(); ++i) {
    const auto letter = static_cast<unsigned char>(name[i]);
    if (i > 0 && absl::ascii_isupper(letter) &&
        absl::ascii_islower(static_cast<unsigned char>(name[i - 1])))
      words += '_';
    words += absl::ascii_tolower(letter);
  }
  return words;
}

const std::deque<RE2>& Patterns() {
  static const auto& patterns = *[] {
    auto* compiled = new std::deque<RE2>;
    for (const KindRule& rule : kKindRules) {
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
  const std::string both_forms = absl::StrCat(function, " ", SnakeCase(name.function));
  for (size_t i = 0; i < kKindRules.size(); ++i) {
    if (RE2::PartialMatch(kKindRules[i].subject == kFunction ? both_forms : with_arguments,
                          Patterns()[i])) {
      return kKindRules[i].kind;
    }
  }
  return kOther;
}

}  // namespace brick

#include "collector/analysis/names/framework_names.h"

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <re2/re2.h>

#include <array>
#include <deque>

#include "collector/analysis/names/brick_rules.h"

namespace brick {
namespace {

// Patterns for a name's SpacedWords.
constexpr auto kStepNames = std::to_array<const char*>({
    // A program's own, torch.profiler's "ProfilerStep" and SGLang's "step[DECODE]".
    R"(^ (step|iter|iteration) )",
    R"( (step|iter|iteration|timestep)( \d+)? $)",
    R"(^ (batch|token|frame) (\d+ )?$)",
    // Lightning's "run_training_batch".
    R"( (run|train|training|test|eval) batch $)",
    // A loop over epochs and batches.
    R"(^ (epoch \d+ )?batch \d+ )",
    R"( (step|iter) \d+ epoch )",
    // TensorFlow and JAX.
    R"( step num \d+ )",
    R"(^ xla module )",
    // vLLM.
    R"(^ execute (\d+ )?context )",
    R"(^ execute model $)",
    R"(^ gpu model runner forward $)",
});

struct RoleRule {
  KernelRole role;
  Category kind;
  const char* pattern;  // Searched for in the short name, in any case.
};

// The first match wins.
constexpr auto kRoleRules = std::to_array<RoleRule>({
    {KernelRole::kUpdate, Category::kOptimizer, ""},
    // PyTorch's optimizers, unless they are fused, apply each operation to a list of tensors.
    {KernelRole::kUpdate, Category::kElementwise, "multi_tensor_apply"},
    {KernelRole::kConvolution, Category::kConvolution, ""},
    {KernelRole::kAttentionBackward, Category::kAttention,
     "bwd|backward|dot_do_o|convert_dq|cutlassB"},
    {KernelRole::kBackward, Category::kReduction, "bwd|backward"},
    // Positions are encoded before attention, with matmuls in between.
    {KernelRole::kNone, Category::kAttention, "rope|rotary"},
    // vLLM, FlashInfer, TensorRT-LLM and SGLang.
    {KernelRole::kDecodeAttention, Category::kAttention,
     "paged_attention_v\\d|BatchDecode|masked_multihead_attention|^_fwd_\\w*kernel_stage"},
    {KernelRole::kAttention, Category::kAttention, ""},
    {KernelRole::kSoftmax, Category::kReduction, "soft_?max"},
    {KernelRole::kTokenChoice, Category::kSampling, "argmax|multinomial|sampl|top_?p"},
    {KernelRole::kTokenChoice, Category::kReduction, "argmax"},
    // cuBLAS and llama.cpp.
    {KernelRole::kMatrixByVector, Category::kMatmul, "gemv|matvec|mul_mat_vec"},
    {KernelRole::kNone, Category::kMatmul, "dot_kernel"},
    {KernelRole::kMatrixByMatrix, Category::kMatmul, ""},
    {KernelRole::kExperts, Category::kMoe, ""},
    // cuDNN's elemWiseRNNcell and LSTM_elementWise_bp1, and PyTorch's gru_cell_forward.
    {KernelRole::kRecurrentCell, Category::kElementwise, "lstm|rnn|gru_"},
    // PyTorch's ReLU is a clamp.
    {KernelRole::kActivation, Category::kElementwise, "gelu|silu|relu|glu|clamp|act_and_mul|gated"},
    {KernelRole::kCacheAppend, Category::kKvCache, ""},
    {KernelRole::kCacheAppend, Category::kElementwise, "CatArray"},
    // PyTorch uses it for an embedding of at most 16 tokens.
    {KernelRole::kFewTokensLookup, Category::kIndexing, "indexSelectSmallIndex"},
});

}  // namespace

bool NamesAStep(absl::string_view brick_name) {
  static const auto& pattern = *new RE2(absl::StrJoin(kStepNames, "|"));
  if (NamesAnOperator(brick_name)) return false;
  const std::string words = SpacedWords(brick_name);
  // Megatron's `forward_step` and `backward_step` are those of one microbatch.
  return RE2::PartialMatch(words, pattern) && WithoutClass(brick_name) == brick_name &&
         !absl::StartsWith(brick_name, "megatron.core.") &&
         PartNamedBy(brick_name) != Category::kOptimizer && !NamesTheInput(brick_name) &&
         !absl::StrContains(words, " scheduler ");
}

std::string StepSeriesOf(const std::string& brick_name) {
  static const auto& varying = *new RE2(R"((?s)[ _]*[\[(:].*\d.*|\[[A-Z_]+\]$|[ _]*\d+(/\d+)?)");
  std::string name = brick_name;
  RE2::GlobalReplace(&name, varying, "");
  return name.empty() ? brick_name : name;
}

std::string XlaFunctionOf(absl::string_view brick_name) {
  static const auto& pattern = *new RE2(R"(^XlaModule:.*\bhlo_module=([^,#]+))");
  std::string function;
  RE2::PartialMatch({brick_name.data(), brick_name.size()}, pattern, &function);
  return function;
}

std::string ClassOfStep(absl::string_view range_name) {
  struct Form {
    RE2 pattern;
    const char* name;
  };
  // The first match wins.
  static const auto& forms = *new std::array<Form, 11>{{
      // vLLM counts the requests in their context, and those that generate.
      {RE2(R"(^execute_(?:\d+_)?context_0\D.*?generation_(\d+))"), R"(decode bs=\1)"},
      {RE2(R"(^execute_(?:\d+_)?context_\d.*generation_0\D)"), "prefill"},
      {RE2(R"(^execute_(?:\d+_)?context_\d.*generation_\d)"), "mixed"},
      // So does TensorRT-LLM.
      {RE2(R"(\b0 ctx reqs, (\d+) gen reqs)"), R"(decode bs=\1)"},
      {RE2(R"( ctx reqs, 0 gen reqs)"), "prefill"},
      {RE2(R"( ctx reqs, \d+ gen reqs)"), "mixed"},
      // SGLang's "step[DECODE bs=16]", and a program's own.
      {RE2(R"(^step\[MIXED\b)"), "mixed"},
      {RE2(R"((?i)(?:^|[^a-z])(?:prefill|extend)(?:$|[^a-z]))"), "prefill"},
      {RE2(R"((?i)(?:^|[^a-z])decode\b.*\b(?:bs|batch(?:_size)?)[ =:]+(\d+))"), R"(decode bs=\1)"},
      {RE2(R"((?i)(?:^|[^a-z])decode(?:$|[^a-z]))"), "decode"},
      {RE2(R"(^step\[(\w+)\b)"), R"(\1)"},
  }};
  std::string name;
  for (const Form& form : forms) {
    if (RE2::Extract({range_name.data(), range_name.size()}, form.pattern, form.name, &name)) break;
  }
  return name;
}

KernelRole RoleOf(Category kind, const std::string& short_name) {
  static const auto& patterns = *[] {
    auto* compiled = new std::deque<RE2>;
    for (const RoleRule& rule : kRoleRules)
      compiled->emplace_back(std::string("(?i)") + rule.pattern);
    return compiled;
  }();
  for (size_t i = 0; i < kRoleRules.size(); ++i) {
    if (kRoleRules[i].kind == kind && RE2::PartialMatch(short_name, patterns[i]))
      return kRoleRules[i].role;
  }
  return KernelRole::kNone;
}

}  // namespace brick

#include "collector/analysis/names/brick_rules.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <deque>
#include <vector>

#include "collector/analysis/names/name_ids.h"
#include "collector/trace/model/range_name.h"
#include "inject/layers/layer_name.h"

namespace brick {
namespace {

using enum Category;

struct Rule {
  Category part;
  // Each matches one or more whole words of a name, in lower case and run together: "rmsnorm"
  // matches RmsNorm, RMSNorm, rms_norm and LlamaRMSNorm.
  absl::string_view keywords;
};

// Where a name matches several, the first wins: `post_attention_layernorm` is a norm.
constexpr auto kRules = std::to_array<Rule>({
    {kCommunication, "nccl allreduce allgather reducescatter alltoall all2all"},
    // FBGEMM names a lookup after the optimizer that its backward pass applies.
    {kEmbedding, "splitembedding splitlookupfunction embeddinglookup"},
    {kOptimizer, "optimizer adam adamw sgd adagrad"},
    {kNorm,
     "rmsnorm layernorm batchnorm groupnorm instancenorm qnorm knorm qknorm finalnorm attnnorm "
     "attentionnorm ffnnorm prenorm postnorm"},
    {kKvCache, "kvcache reshapeandcache"},
    {kAttention,
     "attention attn selfattn qkv qkvprojection qproj kproj vproj oproj outputprojection rope "
     "rotary sdpa mha mla fmha"},
    {kMoe, "moe expert experts"},
    {kFfn,
     "ffn mlp feedforward gateprojection upprojection downprojection gateproj upproj downproj "
     "swiglu geglu activation siluandmul bertintermediate bertoutput"},
    {kEmbedding, "embedding embeddings embed lmhead wte"},
    {kSampling, "sampling sampler topk topp multinomial"},
    {kConvolution, "convolution conv"},
    {kQuantization, "quantization quantize dequantize"},
    {kSparse, "spmv spmm spgemm"},
    {kFft, "fft rfft ifft irfft fftn"},
    {kSolver, "lu qr svd cholesky eigh"},
});

// Names that are a part only when they stand alone: `aten::norm` and `grad_norm` are reductions.
constexpr auto kWholeNames = std::to_array<Rule>({
    {kNorm, "norm"},
    {kMatmul, "matmul gemm gemv"},
    {kSampling, "sample"},
    {kElementwise, "elementwise"},
    {kReduction, "reduction"},
    {kIndexing, "indexing"},
    {kCommunication, "communication"},
    {kSparse, "sparse"},
    {kSolver, "solver"},
});

constexpr size_t kLongestKeyword = 24;

using Ranks = absl::flat_hash_map<absl::string_view, size_t>;

template <size_t kSize>
const Ranks& RankKeywords(const std::array<Rule, kSize>& rules) {
  auto& ranks = *new Ranks;
  for (size_t rank = 0; rank < kSize; ++rank) {
    for (const absl::string_view word : absl::StrSplit(rules[rank].keywords, ' '))
      ranks[word] = rank;
  }
  return ranks;
}

struct Word {
  absl::string_view text;
  bool after_separator = false;
};

// "LlamaRMSNorm_3" gives Llama, RMS, Norm and 3.
absl::InlinedVector<Word, 16> SplitWords(absl::string_view name) {
  const auto at = [&](size_t i) {
    return static_cast<unsigned char>(i < name.size() ? name[i] : 0);
  };
  const auto goes_on = [&](size_t i) {
    const bool new_case = absl::ascii_isupper(at(i)) &&
                          (absl::ascii_islower(at(i - 1)) || absl::ascii_islower(at(i + 1)));
    return absl::ascii_isalnum(at(i)) && !new_case &&
           absl::ascii_isdigit(at(i)) == absl::ascii_isdigit(at(i - 1));
  };
  absl::InlinedVector<Word, 16> words;
  for (size_t i = 0; i < name.size();) {
    const size_t start = i++;
    if (!absl::ascii_isalnum(at(start))) continue;
    while (goes_on(i)) ++i;
    words.push_back({name.substr(start, i - start), !absl::ascii_isalnum(at(start - 1))});
  }
  return words;
}

void AppendInLowerCase(const Word& word, std::string& text) {
  for (const char letter : word.text) text += absl::ascii_tolower(static_cast<uint8_t>(letter));
}

enum Topic : size_t { kPass, kBackwardPass, kInput, kCompilation };
// Patterns for a name's spaced words, by Topic.
constexpr std::array kTopicPatterns = {
    " (forward|backward|closure|training step|nn module) ",
    " (backward|bwd|backprop) ",
    R"( (data ?load(er|ing)?|(load|next|get|fetch|read) (next )?(batch|data|input)s?|input pipeline|)"
    R"(iterator get next|data (iter|iterator|fetch)|dali) )",
    " (compile|compiling|compilation|nvrtc|autotune|autotuning) |^ jit $",
};

// Findings ask about the same names many times over, so each thread remembers the answers.
bool IsAbout(absl::string_view name, Topic topic) {
  constexpr size_t kMaxBytes = 1 << 20;
  static const auto& patterns = *new std::deque<RE2>(kTopicPatterns.begin(), kTopicPatterns.end());
  thread_local absl::flat_hash_map<std::string, std::bitset<kTopicPatterns.size()>> answers;
  thread_local size_t bytes = 0;
  if (const auto known = answers.find(name); known != answers.end()) return known->second[topic];
  if (bytes > kMaxBytes) {
    answers.clear();
    bytes = 0;
  }
  bytes += sizeof(std::string) + name.size();
  const std::string words = SpacedWords(name);
  auto& topics = answers[name];
  for (size_t i = 0; i < patterns.size(); ++i) topics[i] = RE2::PartialMatch(words, patterns[i]);
  return topics[topic];
}

// Calls `visit` with the start and the end of each index, such as the 3 in "layers.3.mlp".
void ForEachIndex(absl::string_view name, auto visit) {
  const auto at = [&](size_t i) {
    return static_cast<unsigned char>(i < name.size() ? name[i] : 0);
  };
  for (size_t end = 0; end < name.size(); ++end) {
    const size_t start = end;
    while (absl::ascii_isdigit(at(end))) ++end;
    if (end > start && start > 0 && !absl::ascii_isalpha(at(end)) &&
        (absl::StrContains(" _.[/-", name[start - 1]) || PrecedesALayerIndex({name.data(), start})))
      visit(start, end);
  }
}

// As in ProfilerStep#12.
absl::string_view WithoutCounter(absl::string_view name) {
  const size_t last = name.find_last_not_of("0123456789");
  const bool has_one =
      last != absl::string_view::npos && last + 1 < name.size() && name[last] == '#';
  return has_one ? absl::StripTrailingAsciiWhitespace(name.substr(0, last)) : name;
}

// Servers put the batch, or the step's number, in their ranges' names.
void WithoutBatch(std::string& name) {
  struct Form {
    const char* start;
    RE2 pattern;
    const char* plain;
  };
  static const auto& forms = *new std::array<Form, 4>{{
      // A module of SGLang or vLLM, as Python prints a dictionary.
      {"{'Module'", RE2(R"((?s)^\{'Module': '([^']+)'.*)"), R"(\1)"},
      // SGLang's "step[DECODE bs=16]".
      {"step[", RE2(R"((?s)^(step\[\w+) .*\]$)"), R"(\1])"},
      // vLLM's "execute_context_1(888)_generation_0(0)".
      {"execute_", RE2(R"((?s)^execute_(\d+_)?context_\d.*_generation_\d.*)"),
       "execute_context_generation"},
      // TensorRT-LLM's "[Executor] _forward_step 12: 4 ctx reqs, 9 gen reqs".
      {"[Executor] ", RE2(R"((?s)^(\[Executor\] \w+)( \d+)?:.*\d.*)"), R"(\1)"},
  }};
  for (const Form& form : forms) {
    if (name.starts_with(form.start)) RE2::Replace(&name, form.pattern, form.plain);
  }
}

}  // namespace

std::string SpacedWords(absl::string_view name) {
  std::string spaced = " ";
  spaced.reserve(2 * name.size() + 1);
  for (const Word& word : SplitWords(name)) {
    AppendInLowerCase(word, spaced);
    spaced += ' ';
  }
  return spaced;
}

std::string BrickName(absl::string_view range_name) {
  // "step 12" and "iter_3".
  static const auto& numbered =
      *new RE2(R"((?is)((?:^|[^a-z])(?:step|iter|iteration|epoch))[ _:=-]*\d+(?:$|:.*))");
  std::string name(WithoutCounter(RangeName(range_name).label()));
  WithoutBatch(name);
  if (std::ranges::any_of(name, absl::ascii_isdigit)) RE2::Replace(&name, numbered, R"(\1)");
  if (name.empty()) return range_name.empty() ? "(unnamed)" : std::string(range_name);
  return WithoutIds(name);
}

absl::string_view WithoutClass(absl::string_view brick_name) {
  static const auto& pattern = *new RE2(R"(\S+ \([_A-Z]\w*\))");
  return absl::EndsWith(brick_name, ")") &&
                 RE2::FullMatch({brick_name.data(), brick_name.size()}, pattern)
             ? brick_name.substr(0, brick_name.find(' '))
             : brick_name;
}

bool NamesALayer(absl::string_view brick_name) {
  return IsLayerName({brick_name.data(), brick_name.size()});
}

bool NamesAPass(absl::string_view brick_name) { return IsAbout(brick_name, kPass); }

bool NamesABackwardPass(absl::string_view brick_name) { return IsAbout(brick_name, kBackwardPass); }

std::vector<std::string> SplitAtIndexes(absl::string_view brick_name) {
  std::vector<std::string> parts;
  size_t done = 0;
  ForEachIndex(brick_name, [&](size_t start, size_t end) {
    parts.emplace_back(brick_name.substr(done, start - done));
    parts.emplace_back(brick_name.substr(start, end - start));
    done = end;
  });
  parts.emplace_back(brick_name.substr(done));
  return parts;
}

std::optional<std::pair<std::string, std::string>> LayerIndexIn(absl::string_view brick_name) {
  std::optional<std::pair<std::string, std::string>> first;
  ForEachIndex(brick_name, [&](size_t start, size_t end) {
    if (!first && PrecedesALayerIndex({brick_name.data(), start}))
      first.emplace(brick_name.substr(0, start), brick_name.substr(start, end - start));
  });
  return first;
}

bool NamesTheInput(absl::string_view brick_name) { return IsAbout(brick_name, kInput); }

bool NamesCompilation(absl::string_view brick_name) {
  return IsAbout(brick_name, kCompilation) && !absl::StrContains(brick_name, "torch.compile");
}

bool NamesAHostCollective(absl::string_view brick_name) {
  static const auto& pattern =
      *new RE2("^(MPI_(All|Barrier|Bcast|Gather|Reduce|Scatter|Sendrecv|Wait)|gloo:)");
  return RE2::PartialMatch({brick_name.data(), brick_name.size()}, pattern);
}

bool NamesAnOperator(absl::string_view brick_name) {
  constexpr auto kNamespaces = std::to_array<absl::string_view>(
      {"aten::", "prim::", "prims::", "c10d::", "autograd::", "torch::"});
  return brick_name == "record_param_comms" ||
         std::ranges::any_of(kNamespaces, [&](absl::string_view start) {
           return absl::StartsWith(brick_name, start);
         });
}

std::string WithoutIndexes(absl::string_view brick_name) {
  std::string plain;
  size_t done = 0;
  ForEachIndex(brick_name, [&](size_t start, size_t end) {
    absl::StrAppend(&plain, brick_name.substr(done, start - done), "*");
    done = end;
  });
  plain.append(brick_name.data() + done, brick_name.size() - done);
  return plain;
}

std::optional<Category> PartNamedBy(absl::string_view brick_name) {
  static const Ranks& ranks = RankKeywords(kRules);
  static const Ranks& whole_names = RankKeywords(kWholeNames);
  const auto words = SplitWords(brick_name);
  size_t best = kRules.size();
  for (size_t first = 0; first < words.size(); ++first) {
    std::string joined;
    for (size_t last = first; last < words.size() && joined.size() < kLongestKeyword; ++last) {
      AppendInLowerCase(words[last], joined);
      // ReLU is no LU factorisation.
      if (joined.size() <= 2 && !words[first].after_separator) continue;
      if (const auto rank = ranks.find(joined); rank != ranks.end()) {
        best = std::min(best, rank->second);
      }
    }
  }
  if (best < kRules.size()) return kRules[best].part;

  // The last part of a dotted path stands alone too: `model.norm`.
  std::string letters;
  const absl::string_view path = WithoutClass(brick_name);
  for (const Word& word : SplitWords(path.substr(path.rfind('.') + 1))) {
    if (word.text.front() > '9') AppendInLowerCase(word, letters);
  }
  const auto rank = whole_names.find(letters);
  return rank == whole_names.end() ? std::nullopt : std::optional(kWholeNames[rank->second].part);
}

}  // namespace brick

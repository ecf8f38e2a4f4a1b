#include "collector/analysis/step_classes.h"

#include <re2/re2.h>

#include <array>

namespace brick {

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

}  // namespace brick

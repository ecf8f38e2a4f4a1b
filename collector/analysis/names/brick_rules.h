// What a range's name says.
//
// Frameworks tell a profiler little besides names, so this folder holds what brick knows of those:
// of ranges here, of steps in framework_names.h, of kernels in kind_rules.h, and of CUDA calls in
// call_rules.h. The rules are tables, and a function here sees one name and no events. The words
// that results use are in category.h and vocabulary.h.
#pragma once

#include <absl/strings/string_view.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "collector/analysis/names/category.h"

namespace brick {

// The name without what changes from call to call: fields, counters and ids. A layer's index stays.
std::string BrickName(absl::string_view range_name);

// "LlamaRMSNorm_3" gives " llama rms norm 3 ".
std::string SpacedWords(absl::string_view name);

// "layers.3.mlp (Mlp)" gives "layers.3.mlp".
absl::string_view WithoutClass(absl::string_view brick_name);

// "layer_3", "model.layers.3", "layers.3 (Block)", "nn.Module: LlamaDecoderLayer_3".
bool NamesALayer(absl::string_view brick_name);
// "enumerate(DataLoader)", "next_batch".
bool NamesTheInput(absl::string_view brick_name);
// "compileKernel", "NVRTC". A region that was compiled earlier is none.
bool NamesCompilation(absl::string_view brick_name);
// A call in which the hosts of several ranks wait for each other: "MPI_Allreduce", "gloo:barrier".
bool NamesAHostCollective(absl::string_view brick_name);
// One of PyTorch's own operators or wrappers, which says little of where in a program it is.
bool NamesAnOperator(absl::string_view brick_name);

// Text and indexes in turn, with text first and last. An index follows a separator or a word such
// as `layer`, and no letter follows it: `conv1` and `conv3x3` have none.
std::vector<std::string> SplitAtIndexes(absl::string_view brick_name);

// "model.layers.*.mlp". A number that a letter follows, as in conv3x3, is no index.
std::string WithoutIndexes(absl::string_view brick_name);

// The part of the model that it names, if any, in any case and spelling style.
std::optional<Category> PartNamedBy(absl::string_view brick_name);

// A forward or a backward pass, which an optimizer may run as its closure.
bool NamesAPass(absl::string_view brick_name);
bool NamesABackwardPass(absl::string_view brick_name);

// "model.layers.3.mlp" gives "model.layers." and "3".
std::optional<std::pair<std::string, std::string>> LayerIndexIn(absl::string_view brick_name);

}  // namespace brick

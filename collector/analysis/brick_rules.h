// What a range's name says.
#pragma once

#include <absl/strings/string_view.h>

#include <optional>
#include <string>

#include "collector/analysis/category.h"

namespace brick {

// The name without what changes from call to call. A layer's index stays.
std::string BrickName(absl::string_view range_name);

// "layer_3", "model.layers.3", "nn.Module: LlamaDecoderLayer_3".
bool NamesALayer(absl::string_view brick_name);
// One iteration of a loop: "ProfilerStep", "step", "train_iter". An optimizer's step is none.
bool NamesAStep(absl::string_view brick_name);

// The part of the model that it names, if any, in any case and spelling style.
std::optional<Category> PartNamedBy(absl::string_view brick_name);

}  // namespace brick

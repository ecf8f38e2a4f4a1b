// What a kernel computes, by its name.
#pragma once

#include "collector/analysis/category.h"
#include "collector/analysis/kernel_names.h"

namespace brick {

Category KindOf(const KernelName& name);

}  // namespace brick

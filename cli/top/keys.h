// What each key does to the model.
#pragma once

#include <optional>

#include "cli/top/key.h"
#include "cli/top/model.h"

namespace brick::cli::top {

// What a key asks of the world outside the model.
struct Effect {
  bool quits = false;
  std::optional<Command> command = {};
};

Effect Press(Key key, Model& model);

}  // namespace brick::cli::top

// Shows on stderr how far a read has come, if that is a terminal and the read is long.
#pragma once

#include <chrono>
#include <mutex>
#include <string>

#include "collector/base/progress.h"

namespace brick::cli {

class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { Erase(); }

  // It may be called until this is destroyed. A share that goes back starts another pass.
  OnProgress For(const std::string& what);
  void Erase();

 private:
  std::mutex mutex_;  // Two passes may run side by side.
  std::chrono::steady_clock::time_point next_ =
      std::chrono::steady_clock::now() + std::chrono::milliseconds(500);
  bool is_shown_ = false;
};

}  // namespace brick::cli

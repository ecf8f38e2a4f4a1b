#include "cli/commands/progress_line.h"

#include <unistd.h>

#include <cstdio>
#include <utility>

namespace brick::cli {
namespace {

constexpr std::chrono::milliseconds kPeriod{100};
constexpr int kColumns = 40;

}  // namespace

OnProgress ProgressLine::For(const std::string& what) {
  if (isatty(STDERR_FILENO) != 1) return {};
  return [this, what, pass = 1, last = 0.0](double share) mutable {
    const std::lock_guard lock(mutex_);
    if (share < std::exchange(last, share)) ++pass;
    const auto now = std::chrono::steady_clock::now();
    if (now < next_) return;
    next_ = now + kPeriod;
    is_shown_ = true;
    const std::string text = what + (pass > 1 ? ", pass " + std::to_string(pass) : "") + ": " +
                             std::to_string(static_cast<int>(100 * share)) + "%";
    std::fprintf(stderr, "\r%-*s", kColumns, text.c_str());
  };
}

void ProgressLine::Erase() {
  if (std::exchange(is_shown_, false)) std::fprintf(stderr, "\r%*s\r", kColumns, "");
}

}  // namespace brick::cli

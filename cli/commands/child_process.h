// Runs a program as if brickctl were not in between.
#pragma once

#include <csignal>
#include <string>
#include <vector>

namespace brick::cli {

class ChildProcess {
 public:
  struct Outcome {
    int exit_status = 0;  // As a shell gives it: 128 + N after signal N; 126 or 127 if not started.
    bool killed = false;
    int start_error = 0;  // An errno value.
  };

  // Holds back the signals that are passed on. Construct it before any thread starts.
  ChildProcess();

  // Afterwards, signals act on brickctl again.
  Outcome Run(const std::vector<std::string>& command);

 private:
  sigset_t handled_{};
  sigset_t original_mask_{};
};

}  // namespace brick::cli

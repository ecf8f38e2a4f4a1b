// Runs a program as if brickctl were not in between.
#pragma once

#include <csignal>
#include <string>
#include <vector>

namespace brick::cli {

// Returns 0 if `program` can be run, as a path or from PATH, and otherwise an errno value.
int FindProgram(const std::string& program, std::string& path);

class ChildProcess {
 public:
  struct Outcome {
    int exit_status = 0;  // As a shell gives it: 128 + N after signal N.

    int start_error = 0;  // An errno value.
  };

  // Holds back the signals that are passed on. Construct it before any thread starts.
  ChildProcess();

  // Afterwards, signals act on brickctl again.
  Outcome Run(const std::string& path, const std::vector<std::string>& command);

 private:
  void StartWitness();
  bool WitnessGot(int signal) const;
  int Spawn(const std::string& path, std::vector<std::string> command, pid_t& child) const;

  sigset_t handled_{};
  sigset_t original_mask_{};
  int witness_socket_ = -1;
};

}  // namespace brick::cli

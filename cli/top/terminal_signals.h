// Keeps signals from leaving the terminal in full-screen mode.
#pragma once

#include <string>

namespace brick::cli::top {

// The signals that have come since the last time.
struct Signals {
  int fatal = 0;  // One that asks the process to end.
  bool suspend = false;
  bool resume = false;
};

// Call it before the terminal's modes are changed, and before ncurses would add its own handlers.
// A crash writes `farewell` to the terminal and restores its modes. Other signals are only noted,
// and make WakeFd readable. Until ReleaseSignals, what is written to the terminal as stderr is
// lost.
void CatchSignals(const std::string& farewell);
void ReleaseSignals();

int WakeFd();
void WakeUp();
Signals TakeSignals();

// Has `signal` do what it would have done, which is to end or to suspend the process.
void Obey(int signal);

}  // namespace brick::cli::top

// Takes a sequence of items through a row of stages, on several threads.
//
//   thread 1   [item 0: prepare][stage 0][stage 1][item 2: prepare][stage 0][stage 1]
//   thread 2   [item 1: prepare]         [stage 0][stage 1][item 3: prepare] [stage 0]
//
// Each stage sees the items one at a time and in order, so it needs no lock, and its result is that
// of a single thread. An item stays on one thread through all stages, so its data stays in one
// core's cache: moving rows between cores can cost as much as analysing them.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstddef>

namespace brick {

// The number of cores that this thread may run on, but at least 1 and at most `most`.
size_t CoresUpTo(size_t most);

// Calls `work` once for each number below `count`, on as many cores as there are.
void ForEachOnAllCores(size_t count, absl::FunctionRef<void(size_t)> work);

// Runs two pieces of work that share nothing that either changes, on two cores if there are two.
void SideBySide(absl::FunctionRef<void()> one, absl::FunctionRef<void()> other);

// The same for two pieces of similar size, such as reading two runs. Each may use only half of the
// cores, because sharing one piece among more cores adds the cost of moving its data between them.
void OnHalvesOfTheCores(absl::FunctionRef<void()> one, absl::FunctionRef<void()> other);

class Turn {
 public:
  // Calls `take_item` on each of up to `threads` threads, this one included, until it returns
  // false. What it throws on any thread stops the others, and is thrown here.
  static void TakeAll(size_t threads, absl::FunctionRef<bool(Turn& turn)> take_item);

  // Runs the item's next stage, once the item before has left that stage. All items must take the
  // same stages, except that one for which `take_item` returns false may stop after the first.
  void Stage(absl::FunctionRef<void()> work);
  size_t thread() const { return thread_; }

 private:
  struct Shared;

  Turn(Shared& shared, size_t thread);

  Shared& shared_;
  const size_t thread_;
  size_t item_ = 0;
  size_t stage_ = 0;
};

}  // namespace brick

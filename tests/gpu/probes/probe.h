// A probe asks one question of the driver or CUPTI, and runs twice. With the observer injected, it
// prints the answer as `fact:` lines. With brick injected, its `launched:` lines say how many
// kernels the report must have in each brick.
#pragma once

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdarg>
#include <cstring>

#include "clients/observer.h"
#include "program.h"

using probe::Event;
using probe::Events;
using probe::Kind;
using probe::TakeEvents;

extern "C" __global__ void tick(int* out, int value) {
  if (out != nullptr) *out = value;
}

constexpr int kTickValue = 1234;

inline void Tick(const char* brick, int count = 1) {
  const cudaStream_t stream = Stream();
  const Range range(brick);
  for (int i = 0; i < count; ++i) tick<<<1, 1, 0, stream>>>(nullptr, kTickValue);
  CHECK(cudaGetLastError());
}

inline void Replay(const char* brick, cudaGraphExec_t executable) {
  const Range range(brick);
  CHECK(cudaGraphLaunch(executable, Stream()));
  Wait();
}

__attribute__((format(printf, 1, 2))) inline void Fact(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  std::printf("fact: ");
  std::vprintf(format, arguments);
  std::printf("\n");
  std::fflush(stdout);
  va_end(arguments);
}

// `path` is the bricks from the outermost, as in "outer/inner".
inline void Launched(const char* path, long count) {
  std::printf("launched: %ld %s\n", count, path);
}

inline bool Matches(const Event& event, Kind kind, const char* part_of_name) {
  return event.kind == kind && std::strstr(event.name, part_of_name) != nullptr;
}

inline const Event* Find(Events events, Kind kind, const char* part_of_name = "") {
  for (const Event& event : events) {
    if (Matches(event, kind, part_of_name)) return &event;
  }
  return nullptr;
}

inline int Count(Events events, Kind kind, const char* part_of_name = "") {
  int count = 0;
  for (const Event& event : events) count += Matches(event, kind, part_of_name);
  return count;
}

inline const Event* FindNode(Events events, Kind kind, uint64_t node) {
  for (const Event& event : events) {
    if (event.kind == kind && event.node == node) return &event;
  }
  return nullptr;
}

// How many kernel records have the id of a node that one of `announcements` made.
inline int KernelsOfNodes(Events records, Events announcements) {
  int count = 0;
  for (const Event& event : records) {
    count += event.kind == Kind::kKernel &&
             (FindNode(announcements, Kind::kNodeCreated, event.node) != nullptr ||
              FindNode(announcements, Kind::kNodeCloned, event.node) != nullptr);
  }
  return count;
}

// Null if this driver lacks it.
template <typename Function>
Function* Driver(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name));
}

// For a question whose answer may be a crash, or a hang that ends in SIGALRM.
template <typename Attempt>
void Survive(const char* what, Attempt attempt) {
  const pid_t child = fork();
  if (child == 0) {
    attempt();
    std::_Exit(0);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) != child) std::exit(1);
  if (!WIFSIGNALED(status)) {
    if (WEXITSTATUS(status) != 0) std::exit(1);
  } else if (WTERMSIG(status) == SIGALRM) {
    Fact("%s hangs", what);
  } else {
    Fact("%s ends the program with signal %d", what, WTERMSIG(status));
  }
}

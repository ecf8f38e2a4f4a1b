// brick starts its helpers through a child with no exit signal, which qemu-user refuses to make.
// scripts/check-aarch64 preloads this, to give that child the usual signal.
#include <sched.h>

#include <csignal>

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" int __clone(int (*function)(void*), void* stack, int flags, void* argument, ...) {
  return clone(function, stack, flags | SIGCHLD, argument);
}

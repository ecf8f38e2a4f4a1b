// brick starts its helpers through a child with no exit signal, which qemu-user refuses to make.
// scripts/check-aarch64 preloads this, to give that child the usual signal.
#include <sched.h>

#include <csignal>

// The threads of glibc 2.28 come through here too, with the last three arguments.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" int __clone(int (*function)(void*), void* stack, int flags, void* argument,
                       pid_t* parent_id, void* storage, pid_t* child_id) {
  return clone(function, stack, (flags & CLONE_VFORK) != 0 ? flags | SIGCHLD : flags, argument,
               parent_id, storage, child_id);
}

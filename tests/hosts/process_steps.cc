// Steps that do what processes do to a profiler: fork, exec, die, close and wait.
#include <cuda_runtime_api.h>
#include <nvtx3/nvToolsExt.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "steps.h"

namespace host {
namespace {

void Reap(pid_t child) {
  int status = -1;
  Expect(waitpid(child, &status, 0) == child && status == 0, "the child to exit with 0");
}

// The child goes on with the next steps, and the parent does them after it.
void Fork(const Arguments& /*arguments*/) {
  if (const pid_t child = fork(); child != 0) Reap(child);
}

// Prints how many kernels it launched.
void ForkUnderLoad(const Arguments& arguments) {
  std::atomic<int64_t> launched = 0;
  std::jthread load([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); launched += 100) {
      Flood(100);
      nvtxNameOsThreadA(1, "takes the control lock");
    }
  });
  for (int64_t i = 0; i < arguments.Number(0); ++i) {
    const pid_t child = fork();
    if (child == 0) {
      nvtxNameOsThreadA(2, "child");
      nvtxRangePushA("in_child");
      nvtxRangePop();
      std::exit(0);
    }
    Reap(child);
  }
  while (launched == 0) std::this_thread::yield();
  load.request_stop();
  load.join();
  std::puts(std::to_string(launched).c_str());
}

// No CUDA call has been made, and another thread is busy with ranges. Each child launches 7
// kernels.
void ForkBeforeCuda(const Arguments& arguments) {
  nvtxMarkA("forking");
  const std::jthread load([](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      nvtxRangePushA("load");
      nvtxNameOsThreadA(1, "takes the control lock");
      nvtxRangePop();
    }
  });
  for (int64_t i = 0; i < arguments.Number(0); ++i) {
    const pid_t child = fork();
    if (child == 0) {
      Flood(7);
      cudaDeviceSynchronize();
      std::exit(0);
    }
    Reap(child);
  }
}

// As a server does, it ends its work on Ctrl-C. Prints how many kernels it launched.
void FloodUntilInterrupt(const Arguments& /*arguments*/) {
  static std::atomic<bool> interrupted = false;
  std::signal(SIGINT, [](int) { interrupted = true; });
  int64_t launched = 0;
  for (; !interrupted; launched += 70) Flood(70);
  std::puts(std::to_string(launched).c_str());
}

// As a daemon does, it closes every descriptor and opens files. New threads then take stacks.
void ReuseDescriptors(const Arguments& /*arguments*/) {
  closefrom(STDERR_FILENO + 1);
  std::array<int, 16> files{};
  for (int& file : files) {
    file = memfd_create("own", 0);
    Expect(pwrite(file, "own", 3, 0) == 3, "a file");
  }
  std::array<std::jthread, 8> threads;
  for (std::jthread& thread : threads) thread = std::jthread([] { Flood(7); });
  threads = {};
  for (const int file : files)
    Expect(lseek(file, 0, SEEK_CUR) == 0 && lseek(file, 0, SEEK_END) == 3, "untouched files");
}

void WaitForTest(const Arguments& /*arguments*/) {
  std::puts("waiting");
  while (std::getchar() != '\n' && std::feof(stdin) == 0) {
  }
}

void ExpectNoChildren(const Arguments& /*arguments*/) {
  Expect(waitpid(-1, nullptr, WNOHANG | __WALL) < 0 && errno == ECHILD, "no children");
}

// Prints those lines of /proc/self/FILE that hold a text.
void PrintOwn(const Arguments& arguments) {
  std::ifstream file("/proc/self/" + arguments[0]);
  for (std::string line; std::getline(file, line);) {
    if (line.find(arguments[1]) != std::string::npos) std::puts(line.c_str());
  }
}

}  // namespace

Steps ProcessSteps() {
  return {
      {"sleep",
       [](const Arguments& a) {
         std::this_thread::sleep_for(std::chrono::milliseconds(a.Number(0)));
       }},
      {"exit", [](const Arguments& a) { std::exit(static_cast<int>(a.Number(0))); }},
      {"_exit", [](const Arguments& a) { _exit(static_cast<int>(a.Number(0))); }},
      {"pthread_exit", [](const Arguments&) { pthread_exit(nullptr); }},
      {"raise", [](const Arguments& a) { std::raise(static_cast<int>(a.Number(0))); }},
      {"exec_cat", [](const Arguments&) { execlp("cat", "cat", nullptr); }},
      {"chdir", [](const Arguments& a) { Expect(chdir(a[0].c_str()) == 0, "a folder"); }},
      {"close_all", [](const Arguments&) { closefrom(STDERR_FILENO + 1); }},
      {"forbid_sigchld", [](const Arguments&) { std::signal(SIGCHLD, [](int) { _exit(71); }); }},
      {"getenv",
       [](const Arguments& a) {
         const char* value = std::getenv(a[0].c_str());
         std::puts(value != nullptr ? value : "(unset)");
       }},
      {"fork", Fork},
      {"fork_under_load", ForkUnderLoad},
      {"fork_before_cuda", ForkBeforeCuda},
      {"flood_until_interrupt", FloodUntilInterrupt},
      {"reuse_descriptors", ReuseDescriptors},
      {"wait", WaitForTest},
      {"no_children", ExpectNoChildren},
      {"print_own", PrintOwn},
  };
}

}  // namespace host

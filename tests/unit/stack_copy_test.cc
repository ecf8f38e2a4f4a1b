#include "collector/code/stack_copy.h"

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <ucontext.h>

#include <filesystem>

// On aarch64 these functions sign the return addresses that they save, as most of Ubuntu's and
// RHEL's do.
#ifdef __aarch64__
#define SIGNS_ITS_RETURN [[gnu::noinline, gnu::target("branch-protection=pac-ret")]]
#else
#define SIGNS_ITS_RETURN [[gnu::noinline, gnu::no_sanitize_address]]
#endif

namespace brick::code {
namespace {

struct OwnStack {
  ucontext_t context;
  std::vector<uint64_t> returns;  // Innermost first.
  std::string bytes;
  uint64_t program_counter;
  uint64_t stack_pointer;
};

SIGNS_ITS_RETURN void CopyOwnStack(OwnStack& stack, int depth, const char* end) {
  if (depth > 0) {
    CopyOwnStack(stack, depth - 1, end);
  } else {
    getcontext(&stack.context);
#ifdef __aarch64__
    stack.program_counter = stack.context.uc_mcontext.pc;
    stack.stack_pointer = stack.context.uc_mcontext.sp;
#else
    stack.program_counter = static_cast<uint64_t>(stack.context.uc_mcontext.gregs[REG_RIP]);
    stack.stack_pointer = static_cast<uint64_t>(stack.context.uc_mcontext.gregs[REG_RSP]);
#endif
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    for (const auto* byte = reinterpret_cast<const char*>(stack.stack_pointer); byte < end; ++byte)
      stack.bytes.push_back(*byte);
  }
  stack.returns.push_back(reinterpret_cast<uint64_t>(__builtin_return_address(0)));
}

TEST(StackCopy, GivesTheReturnAddressesWithoutTheirSignatures) {
  OwnStack stack{};
  CopyOwnStack(stack, 3, static_cast<const char*>(__builtin_frame_address(0)));
  Dl_info program{};
  ASSERT_NE(dladdr(reinterpret_cast<void*>(&CopyOwnStack), &program), 0);
  const auto base = reinterpret_cast<uint64_t>(program.dli_fbase);
  LoadedObjects objects;
  objects.Add({std::filesystem::read_symlink("/proc/self/exe"), "", base, base + (1U << 30), base});

  const std::vector<uint64_t> frames = StackCopyUnwinder(objects).Unwind(
      {stack.program_counter, stack.stack_pointer, stack.bytes}, 0);
  ASSERT_GT(frames.size(), stack.returns.size());
  EXPECT_THAT(std::vector(frames.begin() + 1, frames.begin() + 1 + std::ssize(stack.returns)),
              testing::ElementsAreArray(stack.returns));
}

}  // namespace
}  // namespace brick::code

// launch_bytes TRACE: codes a real trace's kernels and their launches alone, with their real
// jitter. Prints how many kernels there are, and the bytes of their columns.
#include <cstdio>

#include "collector/analysis/call_rules.h"
#include "collector/import/open_trace.h"
#include "proto/batch_builder.h"

namespace brick {
namespace {

class LaunchFilter final : public EventSink {
 public:
  LaunchFilter(const Dictionary& dictionary, BatchBuilder& builder, size_t& kernels)
      : dictionary_(dictionary), builder_(builder), kernels_(kernels) {}

  void On(const Call& call) override {
    const CallKind kind = KindOfCall(dictionary_.string(call.name));
    if (kind != CallKind::kKernelLaunch && kind != CallKind::kGraphLaunch) return;
    builder_.events().calls.push_back(call);
    builder_.CutIfFull();
  }

  void On(const Work& work) override {
    const v1::Shape* shape = dictionary_.shape(work.shape);
    if (shape == nullptr || shape->type() != v1::Shape::TYPE_KERNEL) return;
    ++kernels_;
    builder_.events().works.push_back(work);
    builder_.CutIfFull();
  }

 private:
  const Dictionary& dictionary_;
  BatchBuilder& builder_;
  size_t& kernels_;
};

int Main(const char* path) {
  const absl::StatusOr<RunReader> run = OpenTrace(path);
  if (!run.ok()) {
    std::fprintf(stderr, "%s\n", std::string(run.status().message()).c_str());
    return 2;
  }
  size_t kernels = 0;
  size_t bytes = 0;
  BatchBuilder builder([&](const v1::Batch& batch) { bytes += batch.ByteSizeLong(); });
  run->ReadEvents([&](size_t /*stream*/, const Dictionary& dictionary) {
    return std::make_unique<LaunchFilter>(dictionary, builder, kernels);
  });
  builder.Cut();
  std::printf("%zu %zu\n", kernels, bytes);
  return 0;
}

}  // namespace
}  // namespace brick

int main(int argc, char** argv) { return argc == 2 ? brick::Main(argv[1]) : 2; }

// launch_bytes TRACE eager|graph: codes a real trace's kernels and their launches alone, with their
// real jitter. With `graph`, each 512 of them are the nodes of one launch. Prints how many kernels
// there are, and the bytes of their columns.
#include <cstdio>
#include <string_view>

#include "collector/analysis/names/call_rules.h"
#include "collector/trace/import/open_trace.h"
#include "collector/trace/model/batch_builder.h"

namespace brick {
namespace {

class LaunchFilter final : public EventSink {
 public:
  LaunchFilter(const Dictionary& dictionary, BatchBuilder& builder, bool as_graph, int64_t& kernels)
      : dictionary_(dictionary), builder_(builder), as_graph_(as_graph), kernels_(kernels) {}

  void On(const Call& call) override {
    const CallKind kind = KindOfCall(dictionary_.string(call.name));
    if (as_graph_ || (kind != CallKind::kKernelLaunch && kind != CallKind::kGraphLaunch)) return;
    builder_.events().calls.push_back(call);
    builder_.CutIfFull();
  }

  void On(const Work& work) override {
    const v1::Shape* shape = dictionary_.shape(work.shape);
    if (shape == nullptr || shape->type() != v1::Shape::TYPE_KERNEL) return;
    builder_.events().works.push_back(as_graph_ ? AsNode(work) : work);
    ++kernels_;
    builder_.CutIfFull();
  }

 private:
  Work AsNode(Work work) {
    constexpr int64_t kNodes = 512;
    work.correlation = 1 + kernels_ / kNodes;
    work.graph_node = (int64_t{1} << 32) + kernels_ % kNodes;
    work.node_scope = work.node_invocation = work.node_stack =
        static_cast<EntryId>(1 + kernels_ % kNodes);
    if (kernels_ % kNodes == 0) {
      builder_.events().calls.push_back(
          {.start_ns = work.start_ns, .end_ns = work.end_ns, .correlation = work.correlation});
    }
    return work;
  }

  const Dictionary& dictionary_;
  BatchBuilder& builder_;
  bool as_graph_;
  int64_t& kernels_;
};

int Main(const char* path, std::string_view mode) {
  const absl::StatusOr<RunReader> run = OpenTrace(path);
  if (!run.ok()) {
    std::fprintf(stderr, "%s\n", std::string(run.status().message()).c_str());
    return 2;
  }
  int64_t kernels = 0;
  size_t bytes = 0;
  BatchBuilder builder([&](const v1::Batch& batch) { bytes += batch.ByteSizeLong(); });
  run->ReadEvents([&](size_t /*stream*/, const Dictionary& dictionary) {
    return std::make_unique<LaunchFilter>(dictionary, builder, mode == "graph", kernels);
  });
  builder.Cut();
  std::printf("%ld %zu\n", kernels, bytes);
  return 0;
}

}  // namespace
}  // namespace brick

int main(int argc, char** argv) { return argc == 3 ? brick::Main(argv[1], argv[2]) : 2; }

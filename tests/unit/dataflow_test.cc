#include "collector/analysis/dataflow/dataflow.h"

#include <gmock/gmock.h>

#include <array>
#include <map>
#include <optional>
#include <random>

#include "collector/analysis/dataflow/last_writers.h"
#include "recording.h"
#include "tensor.pb.h"

namespace brick {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

constexpr uint64_t kA = uint64_t{1} << 40;
constexpr uint64_t kB = 2 * kA;
constexpr uint64_t kC = 3 * kA;
constexpr int64_t kBytes = 96;

// Runs of copies within a device.
class DataflowOfCopies : public InTemporaryFolder {
 protected:
  DataflowOfCopies() { builder().mutable_process().set_dataflow(true); }

  void Allocate(uint64_t address, int64_t operation = MemoryEvent::kAllocation) {
    now_ns_ += 10;
    builder().events().memory.push_back({.start_ns = now_ns_,
                                         .end_ns = now_ns_,
                                         .operation = operation,
                                         .address = static_cast<int64_t>(address),
                                         .bytes = kBytes});
  }

  void Copy(uint64_t to, uint64_t from) {
    recording_.AddLaunch(++correlation_, now_ns_ += 10, {}, "cudaMemcpyAsync");
    builder().events().calls.back().invocation = Addresses(to, from);
    recording_.AddWork(correlation_, now_ns_ + 1, now_ns_ + 2, "");
  }

  void CaptureCopy(uint64_t to, uint64_t from) {
    recording_.AddLaunch(++correlation_, now_ns_ += 10, {}, "cudaMemcpyAsync");
    builder().events().calls.back().invocation = nodes_.emplace_back(Addresses(to, from));
    builder().events().calls.back().captured = true;
  }

  void Replay() {
    recording_.AddLaunch(++correlation_, now_ns_ += 10, {}, "cudaGraphLaunch");
    for (const EntryId& node : nodes_) {
      now_ns_ += 10;
      recording_.AddWork(correlation_, now_ns_, now_ns_ + 1, "");
      builder().events().works.back().graph_node = &node - nodes_.data() + 1;
      builder().events().works.back().node_invocation = node;
    }
  }

  void Log(const std::string& name, uint64_t address, const char* skipped = "") {
    v1::Tensor tensor;
    tensor.set_type(v1::Tensor::TYPE_BF16);
    tensor.add_shape(4);
    tensor.add_shape(12);
    tensor.set_count(48);
    tensor.set_address(address);
    tensor.set_on_device(true);
    tensor.set_skipped(skipped);
    tensor.set_in_capture(*skipped != '\0');
    now_ns_ += 10;
    builder().events().notes.push_back({.start_ns = now_ns_,
                                        .end_ns = now_ns_,
                                        .type = Note::kTensor,
                                        .name = builder().dictionary().StringId(name),
                                        .content = tensor.SerializeAsString()});
  }

  v1::Dataflow Graph() {
    for (Work& work : builder().events().works) work.bytes = kBytes;
    recording_.Write();
    const absl::StatusOr<RunReader> run = OpenTrace("run.pb");
    DataflowRequest request;
    request.whole_run = true;
    const absl::StatusOr<v1::Dataflow> graph = BuildDataflow(run.value(), request);
    return graph.value();
  }

 private:
  BatchBuilder& builder() { return recording_.builder; }

  EntryId Addresses(uint64_t to, uint64_t from) {
    v1::Invocation invocation;
    invocation.set_destination(to);
    invocation.set_source(from);
    return builder().dictionary().InvocationId(invocation);
  }

  Recording recording_;
  int64_t now_ns_ = 0;
  int64_t correlation_ = 0;
  std::vector<EntryId> nodes_;
};

// "0 > 1 name", with "in" and "out" for the graph's ends.
std::vector<std::string> EdgesOf(const v1::Dataflow& graph) {
  const auto name = [&](uint32_t id) {
    const std::string& type = graph.nodes(static_cast<int>(id)).type();
    return type == "input" ? "in" : type == "output" ? "out" : std::to_string(id);
  };
  std::vector<std::string> edges;
  for (const v1::Dataflow::Edge& edge : graph.edges())
    edges.push_back(name(edge.from()) + " > " + name(edge.to()) + " " + edge.name());
  return edges;
}

TEST_F(DataflowOfCopies, ATensorNamesWhatItHeldWhenItWasLogged) {
  Log("weights", kA);
  Copy(kB, kA);
  Log("first", kB);
  Copy(kC, kB);
  Copy(kB, kC);
  Copy(kC, kB);
  Log("last", kC);
  const v1::Dataflow graph = Graph();
  EXPECT_THAT(EdgesOf(graph),
              ElementsAre("in > 0 weights", "0 > 1 first", "1 > 2 ", "2 > 3 ", "3 > out last"));
  EXPECT_THAT(graph.edges(1).shape(), ElementsAre(4, 12));
  EXPECT_EQ(graph.edges(1).dtype(), "bf16");
  EXPECT_EQ(graph.edges(1).bytes(), kBytes);
  EXPECT_EQ(graph.nodes(static_cast<int>(graph.edges(0).from())).name(), "weights");
}

TEST_F(DataflowOfCopies, AReplayHasTheTensorsOfItsCapture) {
  CaptureCopy(kB, kA);
  CaptureCopy(kC, kB);
  CaptureCopy(kB, kA);
  Log("again", kB, "during a capture");
  CaptureCopy(kC, kB);
  Replay();
  EXPECT_THAT(EdgesOf(Graph()),
              UnorderedElementsAre("in > 0 ", "0 > 1 ", "in > 2 ", "2 > 3 again", "3 > out "));
}

TEST_F(DataflowOfCopies, AnAddressThatIsAllocatedAgainHasNoWriterAndNoName) {
  Allocate(kB);
  Copy(kB, kA);
  Log("old", kB);
  Allocate(kB, MemoryEvent::kRelease);
  Allocate(kB);
  Copy(kC, kB);
  const v1::Dataflow graph = Graph();
  EXPECT_THAT(EdgesOf(graph), ElementsAre("in > 0 ", "in > 1 ", "1 > out "));
  EXPECT_EQ(graph.edges(1).buffer(), "A2");
}

TEST_F(DataflowOfCopies, AnAddressThatIsMissingOrImpossibleIsSaid) {
  Copy(0, UINT64_MAX - 8);
  const v1::Dataflow graph = Graph();
  EXPECT_EQ(graph.edges_size(), 0);
  EXPECT_EQ(graph.nodes(0).reason(), "its addresses are not on record");
}

TEST(LastWriters, AgreeWithATableOfEveryByte) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    std::array<dataflow::Use, 12> uses;
    std::map<uint64_t, size_t> table;
    dataflow::LastWriters writers;
    for (size_t i = 0; i < uses.size(); ++i) {
      ptx::Box box{random() % 200, 1 + random() % (i % 3 == 0 ? 300 : 12)};
      const uint64_t stride = box.length + random() % 30;
      const uint64_t count = 1 + random() % 8;
      std::map<std::optional<size_t>, double> expected;
      for (uint64_t n = 0; n < box.length * count; ++n) {
        const auto [entry, is_new] =
            table.try_emplace(box.start + n / box.length * stride + n % box.length, i);
        ++expected[is_new ? std::nullopt : std::optional(std::exchange(entry->second, i))];
      }
      ASSERT_TRUE(box.Repeat(static_cast<int64_t>(stride), count));
      uses[i].bytes.Add(box);
      std::map<std::optional<size_t>, double> found;
      for (const dataflow::Source& source : writers.SourcesOf(uses[i])) {
        found[source.write] = source.bytes;
        EXPECT_EQ(source.basis, UseBasis::kExact);
      }
      ASSERT_EQ(found, expected) << round;
      writers.Add({i, &uses[i]});
    }
  }
}

}  // namespace
}  // namespace brick

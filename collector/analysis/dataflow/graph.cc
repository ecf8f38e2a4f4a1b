#include "collector/analysis/dataflow/graph.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "collector/base/utf8.h"

namespace brick::dataflow {
namespace {

using Node = v1::Dataflow::Node;
using Edge = v1::Dataflow::Edge;

// "A3+1024" is 1,024 bytes into the third allocation.
std::string BufferName(const Use& use, uint64_t address) {
  const Allocation& allocation = use.allocation;
  if (use.is_on_host) return "host";
  if (allocation.number == 0) return absl::StrCat("0x", absl::Hex(address));
  const uint64_t offset = address - allocation.span.start;
  return absl::StrCat("A", allocation.number, offset > 0 ? absl::StrCat("+", offset) : "");
}

bool IsInPlace(const Uses& uses) {
  const auto is_placed = [](const Use& use) { return use.basis != UseBasis::kUncertain; };
  return std::ranges::any_of(uses.list, [&](const Use& write) {
    return write.writes && is_placed(write) && std::ranges::any_of(uses.list, [&](const Use& read) {
             return !read.writes && is_placed(read) && read.pointer == write.pointer &&
                    read.bytes.span().Meets(write.bytes.span());
           });
  });
}

class Writer {
 public:
  Writer(const std::vector<Operation>& operations, const Flows& flows, Walk& walk, size_t process,
         v1::Dataflow& graph)
      : operations_(operations),
        flows_(flows),
        walk_(walk),
        offset_ns_(
            WrappingSub(walk.stream(process).process.time_base_ns(), walk.index().OriginNs())),
        graph_(graph) {}

  void Write() {
    for (size_t i = 0; i < operations_.size(); ++i) {
      if (operations_[i].is_chosen) ids_[i] = AddOperation(operations_[i], flows_.uses[i]);
    }
    for (const Flow& flow : flows_.list) {
      const std::optional<uint32_t> from = IdOf(flow.writer);
      const std::optional<uint32_t> to = IdOf(flow.reader);
      if (to) AddEdge(from ? *from : InputOf(flow), *to, flow);
    }
    for (const Flow& flow : flows_.list) {
      if (const auto from = IdOf(flow.writer); from && !IdOf(flow.reader)) AddOutput(*from, flow);
    }
  }

 private:
  std::optional<uint32_t> IdOf(std::optional<size_t> operation) const {
    const auto id = operation ? ids_.find(*operation) : ids_.end();
    return id != ids_.end() ? std::optional(id->second) : std::nullopt;
  }

  Node& AddNode(FlowNodeType type, const std::string& name) {
    Node& node = *graph_.add_nodes();
    node.set_id(static_cast<uint32_t>(graph_.nodes_size() - 1));
    node.set_type(WordFor(type));
    node.set_name(name);
    return node;
  }

  uint32_t AddOperation(const Operation& operation, const Uses& uses) {
    const v1::Shape::Type type = operation.shape.type();
    Node& node = AddNode(type == v1::Shape::TYPE_COPY     ? FlowNodeType::kCopy
                         : type == v1::Shape::TYPE_MEMSET ? FlowNodeType::kMemset
                                                          : FlowNodeType::kKernel,
                         NameOf(operation, walk_));
    walk_.bricks().WritePath(operation.brick, *node.mutable_path());
    if (IsTimed(operation.work)) {
      node.set_start_ns(WrappingAdd(operation.work.start_ns, offset_ns_));
      node.set_gpu_ns(DurationNs(operation.work));
    }
    node.set_device(operation.shape.device());
    node.set_stream(operation.shape.stream());
    node.set_in_place(IsInPlace(uses));
    if (!uses.reason.empty()) node.set_reason(ValidUtf8(uses.reason));
    return node.id();
  }

  uint32_t AddEnd(FlowNodeType type, const Flow& flow, std::optional<size_t> outside) {
    Node& node =
        AddNode(type, flow.tensor != nullptr ? flow.tensor->name
                                             : BufferName(*flow.use, flow.source.span.start));
    if (outside) {
      node.set_outside(NameOf(operations_[*outside], walk_));
      walk_.bricks().WritePath(operations_[*outside].brick, *node.mutable_path());
    }
    return node.id();
  }

  uint32_t InputOf(const Flow& flow) {
    const auto [entry, added] =
        inputs_.try_emplace({flow.writer, flow.use->allocation.number, flow.source.span.start});
    if (added) entry->second = AddEnd(FlowNodeType::kInput, flow, flow.writer);
    return entry->second;
  }

  // One for each write, however many read it.
  void AddOutput(uint32_t from, const Flow& flow) {
    if (const std::optional<size_t> write = flow.source.write) {
      const Use& written = *flows_.writes[*write].use;
      // Two kernels without PTX share their weights just as they would hand on a result.
      const bool is_shared = flow.reader && flow.use->basis == UseBasis::kUncertain &&
                             written.basis == UseBasis::kUncertain;
      if (!written_out_.insert(*write).second || is_shared) return;
    }
    AddEdge(from, AddEnd(FlowNodeType::kOutput, flow, flow.reader), flow);
  }

  void AddEdge(uint32_t from, uint32_t to, const Flow& flow) {
    const Source& source = flow.source;
    const Allocation& allocation = flow.use->allocation;
    Edge& edge = *graph_.add_edges();
    edge.set_from(from);
    edge.set_to(to);
    if (source.basis < UseBasis::kPointer || allocation.number != 0)
      edge.set_bytes(ToCount(source.bytes));
    edge.set_basis(WordFor(source.basis));
    edge.set_buffer(BufferName(*flow.use, source.span.start));
    edge.set_address(source.span.start);
    if (allocation.number != 0) {
      edge.set_allocation(allocation.number);
      edge.set_offset(source.span.start - allocation.span.start);
    }
    if (flow.tensor == nullptr) return;
    edge.set_name(flow.tensor->name);
    edge.mutable_shape()->Add(flow.tensor->shape.begin(), flow.tensor->shape.end());
    edge.set_dtype(flow.tensor->dtype);
  }

  const std::vector<Operation>& operations_;
  const Flows& flows_;
  Walk& walk_;
  int64_t offset_ns_;  // From the process's times to those since the run's first event.
  v1::Dataflow& graph_;
  std::map<size_t, uint32_t> ids_;  // By operation.
  // By writer, allocation and address.
  std::map<std::tuple<std::optional<size_t>, uint32_t, uint64_t>, uint32_t> inputs_;
  std::set<size_t> written_out_;
};

}  // namespace

void WriteGraph(const std::vector<Operation>& operations, const Flows& flows, Walk& walk,
                size_t process, v1::Dataflow& graph) {
  Writer(operations, flows, walk, process, graph).Write();
}

}  // namespace brick::dataflow

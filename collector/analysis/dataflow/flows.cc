#include "collector/analysis/dataflow/flows.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace brick::dataflow {
namespace {

// The part of a tensor that held one write when it was logged.
struct Name {
  const Tensor* tensor;
  Span span;
};

// The one with the most of these addresses, and then the fewest others.
const Tensor* BestFor(const Span& span, const std::vector<Name>& names) {
  const auto best = std::ranges::max_element(names, {}, [&](const Name& name) {
    return std::pair(name.span.Within(span).size(), ~name.tensor->span.size());
  });
  return best != names.end() && best->span.Meets(span) ? best->tensor : nullptr;
}

class Player {
 public:
  Player(const RecordedWork& recorded, Flows& flows)
      : recorded_(recorded), allocations_(recorded.allocations), flows_(flows) {}

  void Play() {
    const std::vector<Operation>& operations = recorded_.operations;
    size_t next = 0;
    for (; next < operations.size() && operations[next].launch_ns < recorded_.window.end_ns; ++next)
      Run(next);
    AdvanceTo(recorded_.window.end_ns);
    const std::vector<Flow> unread = Unread();
    for (; next < operations.size(); ++next) Run(next);
    AdvanceTo(recorded_.window.horizon_ns);
    flows_.list.insert(flows_.list.end(), unread.begin(), unread.end());
    AddNames();
    flows_.writes = writers_.writes();
  }

 private:
  void Run(size_t index) {
    const Operation& operation = recorded_.operations[index];
    AdvanceTo(operation.launch_ns);
    const std::vector<Use>& uses = flows_.uses[index].list;
    for (const Use& use : uses) {
      if (use.is_on_host) {
        AddHostFlow(index, use);
      } else if (!use.writes) {
        Read(index, use);
      }
    }
    for (const Use& use : uses) {
      if (use.is_on_host || !use.writes) continue;
      const bool carries = std::ranges::any_of(uses, [&](const Use& read) {
        return !read.writes && read.pointer == use.pointer && read.basis >= UseBasis::kPointer;
      });
      writers_.Add({index, &use, carries});
    }
    if (operation.work.graph_node != 0) LogCaptured(operation);
  }

  void AddHostFlow(size_t index, const Use& use) {
    const double bytes = writers_.Measure({&use.bytes}).value_or(0);
    Flow flow{{}, {}, &use, {std::nullopt, bytes, UseBasis::kExact, use.bytes.span()}};
    (use.writes ? flow.writer : flow.reader) = index;
    flows_.list.push_back(flow);
  }

  void Read(size_t index, const Use& use) {
    for (const Source& source : writers_.SourcesOf(use)) {
      Flow flow{std::nullopt, index, &use, source};
      if (source.write) {
        flow.writer = writers_.writes()[*source.write].operation;
        read_.insert(*source.write);
      }
      flows_.list.push_back(flow);
    }
  }

  // The writes that nothing has read, as far as they are still there.
  std::vector<Flow> Unread() {
    std::vector<Flow> unread;
    for (size_t id = 0; id < writers_.writes().size(); ++id) {
      const Write& write = writers_.writes()[id];
      const Use& use = *write.use;
      if (read_.contains(id) ||
          allocations_.At(use.allocation.number != 0 ? use.allocation.span.start : use.pointer)
                  .number != use.allocation.number)
        continue;
      for (const Source& source : writers_.SourcesOf(use)) {
        if (source.write == id) unread.push_back({write.operation, std::nullopt, &use, source});
      }
    }
    return unread;
  }

  void AdvanceTo(int64_t time_ns) {
    const std::vector<Tensor>& tensors = recorded_.tensors;
    for (; next_tensor_ < tensors.size() && tensors[next_tensor_].time_ns < time_ns;
         ++next_tensor_) {
      allocations_.AdvanceTo(tensors[next_tensor_].time_ns);
      Log(tensors[next_tensor_]);
    }
    allocations_.AdvanceTo(time_ns);
  }

  void LogCaptured(const Operation& operation) {
    if (std::exchange(replay_, operation.work.correlation) != operation.work.correlation)
      replayed_.clear();
    const auto tensors =
        recorded_.captured_tensors.find({operation.call_key, replayed_[operation.call_key]++});
    if (tensors == recorded_.captured_tensors.end()) return;
    for (const Tensor& tensor : tensors->second) Log(tensor);
  }

  // It names the writes that it holds at this moment, and not whatever comes to its address later.
  void Log(const Tensor& tensor) {
    Use use{.pointer = tensor.span.start, .allocation = allocations_.At(tensor.span.start)};
    use.bytes.Add(tensor.span);
    for (const Source& source : writers_.SourcesOf(use))
      (source.write ? names_[*source.write] : unwritten_[use.allocation.number])
          .push_back({&tensor, source.span});
  }

  // A tensor from before the window may have been overwritten since, unless the window's own work
  // leaves it alone.
  void AddEarlierTensors() {
    for (const Tensor& tensor : recorded_.earlier_tensors) {
      const bool is_written = std::ranges::any_of(writers_.writes(), [&](const Write& write) {
        return write.use->basis != UseBasis::kUncertain &&
               write.use->bytes.span().Meets(tensor.span);
      });
      const Allocation allocation = recorded_.allocations.At(tensor.span.start);
      if (!is_written && allocation.time_ns <= tensor.time_ns)
        unwritten_[allocation.number].push_back({&tensor, tensor.span});
    }
  }

  void AddNames() {
    AddEarlierTensors();
    for (Flow& flow : flows_.list) {
      if (flow.use->is_on_host) continue;
      flow.tensor =
          BestFor(flow.source.span, flow.source.write ? names_[*flow.source.write]
                                                      : unwritten_[flow.use->allocation.number]);
    }
  }

  const RecordedWork& recorded_;
  Allocations allocations_;
  Flows& flows_;
  LastWriters writers_;
  std::set<size_t> read_;
  size_t next_tensor_ = 0;
  int64_t replay_ = 0;
  std::map<uint64_t, size_t> replayed_;        // How often each call's key has come in that replay.
  std::map<size_t, std::vector<Name>> names_;  // By write.
  std::map<uint32_t, std::vector<Name>> unwritten_;  // By allocation.
};

}  // namespace

Flows FindFlows(const RecordedWork& recorded, KernelCache& kernels) {
  Flows flows{FindUses(recorded, kernels), {}, {}};
  Player(recorded, flows).Play();
  return flows;
}

}  // namespace brick::dataflow

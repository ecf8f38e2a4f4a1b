#include "collector/trace/import/unordered_trace.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <tuple>

#include "collector/base/turns.h"
#include "collector/trace/model/open_ranges.h"

namespace brick {
namespace {

// Deeper ranges are recorded, but enclose nothing.
constexpr size_t kMaxDepth = 256;

// An enclosing event starts no later, and ends no earlier.
template <typename Row>
void SortOutermostFirst(std::deque<Row>& rows) {
  std::stable_sort(rows.begin(), rows.end(), [](const Row& a, const Row& b) {
    return std::tie(a.start_ns, b.end_ns) < std::tie(b.start_ns, a.end_ns);
  });
}

template <typename Row>
int64_t NextStartNs(const std::deque<Row>& rows) {
  return rows.empty() ? INT64_MAX : rows.front().start_ns;
}

}  // namespace

class UnorderedTrace::Writer {
 public:
  Writer(const UnorderedTrace& trace, BatchBuilder& builder)
      : trace_(trace), builder_(builder), stacks_(builder) {}

  // Writes the first row if it starts at `time_ns`.
  template <typename Row>
  bool WriteNext(std::deque<Row>& rows, int64_t time_ns) {
    if (rows.empty() || rows.front().start_ns != time_ns) return false;
    Write(rows.front());
    rows.pop_front();
    builder_.CutIfFull();
    return true;
  }

  void Finish() {
    stacks_.Finish();
    for (auto& [id, thread] : threads_) {
      thread.ranges.CloseEndedBy(OpenRanges::kEndUnknown);
      builder_.CutIfFull();
    }
  }

 private:
  struct Thread {
    OpenRanges ranges;
    Call outer_call = {};
    int64_t capture_ns = INT64_MAX;  // The start of its open capture.
    int64_t node_ns = INT64_MIN;     // When it last made a node.
  };
  struct NodePath {
    std::vector<std::string> names;
    int32_t opens = 0;  // How many of the innermost it is the first node of.
  };

  // Old traces have whole microseconds, so an event often starts just as a range ends. It is inside
  // that range only if it ends there too.
  template <typename Row>
  Thread& ThreadAt(const Row& row) {
    latest_thread_ = row.thread;
    auto entry = threads_.find(row.thread);
    if (entry == threads_.end()) {
      entry = threads_.emplace(row.thread, Thread{OpenRanges(builder_, row.thread)}).first;
      if (const auto name = trace_.thread_names_.find(row.thread);
          name != trace_.thread_names_.end()) {
        builder_.dictionary().NameThread(row.thread, name->second);
      }
    }
    entry->second.ranges.CloseEndedBy(row.end_ns > row.start_ns ? row.start_ns
                                                                : WrappingSub(row.start_ns, 1));
    return entry->second;
  }

  const std::string& String(int64_t id) const { return *trace_.strings_[static_cast<size_t>(id)]; }

  void Write(const Range& range) {
    OpenRanges& ranges = ThreadAt(range).ranges;
    ranges.Open({.name = String(range.scope),
                 .start_ns = range.start_ns,
                 .end_ns = range.end_ns,
                 .sequence = range.sequence});
    if (ranges.size() > kMaxDepth) ranges.Close(kMaxDepth, range.end_ns);
  }

  void Write(Call call) {
    const bool is_overhead = call.thread == kThreadOfEnclosingCall;
    if (is_overhead) {
      const auto enclosing = std::ranges::find_if(threads_, [&](const auto& entry) {
        return call.end_ns <= entry.second.outer_call.end_ns;
      });
      // CUPTI also works just before a call, on the thread that is about to make it.
      if (enclosing == threads_.end() && !latest_thread_) return;
      call.thread = enclosing != threads_.end() ? enclosing->first : *latest_thread_;
    }
    Thread& thread = ThreadAt(call);
    const Call& outer = thread.outer_call;
    const bool inside = outer.name != 0 && call.start_ns < outer.end_ns &&
                        call.end_ns <= outer.end_ns && call.nested;
    call.nested = inside || is_overhead;
    call.scope = thread.ranges.CurrentScope();
    if (absl::StrContains(String(call.name), "StreamBeginCapture"))
      thread.capture_ns = std::min(thread.capture_ns, call.start_ns);
    if (absl::StrContains(String(call.name), "StreamEndCapture")) thread.capture_ns = INT64_MAX;
    call.name = builder_.dictionary().StringId(String(call.name));
    call.stack = stacks_.StackAround(call.thread, call.start_ns, call.end_ns);
    if (!call.nested) thread.outer_call = call;
    builder_.events().calls.push_back(call);
  }

  void Write(Work work) {
    if (dictionary_number_ != builder_.dictionary().number()) {
      dictionary_number_ = builder_.dictionary().number();
      shape_ids_.assign(trace_.shapes_.size(), 0);
    }
    EntryId& id = shape_ids_[static_cast<size_t>(work.shape)];
    if (id == 0) {
      v1::Shape shape = trace_.shapes_[static_cast<size_t>(work.shape)];
      if (shape.type() == v1::Shape::TYPE_KERNEL || shape.type() == v1::Shape::TYPE_GRAPH) {
        shape.set_name(static_cast<uint32_t>(builder_.dictionary().StringId(String(shape.name()))));
      }
      id = builder_.dictionary().ShapeId(shape);
    }
    work.shape = id;
    if (const auto node = nodes_.find(work.graph_node); node != nodes_.end()) {
      for (const std::string& name : node->second->names)
        work.node_scope = builder_.dictionary().ScopeId(work.node_scope, name, "");
      work.node_opens = node->second->opens;
    }
    builder_.events().works.push_back(work);
  }

  void Write(const NewNode& node) {
    if (node.original_id != 0) {
      const auto original = nodes_.find(node.original_id);
      if (original != nodes_.end())
        nodes_.insert_or_assign(node.id, std::shared_ptr(original->second));
      return;
    }
    Thread& thread = ThreadAt(node);
    NodePath path;
    for (size_t i = 0; i < thread.ranges.size(); ++i) {
      if (thread.ranges[i].start_ns < thread.capture_ns) continue;
      path.names.push_back(thread.ranges[i].name);
      if (thread.ranges[i].start_ns > thread.node_ns) ++path.opens;
    }
    thread.ranges.MarkInGraph(thread.capture_ns);
    thread.node_ns = node.start_ns;
    if (!path.names.empty()) nodes_[node.id] = std::make_shared<NodePath>(std::move(path));
  }

  void Write(const Sync& sync) { builder_.events().syncs.push_back(sync); }

  void Write(MemoryEvent event) {
    if (event.is_of_a_tensor()) event.scope = ThreadAt(event).ranges.CurrentScope();
    builder_.events().memory.push_back(event);
  }

  void Write(Mark mark) {
    mark.scope =
        builder_.dictionary().ScopeId(ThreadAt(mark).ranges.CurrentScope(), String(mark.scope), "");
    builder_.events().marks.push_back(mark);
  }

  void Write(const Sample& sample) {
    std::vector<v1::Frame> frames;
    for (const auto& [function, object] : sample.frames) {
      v1::Frame& frame = frames.emplace_back();
      frame.set_function(String(function));
      frame.set_object(String(object));
    }
    builder_.events().notes.push_back({.start_ns = sample.start_ns,
                                       .end_ns = sample.start_ns,
                                       .thread = sample.thread,
                                       .type = Note::kSample,
                                       .value = (sample.period_ns + 999) / 1000,
                                       .stack = stacks_.IdOf(frames),
                                       .state = static_cast<int64_t>(sample.state),
                                       .content = {}});
  }

  void Write(const PythonCall& call) { stacks_.Enter(call, String(call.text)); }

  const UnorderedTrace& trace_;
  BatchBuilder& builder_;
  PythonStacks stacks_;
  std::map<int64_t, Thread> threads_;
  std::optional<int64_t> latest_thread_;
  absl::flat_hash_map<int64_t, std::shared_ptr<const NodePath>> nodes_;
  uint32_t dictionary_number_ = 0;
  std::vector<EntryId> shape_ids_;
};

EntryId UnorderedTrace::StringId(absl::string_view text) {
  const auto [entry, added] = string_ids_.try_emplace(text, strings_.size());
  if (added) strings_.push_back(&entry->first);
  return entry->second;
}

EntryId UnorderedTrace::ShapeId(const v1::Shape& shape) {
  const auto [entry, added] = shape_ids_.try_emplace(shape.SerializeAsString(), shapes_.size());
  if (added) shapes_.push_back(shape);
  return entry->second;
}

void UnorderedTrace::WriteTo(BatchBuilder& builder) {
  Writer writer(*this, builder);
  // At one time, what may enclose comes first.
  const auto write_all = [&](auto&... tables) {
    const std::array<std::function<void()>, sizeof...(tables)> sorts = {
        [&] { SortOutermostFirst(tables); }...};
    ForEachOnAllCores(sorts.size(), [&](size_t i) { sorts[i](); });
    for (bool wrote = true; wrote;) {
      const int64_t time_ns = std::min({NextStartNs(tables)...});
      wrote = (writer.WriteNext(tables, time_ns) || ...);
    }
  };
  write_all(python_calls_, ranges_, marks_, calls_, nodes_, works_, syncs_, memory_, samples_);
  writer.Finish();
}

}  // namespace brick

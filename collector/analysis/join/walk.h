// The join: reads a run in order of time, finds each piece of GPU work's launch, and puts each
// event under its brick and each kernel with its code.
//
//   batches --decode--> rows --merge by time--> join --+--> Columns --> ColumnReaders
//                                                      +--> Observers
//
// What adds events up, such as the summariser and the step detectors, reads columns (columns.h).
// What needs each event whole, such as an export, is an Observer, and is called from the join.
#pragma once

#include <absl/strings/string_view.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collector/analysis/join/launch_join.h"
#include "collector/analysis/join/name_tables.h"
#include "collector/analysis/join/operand_table.h"
#include "collector/analysis/names/call_rules.h"
#include "collector/trace/run_reader.h"

namespace brick {

class ColumnReader;
struct DeclaredWork;
class Walk;

// A shape, with what follows from it. It may outlive its dictionary.
struct WorkShape {
  v1::Shape shape;
  uint32_t id = 0;       // No other has it.
  bool is_lost = false;  // With a damaged chunk. It counts as a kernel.
  bool is_selected = true;
  uint32_t serial = 0;  // The same for work with one name, or for copies of one direction.
  Category kind = Category::kTransfer;
  std::optional<uint32_t> kernel;  // Its id, if its launch does not tell which module it is from.
  const ProcessDetails::CodeByModule* variants = nullptr;  // Null unless there are several.
};

struct SeenCall {
  const Call& call;
  absl::string_view name;
  uint32_t name_id;  // For Walk::call_name.
  CallKind kind;
  // kRoot for a call that only builds a graph: the ranges around it are bricks where it is
  // replayed.
  uint32_t brick;
  const Invoked* invoked;
  const Dictionary& dictionary;
};

struct SeenNote {
  const Note& note;
  absl::string_view name;   // A counter's or a tensor's.
  absl::string_view owner;  // The mark or span that it is attached to.
  uint32_t brick;           // A span's own, or else the one open on the thread.
};

struct PlacedWork {
  // Its arguments were left out, for being too many.
  bool is_sampled() const { return invoked != nullptr && invoked->content.over_limit(); }
  int64_t exclusive_ns() const { return WrappingSub(DurationNs(work), overlapped_ns); }

  const Work& work;
  const WorkShape& shape;
  const Launch* launch;  // Null if it is not on record.
  std::optional<uint32_t> kernel;
  uint32_t brick;
  // Its own, or its graph node's. 0 and null if unknown.
  int64_t stack;
  const Invoked* invoked;
  // The innermost range around it that gives its operands, as an id of Walk::operands, and a number
  // that with the launching thread tells one call of that range from another.
  uint32_t operands;
  int64_t operator_call;
  // With dependent launch a kernel starts early, and waits for the one before it on its stream.
  int64_t overlapped_ns = 0;
};

// `process` is a position in RunIndex::streams. In a part of a run, it is not told of context.
class Observer {
 public:
  virtual ~Observer() = default;
  // Before the first event. The walk lasts until OnEnd has returned.
  virtual void OnStart(Walk& /*walk*/) {}
  virtual void OnEnd() {}

  // Every range. `brick` is absent if the range is inside a capture.
  virtual void OnRange(size_t /*process*/, const Range& /*range*/,
                       std::optional<uint32_t> /*brick*/) {}
  // A graph's replay has entered a brick, with this work.
  virtual void OnReplayed(size_t /*process*/, uint32_t /*brick*/, const PlacedWork& /*work*/) {}
  virtual void OnMark(size_t /*process*/, const Mark& /*mark*/, absl::string_view /*name*/) {}
  virtual void OnNote(size_t /*process*/, const SeenNote& /*note*/) {}
  // A range with declared work was entered, by the host or (in no host time) by a graph's replay.
  virtual void OnDeclared(size_t /*process*/, uint32_t /*brick*/, const DeclaredWork& /*work*/,
                          int64_t /*host_ns*/) {}
  // Not for a call that was captured.
  virtual void OnCall(size_t /*process*/, const SeenCall& /*call*/) {}
  // Each piece of work comes twice: here in order of its start, with its launch if that has been
  // seen, and below once its launch has been seen or given up on.
  virtual void OnWork(size_t /*process*/, const Work& /*work*/, const WorkShape& /*shape*/,
                      const Launch* /*launch*/) {}
  virtual void OnPlaced(size_t /*process*/, const PlacedWork& /*work*/) {}
  virtual void OnSync(size_t /*process*/, const Sync& /*sync*/) {}
  virtual void OnMemory(size_t /*process*/, const MemoryEvent& /*event*/, uint32_t /*brick*/) {}
};

// The part of a run that observers are told of. Memory events and syncs always come.
struct Selection {
  struct Window {
    bool Holds(int64_t time_ns) const { return start_ns <= time_ns && time_ns < end_ns; }

    int64_t start_ns = INT64_MIN;
    int64_t end_ns = INT64_MAX;
  };

  // All four are by process, or empty. Host events must overlap the first two.
  std::vector<Window> starts;  // Of GPU work.
  std::vector<Window> launches;
  // The time of those launches' work. Work with no launch is selected if it starts then, and work
  // of an earlier launch that runs into it is context.
  std::vector<Window> periods;
  // Parts of `launches` that are left out, in order. The work launched in them is only context.
  std::vector<std::vector<Window>> holes;
  std::function<bool(size_t process, uint32_t device)> has_device;  // May be empty.
  std::string step_name = {};  // Of the ranges that are steps. If empty, they are recognised.
};

class Walk {
 public:
  explicit Walk(const RunReader& run, const UserRules& rules = {}, Selection selection = {})
      : Walk(run, std::make_shared<NameTables>(rules), std::move(selection)) {}
  // It adds to tables that earlier walks may have filled.
  Walk(const RunReader& run, std::shared_ptr<NameTables> names, Selection selection);

  // A walk can be made only once. If it has observers and readers, they run in one stage, and the
  // readers get each piece of work right after the observers.
  void Visit(const std::vector<Observer*>& observers,
             const std::vector<ColumnReader*>& readers = {});
  void Read(const std::vector<ColumnReader*>& readers) { Visit({}, readers); }
  // Batches that passed their checksum and could not be decoded. It is known by OnEnd.
  size_t undecodable() const { return undecodable_; }

  const RunReader& run() const { return run_; }
  const RunIndex& index() const { return run_.index(); }
  const IndexedStream& stream(size_t process) const { return run_.index().streams[process]; }
  const ProcessDetails& details(size_t process) const { return details_[process]; }
  // Null if nothing is known.
  const ProcessDetails::CodeByModule* CodeOf(size_t process, absl::string_view kernel);
  size_t process_count() const { return details_.size(); }
  const Selection& selection() const { return selection_; }
  const std::shared_ptr<NameTables>& names() const { return names_; }
  const std::string& call_name(uint32_t id) const { return names_->calls[id]; }
  KernelTable& kernels() { return names_->kernels; }
  BrickTree& bricks() { return names_->bricks; }
  OperandTable& operands() { return operands_; }
  uint32_t NewId() { return ++last_id_; }
  int64_t& unplaced_handoffs() { return unplaced_handoffs_; }
  // Work whose launch a flight recorder has deleted, and that is not only context.
  int64_t& left_out_work() { return left_out_work_; }
  // The latest end of work that was launched before the first call that the walk has read.
  int64_t& backlog_end_ns() { return backlog_end_ns_; }

 private:
  void UpdateDetails();

  const RunReader& run_;
  std::vector<ProcessDetails> details_;
  // In a growing run: how many modules had a kernel when it was looked up, by process and name.
  absl::flat_hash_map<std::pair<size_t, std::string>, size_t> looked_up_;
  Selection selection_;
  std::shared_ptr<NameTables> names_;
  OperandTable operands_;
  uint32_t last_id_ = 0;
  size_t undecodable_ = 0;
  int64_t unplaced_handoffs_ = 0;
  int64_t left_out_work_ = 0;
  int64_t backlog_end_ns_ = INT64_MIN;
};

}  // namespace brick

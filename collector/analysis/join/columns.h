// The joined events of a slice of a run, which is at most two batches, as tables of small rows.
//
// A long run repeats the same few thousand kinds of work. So a row of GPU work holds only its
// times, and points to a WorkSite with all the rest: its kernel, brick, launching thread and so on.
// A reader works out once what a site means to it (site_cache.h), and then spends a few additions
// on each row.
//
// Each reader is a stage of its own (base/turns.h): while it reads one slice, the join and the
// other readers may be at other slices, on other cores. So no two readers may touch a
// variable that either of them changes.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "collector/analysis/join/walk.h"
#include "collector/analysis/names/declared_work.h"
#include "collector/base/prefetch.h"

namespace brick {

// Whether a summary needs only a call's name and time, unlike for a sync or an allocation.
inline bool IsRoutine(CallKind kind, bool is_nested, bool is_overhead) {
  return is_overhead ? kind == CallKind::kQueueFull
                     : !is_nested && (kind == CallKind::kKernelLaunch ||
                                      kind == CallKind::kTransfer || kind == CallKind::kOther);
}

// A range, or a call that was not captured.
struct HostRow {
  static constexpr uint32_t kNoBrick = UINT32_MAX;  // That of a range inside a capture.

  size_t process() const { return thread->process; }

  int64_t start_ns;
  int64_t end_ns;
  const HostThread* thread;
  uint32_t brick;
  uint32_t name;  // A call's is an id of NameTables::calls, and a range's is for RecordedName.
  CallKind kind;
  bool is_range;
  // A traced range with a brick, or a call for which IsRoutine holds, that is timed and is not
  // context. Most rows are routine, so the summariser adds many at a time.
  bool is_routine = false;
  // In a part of a run: it helps to explain the chosen events, and must not be counted.
  bool is_context : 1 = false;
  bool is_nested : 1 = false;
  bool is_overhead : 1 = false;
  bool is_added : 1 = false;  // By brick.
  bool has_failed : 1 = false;
  bool is_untraced : 1 = false;  // A range between the windows of a duty cycle.
  uint32_t stack = 0;
};

// What many pieces of GPU work have in common.
struct WorkSite {
  bool has_launch() const { return thread != nullptr; }
  // Whether a reader that follows the GPU's timeline should count its rows.
  bool is_on_timeline() const { return is_in_order && is_timed && !is_context; }
  // Whether its rows are timed work with a launch, in order of their starts.
  bool is_launched_in_order() const { return is_in_order && is_timed && has_launch(); }
  // Its arguments were left out, for being too many.
  bool is_sampled() const { return invoked != nullptr && invoked->content.over_limit(); }

  uint64_t id = 0;      // No other has it.
  uint32_t number = 0;  // Small. When there are many sites, a later one may reuse it.
  size_t process = 0;
  std::shared_ptr<const WorkShape> shape;
  bool is_timed = false;
  bool is_context = false;
  bool is_graph_node = false;
  // Work normally gives one row, which has both flags. Work that is read before its launch gives
  // two: an in-order row at its start, with no launch, and a placed row once the launch has been
  // found or given up on. Context is never placed.
  bool is_in_order = false;
  bool is_placed = false;

  // Of its launch, if that is on record.
  const HostThread* thread = nullptr;
  const HostThread* main_thread = nullptr;
  uint32_t launch_name = 0;
  uint32_t launch_brick = 0;
  int64_t launch_stack = 0;
  bool is_graph_launch = false;

  // Only if it is placed. See PlacedWork.
  std::optional<uint32_t> kernel;
  uint32_t brick = 0;
  int64_t stack = 0;
  std::shared_ptr<const Invoked> invoked;
  uint32_t operands = 0;
  // The bricks that a graph's replay enters with this work, and what their ranges declare.
  std::vector<uint32_t> replayed;
  std::vector<std::pair<uint32_t, DeclaredWork>> declared;
};

struct WorkRow {
  int64_t exclusive_ns() const { return WrappingSub(ns, overlapped_ns); }

  const WorkSite* site;
  int64_t start_ns;
  int64_t end_ns;
  int64_t ns;  // The duration, if it is timed. Never negative.
  int64_t overlapped_ns;
  int64_t correlation;
  int64_t bytes;
  // Zero if it has no launch.
  int64_t launch_start_ns;
  int64_t launch_end_ns;
  int64_t step_ns;
  int64_t operator_call;
};

// The rest are rare, or need more than a small row holds.
struct MarkRow {
  size_t process;
  const Mark& mark;
  absl::string_view name;
  bool is_context;
};
struct NoteRow {
  size_t process;
  SeenNote seen;
};
// Context has these too.
struct SampleRow {
  size_t process;
  const HostThread* thread;
  const Note& note;
};
// The host has entered a range with declared work.
struct DeclaredRow {
  size_t process;
  uint32_t brick;
  DeclaredWork work;
  int64_t host_ns;
};
// It follows the HostRow of a call that failed, or that has a stack where few do.
struct CallDetails {
  size_t process;
  SeenCall seen;
  std::shared_ptr<const Invoked> invoked;  // Keeps that of `seen`.
};
// A kernel or graph launch that succeeded outside a capture, and has no work.
struct UnansweredRow {
  size_t process;
  Launch launch;
};
struct MemoryRow {
  size_t process;
  const MemoryEvent& event;
  uint32_t brick;
};
// No earlier row starts after this time.
struct ReachedRow {
  int64_t time_ns;
};

class Columns {
 public:
  using OtherRow = std::variant<MarkRow, NoteRow, SampleRow, DeclaredRow, CallDetails,
                                UnansweredRow, MemoryRow, ReachedRow>;

  // Calls `reader.On(row)` for all rows of the types that it takes, in the order of the join. A
  // reader may instead take host rows or work as spans, with `OnEach`.
  template <typename Reader>
  void ShowTo(Reader& reader) const {
    const auto show = [&]([[maybe_unused]] const auto& row) {
      if constexpr (requires { reader.On(row); }) reader.On(row);
    };
    const auto show_all = [&](auto rows) {
      if constexpr (requires { reader.OnEach(rows); }) {
        if (!rows.empty()) reader.OnEach(rows);
      } else if constexpr (requires { reader.On(rows.front()); }) {
        for (const auto& row : rows) {
          PrefetchAhead(row);
          reader.On(row);
        }
      }
    };
    Sizes done;
    for (size_t i = 0; i <= rounds_.size(); ++i) {
      const Sizes end = i < rounds_.size() ? rounds_[i] : sizes();
      show_all(std::span(host_.data() + done.host, end.host - done.host));
      show_all(std::span(work_.data() + done.work, end.work - done.work));
      if (done.others < end.others) ShowOthers(done.others, end.others, show);
      done = end;
    }
  }
  // A range's name before BrickName.
  absl::string_view RecordedName(const HostRow& range) const { return range_names_[range.name]; }

  // The caller fills the row in.
  HostRow& AddHost() {
    if (table_ != Table::kHost) [[unlikely]]
      StartRound(Table::kHost);
    return host_.Add();
  }
  WorkRow& AddWork() {
    if (table_ == Table::kOthers) [[unlikely]]
      StartRound(Table::kWork);
    table_ = Table::kWork;
    return work_.Add();
  }
  // Returns what goes into HostRow::name.
  uint32_t AddRecordedName(absl::string_view name) {
    range_names_.push_back(name);
    return static_cast<uint32_t>(range_names_.size() - 1);
  }
  void Add(OtherRow row);
  void Clear();

  // Those that its rows point to.
  std::vector<std::shared_ptr<const std::deque<WorkSite>>> sites;

 private:
  enum class Table : uint8_t { kHost, kWork, kOthers };
  struct Sizes {
    size_t host = 0;
    size_t work = 0;
    size_t others = 0;
  };

  // Like a vector, but clearing keeps the rows alive, so that Add need not zero one before the
  // caller fills it in.
  template <typename Row>
  class Rows {
   public:
    Row& Add() {
      if (next_ == end_) [[unlikely]]
        Grow();
      PrefetchAhead(*next_);
      return *next_++;
    }
    void clear() { next_ = rows_.data(); }
    const Row* data() const { return rows_.data(); }
    size_t size() const { return static_cast<size_t>(next_ - rows_.data()); }

   private:
    [[gnu::noinline]] void Grow() {
      const size_t used = size();
      rows_.resize(used + used / 2 + 1);
      next_ = &rows_[used];
      end_ = rows_.data() + rows_.size();
    }

    std::vector<Row> rows_;
    Row* next_ = nullptr;
    Row* end_ = nullptr;
  };

  // Not inlined, so that a reader's code for the common rows stays compact.
  template <typename Show>
  [[gnu::noinline]] void ShowOthers(size_t first, size_t end, Show show) const {
    for (; first < end; ++first) std::visit(show, others_[first]);
  }
  Sizes sizes() const { return {host_.size(), work_.size(), others_.size()}; }
  void StartRound(Table table);

  Rows<HostRow> host_;
  Rows<WorkRow> work_;
  std::vector<OtherRow> others_;
  std::vector<absl::string_view> range_names_;
  // A round has rows of each table in turn. These are the ends of all but the last.
  std::vector<Sizes> rounds_;
  Table table_ = Table::kHost;  // Of the last row.
};

class ColumnReader {
 public:
  virtual ~ColumnReader() = default;
  // Before the first slice. The walk lasts until OnEnd has returned.
  virtual void OnStart(Walk& /*walk*/) {}
  virtual void Read(const Columns& columns) = 0;
  // If no reader of a walk needs them, the join writes no host rows.
  virtual bool NeedsHostRows() const { return true; }
  virtual void OnEnd() {}
};

}  // namespace brick

// What the ids in a process's events stand for, in the form that its walk takes them.
#pragma once

#include <cstdint>
#include <memory>

#include "collector/analysis/join/handoffs.h"
#include "collector/analysis/join/join_output.h"
#include "collector/analysis/names/declared_work.h"

namespace brick::walking {

// A range with declared work, in a chain of those around a graph node.
struct Declaration {
  DeclaredWork work;
  uint32_t level;  // How many ranges deep it is.
  std::shared_ptr<const Declaration> outer;
};

struct Declarations {
  uint32_t level = 0;
  std::shared_ptr<const Declaration> innermost = {};
};

// What follows from a graph node's scope.
struct NodeScope {
  uint32_t path = BrickTree::kRoot;
  OperandTable::Place operands = {};
  Declarations declarations = {};
};

// What a piece of work's ids stand for. It may outlive their dictionary.
struct Resolved {
  std::shared_ptr<const WorkShape> shape;
  NodeScope node;
  std::shared_ptr<const Invoked> node_invoked;
};

// What the join remembers of a shape.
struct ShapeState {
  std::shared_ptr<const WorkShape> shape;
  int64_t* stream_end_ns = nullptr;  // Of its stream's kernels, if it is one.
  JoinOutput::Trail trail = {};
};

// Work that waits for its launch.
struct Waiting {
  Work work;
  Resolved resolved;
  bool is_context = false;
  int64_t overlapped_ns = 0;
};

struct CallName {
  static CallName Of(uint32_t id, CallKind kind) {
    const bool is_launch = kind == CallKind::kKernelLaunch || kind == CallKind::kGraphLaunch;
    return {id, kind, is_launch, is_launch || StartsWork(kind)};
  }

  uint32_t id;  // In NameTables::calls.
  CallKind kind;
  bool is_launch;
  bool starts_work;
};

struct CallFlags {
  bool is_timed = true;
  bool has_failed = false;
  bool is_nested = false;
  bool is_overhead = false;
  bool is_added = false;
  bool is_on_helper = false;  // Its thread works for another. See handoffs.h.
};

struct ResolvedCall {
  const Call& call;
  CallName name;
  CallFlags flags;
  uint32_t brick;
  const std::shared_ptr<const Invoked>& invoked;
  bool is_context;
};

struct ThreadState {
  Handoffs::Thread* handoffs = nullptr;
  const HostThread* host = nullptr;
  int64_t outer_correlation = 0;  // Of its last call that is not nested.
};

}  // namespace brick::walking

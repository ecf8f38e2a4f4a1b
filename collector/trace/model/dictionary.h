// The strings, scopes, shapes and invocations that a stream's events refer to by id.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>
#include <absl/status/status.h>
#include <absl/strings/string_view.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "collector/base/id_map.h"
#include "collector/trace/model/events.h"
#include "collector/trace/model/range_name.h"
#include "events.pb.h"

namespace brick {

// What an id reads as when the chunk that defined it is damaged.
inline constexpr absl::string_view kLostName = "(name lost)";

// A dictionary with more than this of kernel arguments is large.
inline constexpr size_t kLargeArgumentBytes = 16 << 20;

struct Scope {
  int64_t parent = 0;
  int64_t name = 0;
  int64_t domain = 0;

  bool operator==(const Scope&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Scope& scope) {
    return Hash::combine(std::move(hash), scope.parent, scope.name, scope.domain);
  }
};

// Gives ids to values, and reports the new ones as `Batch.definitions`.
class DictionaryWriter {
 public:
  EntryId StringId(absl::string_view text);
  EntryId ScopeId(EntryId parent, absl::string_view name, absl::string_view domain);
  EntryId ShapeId(const v1::Shape& shape);
  EntryId InvocationId(const v1::Invocation& invocation);
  void NameThread(int64_t thread, absl::string_view name);
  bool HasThreadName(int64_t thread) const { return thread_names_.contains(thread); }

  // What was defined since the last call. Empty if nothing was.
  std::string TakeDefinitions();

  // Forgets every id if the dictionary has grown large, so that a program that never repeats a
  // name needs bounded memory. Call it only between batches.
  void RestartIfLarge();
  bool IsLarge() const;

  // Ids hold only while this stays the same.
  uint32_t number() const { return number_; }

 private:
  uint32_t number_ = 1;
  size_t text_bytes_ = 0;
  size_t argument_bytes_ = 0;
  absl::flat_hash_map<std::string, EntryId> strings_;
  absl::flat_hash_map<Scope, EntryId> scopes_;
  absl::flat_hash_map<std::string, EntryId> shapes_;
  absl::flat_hash_map<std::string, EntryId> invocations_;
  absl::btree_map<int64_t, std::string> thread_names_;
  v1::Definitions pending_;
  std::vector<Scope> pending_scopes_;
};

// Looks ids up. Any id is safe to ask for: one that is not defined gives a placeholder.
class Dictionary {
 public:
  absl::Status Extend(const std::string& definitions);

  absl::string_view string(int64_t id) const;  // It lasts as long as the dictionary.
  // A scope's parent always has a lower id, so a walk to the root ends.
  Scope scope(int64_t id) const;
  // That of the scope's innermost range.
  RangeName NameOf(int64_t scope_id) const { return RangeName(string(scope(scope_id).name)); }
  const v1::Shape* shape(int64_t id) const;            // Null if undefined.
  const v1::Invocation* invocation(int64_t id) const;  // The same.
  // Outermost first.
  std::vector<absl::string_view> Path(int64_t scope_id) const;
  const absl::flat_hash_map<int64_t, std::string>& thread_names() const { return thread_names_; }

 private:
  absl::node_hash_map<int64_t, std::string> strings_;
  IdMap<std::optional<Scope>> scopes_;
  absl::flat_hash_map<int64_t, v1::Shape> shapes_;
  absl::flat_hash_map<int64_t, v1::Invocation> invocations_;
  absl::flat_hash_map<int64_t, std::string> thread_names_;
};

}  // namespace brick

// Makes the exact records of a Chrome export: see collector/trace/import/exact_records.h.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <string>

#include "collector/trace/import/exact_records.h"
#include "collector/trace/run_reader.h"

namespace brick {

// Copies those of a process's stacks, source lines and kernels that its events use.
class UsedDetails {
 public:
  UsedDetails(const RunReader& run, size_t process)
      : run_(run), details_(run.ReadDetails(process)) {}

  void UseStack(int64_t id);
  void UseStacksOf(const v1::Process& process);
  void UseKernel(absl::string_view name);
  const ProcessDetails& all() const { return details_; }
  DetailsWriter& writer() { return writer_; }

 private:
  void UseSource(const std::string& file);

  const RunReader& run_;
  ProcessDetails details_;
  DetailsWriter writer_;
  absl::flat_hash_set<int64_t> stacks_;
  absl::flat_hash_set<std::string> kernels_;
  absl::flat_hash_set<std::string> files_;
};

// For the events of one dictionary. What they use of it is copied to a new one.
class RecordMaker {
 public:
  RecordMaker(size_t process, uint32_t number, const Dictionary& dictionary, UsedDetails& details)
      : process_(process), number_(number), dictionary_(dictionary), details_(details) {}

  template <typename Row>
  std::string RecordOf(Row row, bool with_times) {
    Translate(row);
    return RowRecord(process_, number_, row, with_times);
  }

  // The record that defines what the rows since the last one brought.
  std::string TakeDefinitions();

 private:
  void Translate(Range& range) { range.scope = ScopeId(range.scope); }
  void Translate(Mark& mark) { mark.scope = ScopeId(mark.scope); }
  void Translate(Sync& /*sync*/) {}
  void Translate(MemoryEvent& /*event*/) {}
  void Translate(Call& call);
  void Translate(Work& work);
  void Translate(Note& note);

  uint32_t StringId(int64_t id);
  EntryId ScopeId(int64_t id);
  EntryId ShapeId(int64_t id);
  EntryId InvocationId(int64_t id);

  size_t process_;
  uint32_t number_;
  const Dictionary& dictionary_;
  UsedDetails& details_;
  DictionaryWriter copy_;
  absl::flat_hash_map<int64_t, EntryId> scopes_ = {{0, 0}};
  absl::flat_hash_map<int64_t, EntryId> shapes_;
  absl::flat_hash_map<int64_t, EntryId> invocations_;
};

}  // namespace brick

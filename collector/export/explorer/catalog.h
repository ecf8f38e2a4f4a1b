// What the page's events refer to, each stored once: subjects, bricks, stacks, kernels and tensors.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include "collector/analysis/join/site_table.h"
#include "collector/analysis/join/walk.h"
#include "explorer.pb.h"

namespace brick::explorer {

class Catalog {
 public:
  Catalog(Walk& walk, v1::Explorer& data) : walk_(walk), data_(data) {}

  // These return the id of a subject.
  uint32_t Named(const char* type, absl::string_view name, uint32_t brick,
                 std::optional<uint32_t> stack = {});
  uint32_t Intern(v1::Explorer::Subject subject);
  // `stack` is its LaunchStack.
  uint32_t OfWork(size_t process, const PlacedWork& placed, std::optional<uint32_t> stack,
                  std::optional<uint32_t> sum);
  // A call's, with the stack of an earlier launch if it has none of its own.
  uint32_t Borrowing(uint32_t call, uint32_t stack);
  // Nothing for a note that has nothing to show.
  std::optional<uint32_t> OfNote(const SeenNote& seen);

  std::optional<uint32_t> StackId(size_t process, int64_t stack);
  // Its own, or else that of the last launch like it that has one.
  std::optional<uint32_t> LaunchStack(size_t process, const PlacedWork& placed);
  uint32_t KernelId(size_t process, uint32_t kernel);
  // That of a kernel is final only after Finish.
  std::string NameOfWork(const PlacedWork& placed);
  const v1::Explorer::Subject& subject(uint32_t id) const {
    return data_.subjects(static_cast<int>(id));
  }

  // Adds the bricks, and the kernels' code.
  void Finish();

 private:
  uint32_t ShapeId(const v1::Shape& shape);

  Walk& walk_;
  v1::Explorer& data_;
  // These four are by the bytes of the message.
  absl::flat_hash_map<std::string, uint32_t> subjects_;
  absl::flat_hash_map<std::string, uint32_t> shapes_;
  absl::flat_hash_map<std::string, uint32_t> frames_;
  absl::flat_hash_map<std::string, uint32_t> stacks_;
  absl::flat_hash_map<std::pair<size_t, int64_t>, std::optional<uint32_t>> recorded_stacks_;
  SiteTable sites_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> borrowing_;
  // By process, brick, kernel and call.
  absl::flat_hash_map<std::tuple<size_t, uint32_t, std::optional<uint32_t>, uint32_t>, int64_t>
      last_stacks_;
  // From the walk's id to the page's, and a process that ran it.
  absl::btree_map<uint32_t, std::pair<uint32_t, size_t>> kernels_;
};

class SubjectTimes {
 public:
  void Add(uint32_t subject, int64_t ns) { tallies_[subject] += {1, ns}; }
  void Write(google::protobuf::RepeatedPtrField<v1::Explorer::SubjectTime>& rows) const;

 private:
  absl::btree_map<uint32_t, Tally> tallies_;
};

}  // namespace brick::explorer

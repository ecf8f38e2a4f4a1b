// Where the join's results go: to the observers, and into the columns of the slice at hand.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstring>
#include <deque>
#include <memory>
#include <type_traits>
#include <vector>

#include "collector/analysis/join/columns.h"

namespace brick::walking {

class JoinOutput {
 public:
  // All that a site follows from, beside its LaunchKey. The node's ids are those of the shape's
  // dictionary.
  struct SiteKey {
    bool operator==(const SiteKey& other) const {
      static_assert(std::has_unique_object_representations_v<SiteKey>);
      return std::memcmp(this, &other, sizeof(other)) == 0;
    }
    template <typename Hash>
    friend Hash AbslHashValue(Hash hash, const SiteKey& key) {
      return Hash::combine(std::move(hash), key.shape, key.flags, key.node_scope, key.node_opens,
                           key.node_invocation, key.stack);
    }

    uint32_t shape;
    uint32_t flags;
    EntryId node_scope;
    int32_t node_opens;
    EntryId node_invocation;
    EntryId stack;
  };
  struct KnownSite {
    SiteKey key;
    LaunchKey launch;
    const WorkSite* site;
    OperandTable::Place node_operands;
    uint32_t next = 0;  // The number of the site that its shape had after it, the last time.
  };

  // The numbers of the site that a shape's work had last, and of the one that followed it before.
  struct Trail {
    uint32_t last = UINT32_MAX;
    uint32_t next = 0;
  };

  JoinOutput(const std::vector<Observer*>& observers, const std::vector<ColumnReader*>& readers)
      : observers_(observers), readers_(readers) {}

  template <typename Method, typename... Arguments>
  void Tell(Method method, const Arguments&... arguments) {
    for (Observer* observer : observers_) (observer->*method)(arguments...);
  }
  bool has_observers() const { return has_observers_; }
  // Null if nobody reads them.
  Columns* columns() { return columns_; }
  Columns* host_columns() { return host_columns_; }  // The same, for host rows.

  // Runs `join` as a stage that fills `columns`, and then each reader as another.
  void TakeSlice(Turn& turn, Columns& columns, absl::FunctionRef<void()> join);
  // Lets the readers catch up with the observers.
  void Flush();

  const HostThread& AddThread(size_t process, int64_t id) {
    return threads_.emplace_back(HostThread{process, id, static_cast<uint32_t>(threads_.size())});
  }
  // A program goes through a kernel's sites in the same order again and again, so few lookups need
  // a hash. This returns null unless the site is the one that the shape's trail leads to.
  [[gnu::always_inline]] const KnownSite* ExpectedSite(const SiteKey& key, const LaunchKey& launch,
                                                       Trail& trail) {
    if (trail.next >= known_count_) [[unlikely]]
      return nullptr;
    const KnownSite& known = known_[trail.next];
    if (!(known.key == key && known.launch == launch)) [[unlikely]]
      return nullptr;
    trail = {trail.next, known.next};
    return &known;
  }
  // `describe` fills in a new site. The result, like ExpectedSite's, lasts until the next FindSite.
  const KnownSite& FindSite(SiteKey key, const LaunchKey& launch, Trail& trail,
                            absl::FunctionRef<OperandTable::Place(WorkSite&)> describe);

 private:
  const std::vector<Observer*> observers_;
  const std::vector<ColumnReader*> readers_;
  const bool has_observers_ = !observers_.empty();
  Columns* columns_ = nullptr;
  Columns* host_columns_ = nullptr;
  std::deque<HostThread> threads_;
  std::shared_ptr<std::deque<WorkSite>> sites_ = std::make_shared<std::deque<WorkSite>>();
  std::vector<KnownSite> known_;  // By number.
  uint32_t known_count_ = 0;      // The vector's own size would cost a division.
  absl::flat_hash_map<std::pair<SiteKey, LaunchKey>, uint32_t> numbers_;
  uint64_t last_site_id_ = 0;
};

}  // namespace brick::walking

#include "collector/analysis/join/join_output.h"

#include <algorithm>

namespace brick::walking {
namespace {

// With this many it forgets them all, so that work that never repeats needs bounded memory.
constexpr size_t kMostSites = 1 << 15;

}  // namespace

void JoinOutput::TakeSlice(Turn& turn, Columns& columns, absl::FunctionRef<void()> join) {
  columns.Clear();
  turn.Stage([&] {
    if (!readers_.empty()) columns_ = &columns;
    if (std::ranges::any_of(readers_, &ColumnReader::NeedsHostRows)) host_columns_ = &columns;
    join();
    if (has_observers()) Flush();
    columns.sites.push_back(sites_);
  });
  if (has_observers()) return;
  for (ColumnReader* reader : readers_) turn.Stage([&] { reader->Read(columns); });
}

void JoinOutput::Flush() {
  if (columns_ == nullptr) return;
  for (ColumnReader* reader : readers_) reader->Read(*columns_);
  columns_->Clear();
}

[[gnu::noinline]] const JoinOutput::KnownSite& JoinOutput::FindSite(
    SiteKey key, const LaunchKey& launch, Trail& trail,
    absl::FunctionRef<OperandTable::Place(WorkSite&)> describe) {
  if (known_.size() == kMostSites && !numbers_.contains({key, launch})) {
    if (columns_ != nullptr) columns_->sites.push_back(sites_);
    sites_ = std::make_shared<std::deque<WorkSite>>();
    known_.clear();
    numbers_.clear();
  }
  const auto [number, added] = numbers_.try_emplace({key, launch}, known_.size());
  if (added) {
    WorkSite& site = sites_->emplace_back();
    site.id = ++last_site_id_;
    site.number = number->second;
    known_.push_back({key, launch, &site, describe(site)});
    known_count_ = static_cast<uint32_t>(known_.size());
  }
  if (trail.last < known_.size()) known_[trail.last].next = number->second;
  trail = {number->second, known_[number->second].next};
  return known_[trail.last];
}

}  // namespace brick::walking

#include "collector/service/relay/range_tracker.h"

#include <utility>

#include <cctype>

namespace brick::relay {
namespace {

// A server may start a range for each request in flight. Nesting them all would say nothing.
constexpr size_t kMaxNestedStarts = 16;
// Past this, a program is leaking ranges, and a new one is recorded at once as unclosed.
constexpr size_t kMaxUnnested = 1 << 18;

// The ranges of requests differ only in their ids.
std::string WithoutHexDigits(std::string name) {
  std::erase_if(name, [](unsigned char letter) { return std::isxdigit(letter) != 0; });
  return name;
}

}  // namespace

void RangeTracker::Thread::Push(OpenRanges::Entry entry) {
  ranges_.CloseEndedBy(entry.start_ns);
  ranges_.Open(std::move(entry));
}

std::optional<size_t> RangeTracker::Thread::FindPushed(uint64_t nth) const {
  for (size_t index = 0; index < ranges_.size(); ++index) {
    if (ranges_[index].id == 0 && nth-- == 0) return index;
  }
  return std::nullopt;
}

void RangeTracker::Thread::Pop(uint64_t pushed_index, int64_t time_ns) {
  if (const std::optional<size_t> index = FindPushed(pushed_index)) ranges_.Close(*index, time_ns);
}

void RangeTracker::Thread::Unwind(uint64_t keep) {
  while (const std::optional<size_t> index = FindPushed(keep)) ranges_.Discard(*index);
}

RangeTracker::Thread& RangeTracker::Get(uint32_t writer, int64_t thread) {
  return threads_.try_emplace(writer, builder_, writer, thread).first->second;
}

std::vector<std::string> RangeTracker::OpenOn(int64_t thread) const {
  constexpr size_t kMostNames = 8;
  constexpr size_t kMostBytes = 120;
  std::vector<std::string> names;
  for (const auto& [writer, own] : threads_) {
    if (own.id() != thread || own.exited_) continue;
    for (size_t i = 0; i < std::min(own.ranges_.size(), kMostNames); ++i)
      names.push_back(own.ranges_[i].name.substr(0, kMostBytes));
  }
  return names;
}

void RangeTracker::Exit(Thread& thread, int64_t time_ns) {
  OpenRanges& ranges = thread.ranges_;
  ranges.CloseEndedBy(OpenRanges::kEndUnknown);
  for (size_t index = ranges.size(); index-- > 0;) {
    if (ranges[index].id == 0) ranges.Close(index, time_ns, /*unclosed=*/true);
  }
  thread.exited_ = true;
  if (const uint32_t writer = thread.writer_; ranges.size() == 0) threads_.erase(writer);
}

void RangeTracker::Start(Thread& thread, OpenRanges::Entry entry) {
  for (auto* ends : {&early_ends_, &older_early_ends_}) {
    if (const auto end = ends->extract(entry.id)) entry.end_ns = end.mapped();
  }
  thread.ranges_.CloseEndedBy(entry.start_ns);
  size_t nested = 0;
  for (size_t index = 0; index < thread.ranges_.size(); ++index) {
    if (thread.ranges_[index].id != 0) ++nested;
  }
  if (nested >= kMaxNestedStarts && !has_lost_a_brick_) {
    const std::string sort = WithoutHexDigits(entry.name);
    size_t index = 0;
    while (index < thread.ranges_.size() && WithoutHexDigits(thread.ranges_[index].name) != sort)
      ++index;
    has_lost_a_brick_ = index == thread.ranges_.size();
  }
  const int64_t start_ns = entry.start_ns;
  const int64_t end_ns = entry.end_ns;
  if (nested < kMaxNestedStarts) {
    thread.ranges_.Open(std::move(entry));
    if (end_ns != OpenRanges::kEndUnknown)
      RememberEnded(thread.ranges_[thread.ranges_.size() - 1], thread.ranges_.CurrentScope());
  } else if (end_ns != OpenRanges::kEndUnknown) {
    RememberEnded(entry, 0);
    Record({thread.id(), std::move(entry)}, end_ns, /*unclosed=*/false);
  } else if (unnested_.size() < kMaxUnnested) {
    Unnested& range = unnested_[entry.id];
    range = {thread.id(), std::move(entry)};
  } else {
    Record({thread.id(), std::move(entry)}, start_ns, /*unclosed=*/true);
  }
}

void RangeTracker::End(uint64_t id, int64_t time_ns) {
  if (auto range = unnested_.extract(id)) {
    RememberEnded(range.mapped().entry, 0);
    return Record(std::move(range.mapped()), time_ns, /*unclosed=*/false);
  }
  if (const auto owner = threads_.find(static_cast<uint32_t>(id >> 32)); owner != threads_.end()) {
    Thread& thread = owner->second;
    for (size_t index = 0; index < thread.ranges_.size(); ++index) {
      if (thread.ranges_[index].id != id) continue;
      // It stays open until the thread's own records reach this time: some may still be unread.
      thread.ranges_.SetEnd(index, time_ns);
      RememberEnded(thread.ranges_[index], thread.ranges_.ScopeOf(index));
      if (thread.exited_) Exit(thread, time_ns);
      return;
    }
  }
  early_ends_[id] = time_ns;
}

void RangeTracker::RememberEnded(const OpenRanges::Entry& entry, EntryId scope) {
  ended_[entry.id] = {entry.name, entry.domain, scope, builder_.dictionary().number()};
}

EntryId RangeTracker::ScopeOfStarted(uint64_t id) {
  DictionaryWriter& dictionary = builder_.dictionary();
  if (const auto owner = threads_.find(static_cast<uint32_t>(id >> 32)); owner != threads_.end()) {
    OpenRanges& ranges = owner->second.ranges_;
    for (size_t index = 0; index < ranges.size(); ++index) {
      if (ranges[index].id == id) return ranges.ScopeOf(index);
    }
  }
  if (const auto range = unnested_.find(id); range != unnested_.end())
    return dictionary.ScopeId(0, range->second.entry.name, range->second.entry.domain);
  for (const auto* ranges : {&ended_, &older_ended_}) {
    const auto range = ranges->find(id);
    if (range == ranges->end()) continue;
    const Ended& ended = range->second;
    return ended.scope != 0 && ended.dictionary == dictionary.number()
               ? ended.scope
               : dictionary.ScopeId(0, ended.name, ended.domain);
  }
  return 0;
}

// A start is written before its end, so it is read in the same drain or the next.
void RangeTracker::ForgetOldEnds() {
  older_early_ends_ = std::exchange(early_ends_, {});
  older_ended_ = std::exchange(ended_, {});
}

void RangeTracker::CloseOpen(int64_t time_ns, bool pushed_too) {
  for (auto& [writer, thread] : threads_) {
    OpenRanges& ranges = thread.ranges_;
    ranges.CloseEndedBy(OpenRanges::kEndUnknown);
    for (size_t index = ranges.size(); index-- > 0;) {
      if (pushed_too || ranges[index].id != 0) ranges.Close(index, time_ns, /*unclosed=*/true);
    }
    builder_.CutIfFull();
  }
  absl::erase_if(threads_, [](const auto& entry) { return entry.second.exited_; });
  for (auto& [id, range] : unnested_) {
    Record(std::move(range), time_ns, /*unclosed=*/true);
    builder_.CutIfFull();
  }
  unnested_.clear();
}

void RangeTracker::Record(Unnested range, int64_t end_ns, bool unclosed) {
  OpenRanges alone(builder_, range.thread);
  alone.Open(std::move(range.entry));
  alone.Close(0, end_ns, unclosed);
}

}  // namespace brick::relay

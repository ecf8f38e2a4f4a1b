#include "collector/trace/model/open_ranges.h"

#include <algorithm>
#include <utility>

namespace brick {

void OpenRanges::Open(Entry entry) {
  earliest_end_ns_ = std::min(earliest_end_ns_, entry.end_ns);
  open_.push_back({.entry = std::move(entry)});
}

void OpenRanges::ExtendInnermostName(const std::string& suffix) {
  open_.back().entry.name += suffix;
  open_.back().own_scope = 0;
  resolved_ = std::min(resolved_, open_.size() - 1);
}

void OpenRanges::Close(size_t index, int64_t end_ns, bool unclosed) {
  CurrentScope();
  const Slot& slot = open_[index];
  builder_.events().ranges.push_back({.start_ns = slot.entry.start_ns,
                                      .end_ns = std::max(end_ns, slot.entry.start_ns),
                                      .thread = thread_,
                                      .scope = slot.own_scope,
                                      .unclosed = unclosed,
                                      .in_graph = slot.in_graph,
                                      .sequence = slot.entry.sequence});
  Discard(index);
}

void OpenRanges::Discard(size_t index) {
  open_.erase(open_.begin() + static_cast<ptrdiff_t>(index));
  resolved_ = std::min(resolved_, index);
}

void OpenRanges::SetEnd(size_t index, int64_t end_ns) {
  open_[index].entry.end_ns = end_ns;
  earliest_end_ns_ = std::min(earliest_end_ns_, end_ns);
}

void OpenRanges::CloseEnded(int64_t time_ns) {
  earliest_end_ns_ = kEndUnknown;
  for (size_t index = open_.size(); index-- > 0;) {
    const int64_t end_ns = open_[index].entry.end_ns;
    if (end_ns != kEndUnknown && end_ns <= time_ns) {
      Close(index, end_ns);
    } else {
      earliest_end_ns_ = std::min(earliest_end_ns_, end_ns);
    }
  }
}

EntryId OpenRanges::CurrentScope() {
  DictionaryWriter& dictionary = builder_.dictionary();
  if (dictionary_number_ != dictionary.number()) {
    dictionary_number_ = dictionary.number();
    resolved_ = 0;
    for (Slot& slot : open_) slot.own_scope = 0;
  }
  EntryId scope = resolved_ == 0 ? 0 : open_[resolved_ - 1].path_scope;
  for (; resolved_ < open_.size(); ++resolved_) {
    Slot& slot = open_[resolved_];
    scope = slot.path_scope = dictionary.ScopeId(scope, slot.entry.name, slot.entry.domain);
    if (slot.own_scope == 0) slot.own_scope = scope;
  }
  return scope;
}

}  // namespace brick

#include "collector/service/relay/communicators.h"

#include <utility>

#include "collector/service/relay/unanswered_launches.h"

#include "collector/analysis/names/collective_names.h"

namespace brick::relay {
namespace {

// Each is in every batch.
constexpr size_t kMostCommunicators = 128;
constexpr int kMostListed = 64;
constexpr size_t kMostPending = 1 << 16;

}  // namespace

// Before NCCL 2.25, no call names its communicator.
Communicators::State* Communicators::StateOf(uint64_t id) {
  if (id == 0 || (states_.size() == kMostCommunicators && !states_.contains(id))) return nullptr;
  has_changed_ = true;
  State& state = states_[id];
  state.row.set_id(id);
  return &state;
}

void Communicators::NoteMade(uint64_t id, uint32_t size) {
  if (State* state = StateOf(id)) state->row.set_size(size);
}

Communicators::Call Communicators::NoteCall(uint64_t id, const std::string& name, uint64_t bytes,
                                            int64_t time_ns) {
  State* state = StateOf(id);
  if (state == nullptr) return {};
  Call call{id, {}};
  call.row.set_name(name);
  call.row.set_bytes(bytes);
  state->row.set_last_call_ns(last_call_ns_ = time_ns);
  if (CollectiveOfCall(name) == CollectiveKind::kSendOrReceive) return call;
  state->row.set_count(state->row.count() + 1);
  call.row.set_number(state->row.count());
  return call;
}

// Work comes in another lane than its launch, and may be read first.
void Communicators::NoteLaunch(std::vector<Call> calls, int64_t correlation, int64_t time_ns) {
  if (correlation <= answered_) return;
  for (Call& call : calls) {
    if (call.communicator == 0 || pending_.size() == kMostPending) continue;
    call.row.set_launch_ns(time_ns);
    pending_.emplace(correlation, std::move(call));
  }
}

void Communicators::NoteCaptured(const std::vector<Call>& calls) {
  for (const Call& call : calls) {
    if (State* state = StateOf(call.communicator)) state->row.set_is_in_a_graph(true);
  }
}

void Communicators::Answer(int64_t correlation) {
  const auto [first, end] = pending_.equal_range(correlation);
  for (auto entry = first; entry != end; ++entry) {
    int64_t& answered = states_[entry->second.communicator].answered;
    answered = std::max(answered, correlation);
  }
  pending_.erase(first, end);
}

void Communicators::NoteFinishedBefore(int64_t time_ns) {
  while (!pending_.empty() && pending_.begin()->second.row.launch_ns() < time_ns)
    pending_.erase(pending_.begin());
}

void Communicators::ExcuseSince(int64_t time_ns) {
  while (!pending_.empty() && pending_.rbegin()->second.row.launch_ns() >= time_ns)
    pending_.erase(std::prev(pending_.end()));
}

bool Communicators::Update(int64_t now_ns, v1::Progress& progress) {
  size_t overdue = 0;
  for (auto entry = pending_.begin();
       entry != pending_.end() &&
       entry->second.row.launch_ns() <= now_ns - UnansweredLaunches::kOverdueNs;) {
    // A communicator's kernels run in order, so this one's record was lost.
    const bool is_lost = entry->first < states_[entry->second.communicator].answered;
    entry = is_lost ? pending_.erase(entry) : std::next(entry);
    overdue += is_lost ? 0 : 1;
  }
  const bool has_news = std::exchange(overdue_, overdue) != overdue;
  if (!std::exchange(has_changed_, false) && !has_news) return false;
  progress.clear_communicators();
  std::map<uint64_t, v1::Communicator*> rows;
  for (const auto& [id, state] : states_) *(rows[id] = progress.add_communicators()) = state.row;
  for (auto entry = pending_.begin(); overdue-- > 0; ++entry) {
    v1::Communicator& row = *rows[entry->second.communicator];
    if (row.overdue_size() < kMostListed) *row.add_overdue() = entry->second.row;
  }
  return has_news;
}

}  // namespace brick::relay

#include "collector/service/relay/duty_cycle.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "collector/trace/model/own_marks.h"

namespace brick::relay {
namespace {

constexpr size_t kMostRests = 1024;  // CUPTI delivers nothing later than that.

}  // namespace

DutyCycle::DutyCycle(BatchBuilder& builder, ring::Header& header)
    : builder_(builder),
      host_(header.pause),
      window_ns_(header.host.duty_window_ns),
      period_ns_(header.host.duty_period_ns) {}

void DutyCycle::OnRange(const std::string& name, size_t depth, int64_t start_ns) {
  latest_ns_ = std::max(latest_ns_, start_ns);
  if (edges_.OnRange(name, depth, start_ns)) OnEdge(start_ns);
}

void DutyCycle::OnCall(const ring::Api& api) {
  const Call& call = builder_.events().calls.back();
  latest_ns_ = std::max(latest_ns_, call.end_ns);
  if (!ring::IsOffInAPause(api.effect) || call.result != 0) return;
  const bool is_own = !call.nested && !call.captured;
  const Role role = is_own && ring::IsAReplay(api)         ? Role::kReplay
                    : is_own && ring::IsABlockingSync(api) ? Role::kSync
                                                           : Role::kLeftOut;
  roles_.resize(builder_.events().calls.size());
  roles_.back() = role;
  if (first_launch_ns_ == 0 && api.effect == ring::Effect::kLaunches) {
    first_launch_ns_ = window_start_ns_ = call.start_ns;
    due_ns_ = call.start_ns + window_ns_;
  }
  if (role == Role::kReplay && edges_.OnReplay(call.start_ns)) OnEdge(call.start_ns);
  if (role == Role::kSync && edges_.OnSync(call.stack, call.end_ns)) OnEdge(call.end_ns);
}

void DutyCycle::OnEdge(int64_t time_ns) {
  if (time_ns >= due_ns_) Switch(time_ns);
}

void DutyCycle::Switch(int64_t time_ns) {
  NoteTimes();
  AddMark(is_resting() ? kWindowMark : kRestMark, time_ns, builder_.process().pid());
  if (is_resting()) {
    rests_.back().end_ns = window_start_ns_ = time_ns;
    untraced_ns_ += time_ns - rests_.back().start_ns;
    due_ns_ = time_ns + window_ns_;
    const auto all_ns = static_cast<double>(time_ns - first_launch_ns_);
    builder_.progress().set_duty_factor(
        static_cast<float>(all_ns / (all_ns - static_cast<double>(untraced_ns_))));
    return;
  }
  rests_.push_back({.start_ns = time_ns, .last_before = last_correlation_});
  if (rests_.size() > kMostRests) rests_.pop_front();
  due_ns_ = kOpen;
  // Rests vary evenly by a quarter either way, so that they keep no step with the program's phases.
  phase_ = std::fmod(phase_ + std::numbers::phi, 1);
  const int64_t usual_ns = period_ns_ - window_ns_;
  rest_until_ns_ = std::max(window_start_ns_ + period_ns_, time_ns + usual_ns / 2) +
                   std::llround((phase_ - 0.5) / 2 * static_cast<double>(usual_ns));
}

// The time since the last event counts only once another follows.
void DutyCycle::NoteTimes() {
  const int64_t since_ns = is_resting() ? rests_.back().start_ns : window_start_ns_;
  if (latest_ns_ < since_ns) return;
  v1::Progress& progress = builder_.progress();
  progress.set_untraced_ns(untraced_ns_ + (is_resting() ? latest_ns_ - since_ns : 0));
  progress.set_traced_ns(latest_ns_ - first_launch_ns_ - progress.untraced_ns());
}

void DutyCycle::Tick(int64_t now_ns) {
  v1::Progress& progress = builder_.progress();
  if (first_launch_ns_ == 0) return;
  if (untraced_ns_ == 0)
    progress.set_duty_factor(static_cast<float>(period_ns_) / static_cast<float>(window_ns_));
  NoteTimes();

  const bool wants_rest = is_resting() && now_ns < rest_until_ns_;
  const bool has_obeyed = host_.RequestRest(wants_rest);
  if (due_ns_ == kOpen && !wants_rest && has_obeyed) due_ns_ = now_ns;
  if (now_ns < due_ns_) return;
  // A window waits up to a period for a loop to show. A rest that has none ends at once.
  const int64_t patience_ns =
      edges_.Choose(now_ns).value_or(is_resting() ? 0 : period_ns_ - window_ns_);
  if (now_ns - due_ns_ < patience_ns) return;
  edges_.Abandon();
  if (!edges_.Choose(now_ns)) Switch(now_ns);
}

void DutyCycle::AddMark(absl::string_view name, int64_t time_ns, int64_t thread) {
  builder_.events().marks.push_back(
      {time_ns, time_ns, thread, builder_.dictionary().ScopeId(0, name, "")});
}

bool DutyCycle::IsInARest(int64_t start_ns, int64_t end_ns) const {
  const auto after = std::ranges::upper_bound(rests_, start_ns, {}, &Rest::start_ns);
  return after != rests_.begin() && start_ns < std::prev(after)->end_ns &&
         end_ns <= std::prev(after)->end_ns;
}

bool DutyCycle::IsInARest(const Work& work) const {
  if (work.correlation == 0) return IsInARest(work.start_ns, work.start_ns);
  const auto after = std::ranges::lower_bound(rests_, work.correlation, {}, &Rest::last_before);
  return after != rests_.begin() && work.correlation < std::prev(after)->first_after;
}

void DutyCycle::NoteCorrelation(const Call& call) {
  if (call.correlation == 0 || IsInARest(call.start_ns, call.start_ns)) return;
  last_correlation_ = std::max(last_correlation_, call.correlation);
  auto rest = rests_.rbegin();
  for (; rest != rests_.rend() && call.start_ns < rest->start_ns; ++rest)
    rest->last_before = std::max(rest->last_before, call.correlation);
  if (rest != rests_.rend()) rest->first_after = std::min(rest->first_after, call.correlation);
}

void DutyCycle::Filter(EventTables& events) {
  roles_.resize(events.calls.size());
  size_t kept = 0;
  for (size_t i = 0; i < roles_.size(); ++i) {
    const Call call = events.calls[i];
    NoteCorrelation(call);
    if ((roles_[i] == Role::kKept && !call.is_overhead()) ||
        !IsInARest(call.start_ns, call.start_ns)) {
      events.calls[kept++] = call;
    } else if (roles_[i] == Role::kReplay) {
      AddMark(kUntracedReplayMark, call.start_ns, call.thread);
    } else if (roles_[i] == Role::kSync) {
      AddMark(kUntracedSyncMark, call.end_ns, call.thread);
    }
  }
  events.calls.resize(kept);
  roles_.clear();
  for (Range& range : events.ranges) range.untraced = IsInARest(range.start_ns, range.end_ns);
  std::erase_if(events.works, [&](const Work& work) { return IsInARest(work); });
  std::erase_if(events.syncs, [&](const Sync& sync) {
    return IsInARest(Work{.start_ns = sync.start_ns, .correlation = sync.correlation});
  });
  std::erase_if(events.notes, [&](const Note& note) {
    return note.type == Note::kSample && IsInARest(note.start_ns, note.start_ns);
  });
}

}  // namespace brick::relay

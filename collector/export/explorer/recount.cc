#include "collector/export/explorer/recount.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "collector/analysis/summary/idle_causes.h"
#include "collector/analysis/summary/rows/site_sums.h"
#include "collector/base/utf8.h"

namespace brick::explorer {

Recount::Recount(const RunReader& run, std::shared_ptr<NameTables> names, const Chosen& chosen,
                 DeviceTable& devices, std::vector<const Grounds*> grounds, bool is_judged,
                 Page page)
    : chosen_(chosen),
      grounds_(std::move(grounds)),
      judged_(is_judged ? Tracks::kJudged : 0),
      page_(page),
      walk_(run, std::move(names), chosen.selection),
      scan_(walk_, devices, StepBounds::Of(chosen.steps)),
      summariser_(
          scan_,
          {.idle_listener = {[this](const IdleFinder::Piece& piece) { OnPiece(piece); }},
           .pattern_listener = [this](Pattern pattern, const WorkIdentity& work) {
             MarkWork(work, MarksWhere([&](const Grounds& one) { return one.pattern == pattern; }));
           }}) {
  for (const Steps& own : chosen.steps) step_names_.push_back(own.name);
  counts_launches_ = MarksWhere([](const Grounds& one) { return one.has_launch != nullptr; }) != 0;
}

Summary Recount::Run() {
  walk_.Read({this});
  Summary summary = std::move(scan_.stretches.list.front().summary);
  summary.Merge(scan_.stretches.ending);
  if (judged_ == 0) return summary;
  waits_.Write(*page_.data.mutable_waits());
  for (auto& [kind, row] : kinds_) {
    row.set_name(std::string(NameOf(kind)));
    *page_.data.add_kinds() = row;
  }
  return summary;
}

// Both are one stage of the walk, as both write to the page.
void Recount::Read(const Columns& columns) {
  summariser_.Read(columns);
  columns.ShowTo(*this);
}

uint32_t Recount::MarksWhere(absl::FunctionRef<bool(const Grounds&)> holds) const {
  uint32_t marks = 0;
  for (size_t i = 0; i < grounds_.size(); ++i) {
    if (grounds_[i] != nullptr && holds(*grounds_[i])) marks |= Tracks::MarkOf(static_cast<int>(i));
  }
  return marks;
}

void Recount::On(const WorkRow& work) {
  const WorkSite& site = *work.site;
  if (!site.is_placed || !site.is_timed) return;
  std::optional<uint32_t>& marks = work_marks_.Get(site);
  const Grounds::Work asked{site.process,     *walk_.names(), site.shape->shape,
                            site.shape->kind, site.kernel,    site.brick};
  if (!marks)
    marks = judged_ |
            MarksWhere([&](const Grounds& one) { return one.has_work && one.has_work(asked); });
  MarkWork(WorkIdentity::Of(work), *marks | (counts_launches_ ? MarksOfLaunch(work, asked) : 0));
  v1::Report::Share& kind = kinds_[site.shape->kind];
  kind.set_count(kind.count() + 1);
  kind.set_gpu_ns(WrappingAdd(kind.gpu_ns(), work.ns));
  kind.set_exclusive_ns(WrappingAdd(kind.exclusive_ns(), work.exclusive_ns()));
}

uint32_t Recount::MarksOfLaunch(const WorkRow& work, const Grounds::Work& asked) {
  if (!asked.kernel || !work.site->has_launch()) return 0;
  const Steps& steps = chosen_.steps[asked.process];
  const std::optional<size_t> step = steps.At(work.launch_start_ns);
  auto& [last_step, count] = launch_counts_[{asked.process, asked.brick, *asked.kernel}];
  if (std::exchange(last_step, step) != step) count = 0;
  const int64_t earlier = count++;
  return MarksWhere([&](const Grounds& one) {
    return one.has_launch &&
           one.has_launch(asked, earlier, step ? steps.list[*step].work_count : 0);
  });
}

void Recount::MarkWork(const WorkIdentity& work, uint32_t marks) {
  if (marks == 0) return;
  page_.timeline.AddMarks(work, marks);
  Count(marks, work.kernel ? "kernel" : "transfer", page_.clock.At(work.process, work.start_ns),
        DurationNs(work));
}

void Recount::Count(uint32_t marks, const char* type, int64_t start_ns, int64_t ns) {
  for (uint32_t findings = marks / Tracks::MarkOf(0); findings != 0; findings &= findings - 1) {
    v1::Explorer::Grounds& row = *page_.data.mutable_grounds(std::countr_zero(findings));
    if (row.type() != type) row.set_type(row.count() == 0 ? type : "work");
    row.set_count(row.count() + 1);
    row.set_ns(WrappingAdd(row.ns(), ns));
    if (ns <= row.longest_ns()) continue;
    row.set_longest_start_ns(start_ns);
    row.set_longest_ns(ns);
  }
}

uint32_t Recount::MarksOf(const IdleFinder::Piece& piece) {
  using Drain = Grounds::Drain;
  const NameTables& names = *walk_.names();
  const Steps& steps = chosen_.steps[piece.process];
  Summary::Idle counted = piece.counted;
  if (piece.is_first_wait && !HasSteadyState(steps))
    Merge(counted, FirstWaitCorrection(names.bricks, steps, piece.launch_ns, piece.brick,
                                       piece.call, counted));
  if (counted.after_sync.count > 0) {
    drained_ = {
        KindOfCall(names.calls[piece.call]) == CallKind::kRelease ? Drain::kFree : Drain::kSync,
        piece.process,
        piece.device,
        {piece.start_ns, WrappingAdd(piece.start_ns, counted.after_sync.gpu_ns)}};
  }
  const bool is_drained = drained_.process == piece.process && drained_.device == piece.device &&
                          drained_.time.Holds(piece.start_ns);
  const Drain drain = is_drained ? drained_.by : Drain::kNone;
  const auto [entry, added] =
      wait_marks_.try_emplace({piece.process, piece.brick, piece.call, counted.stall_ns > 0,
                               counted.warm_up_ns > 0, drain});
  if (!added) return entry->second;
  const IdleCause cause = IdleCause::Of(names, step_names_, piece.brick, piece.call);
  v1::Report::Idle row;
  row.set_cause(WordFor(cause.cause));
  row.set_name(cause.name);
  names.bricks.WritePath(piece.brick, *row.mutable_path());
  row.set_ns(counted.ns);
  row.set_stall_ns(counted.stall_ns);
  row.set_warm_up_ns(counted.warm_up_ns);
  return entry->second = judged_ | MarksWhere([&](const Grounds& one) {
                           return one.has_wait && one.has_wait({piece.process, row, drain});
                         });
}

// The first sample in a piece stands for its start, and each later one for the time from its own
// on.
void Recount::OnPiece(const IdleFinder::Piece& piece) {
  if (piece.end_ns <= piece.start_ns) return;
  const uint32_t marks = MarksOf(piece);
  const HostSamples::Sample* last = nullptr;
  int64_t from_ns = piece.start_ns;
  if (piece.samples != nullptr) {
    piece.samples->ForEachIn(
        piece.start_ns, piece.end_ns, [&](const HostSamples::Sample& sample, int64_t /*ns*/) {
          if (last != nullptr && from_ns < sample.time_ns &&
              (last->stack != sample.stack || last->state != sample.state))
            AddWait(piece, last, {std::exchange(from_ns, sample.time_ns), sample.time_ns}, marks);
          last = &sample;
        });
  }
  AddWait(piece, last, {from_ns, piece.end_ns}, marks);
}

void Recount::AddWait(const IdleFinder::Piece& piece, const HostSamples::Sample* sample,
                      Selection::Window time, uint32_t marks) {
  const bool is_sampled = sample != nullptr && sample->stack != 0;
  const bool is_next_launch = piece.call == CallTable::kNoCall && !is_sampled;
  const int64_t stack = is_sampled ? sample->stack : piece.stack;
  const HostState state = sample != nullptr ? sample->state : HostState::kUnknown;
  const auto [entry, added] = wait_subjects_.try_emplace(
      {piece.process, piece.brick, piece.call, stack, is_next_launch, state});
  if (added) {
    const IdleCause cause = IdleCause::Of(*walk_.names(), step_names_, piece.brick, piece.call);
    v1::Explorer::Subject subject;
    subject.set_type("wait");
    subject.set_name(ValidUtf8(cause.name));
    subject.set_cause(WordFor(cause.cause));
    subject.set_brick(piece.brick);
    subject.set_process(static_cast<uint32_t>(piece.process));
    if (const std::optional<uint32_t> id = page_.catalog.StackId(piece.process, stack))
      subject.set_stack(*id);
    subject.set_is_next_launch(is_next_launch);
    if (state != HostState::kUnknown) subject.set_state(DescribeState(NameOf(state)));
    entry->second = page_.catalog.Intern(std::move(subject));
  }
  const int64_t start_ns = page_.clock.At(piece.process, time.start_ns);
  const int64_t ns = DurationNs(time);
  page_.idle.Add(scan_.devices.Get(walk_.stream(piece.process), piece.device).id,
                 {start_ns, WrappingAdd(start_ns, ns), entry->second, marks});
  Count(marks, "wait", start_ns, ns);
  waits_.Add(entry->second, ns);
}

}  // namespace brick::explorer

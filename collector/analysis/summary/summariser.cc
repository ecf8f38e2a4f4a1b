#include "collector/analysis/summary/summariser.h"

#include <utility>

namespace brick {

Summariser::Summariser(Scan& scan, Options options)
    : scan_(scan),
      stretch_events_(options.stretch_events),
      idle_(scan, std::move(options.idle_listener)),
      patterns_(scan, std::move(options.pattern_listener)),
      operators_(scan, options.peaks) {
  if (options.subset.is_set()) subset_.emplace(scan.walk, options.subset);
}

// Routine rows are added many at a time, while they have one thread and one stretch.
[[gnu::noinline, gnu::flatten]] void Summariser::OnEach(std::span<const HostRow> rows) {
  events_ += rows.size();
  const HostRow* const end = rows.data() + rows.size();
  for (const HostRow* row = rows.data(); row != end;) {
    const HostRow* const first = row++;
    if (!first->is_routine || subset_) {
      AddOtherRow(*first);
      continue;
    }
    const Selection::Window stretch = scan_.stretches.Around(first->process(), first->start_ns);
    while (row != end && row->is_routine && row->thread == first->thread &&
           stretch.Holds(row->start_ns))
      PrefetchAhead(*row++);
    idle_.AddEach({first, row});
    sums_.AddEach({first, row}, scan_.stretches.At(first->process(), first->start_ns));
  }
}

[[gnu::noinline, gnu::flatten]] void Summariser::AddOtherRow(const HostRow& row) {
  idle_.On(row);
  if (row.is_context) return;
  const Stretches::Place& place = scan_.stretches.Of(row.process(), row);
  if (row.is_range) return sums_.AddRange(row, place);
  if (!subset_ || subset_->HasBrick(row.brick)) sums_.AddCall(row, place);
  if (row.kind == CallKind::kReset) memory_.AddReset(row);
  if (row.kind != CallKind::kSynchronize) return;
  facts_.AddSync(row);
  patterns_.AddSync(row);
}

[[gnu::noinline, gnu::flatten]] void Summariser::OnEach(std::span<const WorkRow> rows) {
  events_ += rows.size();
  const bool has_subset = subset_.has_value();
  for (const WorkRow& work : rows) {
    PrefetchAhead(work);
    Site& site = sites_.Get(*work.site);
    if (!site.starts.Holds(work.start_ns) || !site.launches.Holds(work.launch_start_ns) ||
        (has_subset && IsChosen(work) != site.traits.is_chosen)) [[unlikely]]
      OpenTotals(work, site);
    if (site.is_usual) [[likely]] {
      AddRow(work, site, Traits{});
    } else {
      AddUnusualRow(work, site);
    }
  }
  idle_.SettleQueue();
}

[[gnu::noinline, gnu::flatten]] void Summariser::AddUnusualRow(const WorkRow& work, Site& site) {
  if (work.site->is_timed) return AddRow(work, site, site.traits);
  site.totals->Add(work);
  if (work.site->is_placed) failures_.AddUntimed(work);
}

[[gnu::always_inline]] inline void Summariser::AddRow(const WorkRow& __restrict work, Site& site,
                                                      Traits traits) {
  site.totals->Add(work);
  if (traits.is_in_order && traits.has_shape) {
    idle_.Add(work, site.place, site.idle);
    if (traits.is_context) return;
    facts_.Check(work);
    patterns_.AddInOrder(work, site.place.all->patterns, site.patterns);
  }
  if (!traits.is_chosen) return;
  if (traits.is_kernel) {
    site.sums.kernel->durations.Add(work.ns);
    if (site.has_operator) [[unlikely]]
      operators_.Add(work, site.sums);
    if (traits.has_shape) patterns_.AddKernel(work, site.place, site.patterns);
  } else {
    sums_.AddTransfer(work, site.place);
  }
  if (traits.is_transfer && traits.has_shape)
    patterns_.AddPlacedCopy(work, site.place, site.patterns);
  if (traits.has_launch) Phases::Add(work, site.phase);
}

bool Summariser::IsChosen(const WorkRow& work) {
  const WorkSite& site = *work.site;
  return site.is_timed && site.is_placed &&
         (!subset_ || subset_->Has(work.ns, site.brick, site.kernel));
}

[[gnu::noinline]] void Summariser::OpenTotals(const WorkRow& work, Site& site) {
  const WorkSite& from = *work.site;
  const Stretches::Place place = scan_.stretches.Of(from.process, work);
  if (place.serial != site.place.serial) {
    site = {.place = place};
    if (from.is_timed && !from.is_context && !from.shape->is_lost)
      site.patterns = patterns_.Describe(from);
    site.phase = phases_.Describe(from, *place.own);
    site.has_operator = !Operators::IsPlain(from);
  }
  site.traits = {.is_in_order = from.is_in_order,
                 .has_shape = !from.shape->is_lost,
                 .is_context = from.is_context,
                 .is_chosen = IsChosen(work),
                 .is_kernel = from.kernel.has_value(),
                 .is_transfer = from.shape->kind == Category::kTransfer,
                 .has_launch = from.has_launch()};
  site.is_usual = site.traits == Traits{};
  if (site.traits.is_chosen && site.sums.work == nullptr) site.sums = sums_.Describe(from, place);
  if (from.is_on_timeline()) facts_.NoteDevice(from);
  site.totals =
      &open_
           .emplace_back(Open{{&work, place},
                              from.number,
                              site.traits.is_chosen ? std::optional(site.sums) : std::nullopt})
           .totals;
  // Whether work with no launch was queued before the recording began depends on its own id.
  site.starts = {0, 0};
  if (!from.is_timed || (!from.has_launch() && work.correlation != 0)) return;
  site.starts = scan_.stretches.Around(from.process, work.start_ns);
  site.launches = {};
  scan_.bounds[from.process].NarrowStarts(work.start_ns, site.starts);
  scan_.bounds[from.process].NarrowLaunches(work.launch_start_ns, site.launches);
}

[[gnu::noinline]] void Summariser::CloseTotals() {
  for (const auto& [totals, number, sums] : open_) {
    const WorkSite& from = totals.site();
    sites_.ByNumber(number).starts = {0, 0};
    if (from.is_in_order && !from.is_context) facts_.AddInOrder(totals);
    if (!from.is_placed) continue;
    facts_.AddPlaced(totals);
    sums_.AddReplayed(totals);
    for (const auto& [brick, declared] : from.declared) {
      for (int64_t i = 0; i < totals.all.count; ++i)
        annotations_.AddDeclared(from.process, brick, declared, 0);
    }
    if (!sums) continue;
    Sums::Add(totals, *sums);
    if (from.kernel && Operators::IsPlain(from)) sums->work->by_ptx += totals.exclusive();
    if (!from.shape->is_lost) patterns_.AddPlaced(totals);
  }
  open_.clear();
}

void Summariser::On(const MarkRow& row) {
  idle_.On(row);
  if (!row.is_context) annotations_.AddMark(row.process, row.mark, row.name);
}

void Summariser::On(const NoteRow& row) { annotations_.AddNote(row.process, row.seen); }

void Summariser::On(const SampleRow& row) { idle_.On(row); }

void Summariser::On(const DeclaredRow& row) {
  annotations_.AddDeclared(row.process, row.brick, row.work, row.host_ns);
}

void Summariser::On(const CallDetails& row) { failures_.AddCall(row.process, row.seen); }

void Summariser::On(const UnansweredRow& row) {
  CloseTotals();
  facts_.AddUnanswered(row.process, row.launch);
  failures_.AddUnanswered(row.process, row.launch);
}

void Summariser::On(const MemoryRow& row) { memory_.Add(row.process, row.event, row.brick); }

void Summariser::On(const ReachedRow& row) {
  CloseTotals();
  scan_.stretches.NoteReached(row.time_ns);
  if (events_ < stretch_events_) return;
  events_ = 0;
  scan_.stretches.Cut();
}

[[gnu::flatten]] void Summariser::Read(const Columns& columns) {
  columns.ShowTo(*this);
  CloseTotals();
}

void Summariser::OnEnd() {
  idle_.Finish();
  facts_.Finish();
  memory_.Finish();
  operators_.Finish();
  Walk& walk = scan_.walk;
  scan_.stretches.ending.facts = {.undecodable_batches = static_cast<int64_t>(walk.undecodable()),
                                  .unplaced_handoffs = walk.unplaced_handoffs(),
                                  .lost_names = walk.names()->lost()};
}

}  // namespace brick

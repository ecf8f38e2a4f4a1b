// Time by stream, by CUDA call, by kind of copy and by sync.
#include <map>
#include <tuple>

#include "collector/analysis/names/transfers.h"
#include "collector/analysis/summary/rows/rows.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

using Report = v1::Report;

void AddStreams(const SummarisedRun& run, Report& report) {
  struct Stream {
    CategoryTallies exclusive;
    int64_t gpu_ns = 0;
  };
  std::map<std::tuple<size_t, uint32_t, uint32_t>, Stream> streams;
  run.ForEachWork([&](size_t process, const Setup& setup, BrickId, const Summary::Work& work) {
    if (setup.is_lost) return;
    Stream& stream = streams[{process, setup.shape.device(), setup.shape.stream()}];
    stream.exclusive[setup.kind] +=
        {work.all.count, WrappingSub(work.all.gpu_ns, work.overlapped_ns)};
    Merge(stream.gpu_ns, work.all.gpu_ns);
  });
  for (const auto& [key, stream] : streams) {
    const auto& [process, device, id] = key;
    Report::Stream& row = *report.add_streams();
    row.set_device(run.device(process, device).id);
    row.set_pid(run.stream(process).process.pid());
    row.set_id(id);
    Tally all;
    int64_t most_ns = -1;
    stream.exclusive.ForEach([&](Category kind, const Tally& tally) {
      all += tally;
      if (tally.gpu_ns > most_ns) row.set_main_kind(std::string(NameOf(kind)));
      most_ns = std::max(most_ns, tally.gpu_ns);
    });
    row.set_count(all.count);
    row.set_gpu_ns(stream.gpu_ns);
    row.set_exclusive_ns(all.gpu_ns);
  }
  SortRows(*report.mutable_streams(), &Report::Stream::gpu_ns);
}

void AddCalls(const Summary& summary, Report& report) {
  for (const auto& [id, calls] : summary.calls) {
    Report::Call& row = calls.is_overhead ? *report.add_overheads() : *report.add_calls();
    row.set_name(ValidUtf8(summary.names->calls[id]));
    row.set_count(calls.tally.count);
    row.set_host_ns(calls.tally.gpu_ns);
    row.set_max_ns(calls.max_ns.or_zero());
  }
  SortRows(*report.mutable_calls(), &Report::Call::host_ns, &Report::Call::name);
  SortRows(*report.mutable_overheads(), &Report::Call::host_ns, &Report::Call::name);
}

void AddCopies(const SummarisedRun& run, Report& report) {
  using Shape = v1::Shape;
  std::map<std::tuple<Shape::Direction, Shape::Memory, Shape::Memory, Shape::Migration>,
           std::pair<Tally, int64_t>>
      copies;
  run.ForEachWork([&](size_t, const Setup& setup, BrickId, const Summary::Work& work) {
    const Shape& shape = setup.shape;
    if (shape.type() != Shape::TYPE_COPY) return;
    auto& [tally, bytes] =
        copies[{shape.direction(), shape.source(), shape.destination(), shape.migration()}];
    tally += CopiesIn(setup, work);
    Merge(bytes, work.bytes);
  });
  for (const auto& [key, sums] : copies) {
    const auto& [direction, source, destination, migration] = key;
    Report::Copy& row = *report.add_copies();
    row.set_direction(InWords(Shape::Direction_Name(direction)));
    row.set_source(InWords(Shape::Memory_Name(source)));
    row.set_destination(InWords(Shape::Memory_Name(destination)));
    if (migration != Shape::MIGRATION_NONE)
      row.set_migration(InWords(Shape::Migration_Name(migration)));
    row.set_count(sums.first.count);
    row.set_bytes(sums.second);
    row.set_gpu_ns(sums.first.gpu_ns);
    if (row.gpu_ns() > 0)
      row.set_gb_per_s(static_cast<double>(row.bytes()) / static_cast<double>(row.gpu_ns()));
  }
  SortRows(*report.mutable_copies(), &Report::Copy::gpu_ns);
}

void AddSyncs(const Summary& summary, Report& report) {
  Report::Totals& totals = *report.mutable_totals();
  for (const auto& [key, tally] : summary.syncs) {
    const auto& [is_explicit, call, brick] = key;
    Report::Sync& row = *report.add_syncs();
    row.set_kind(is_explicit ? "explicit" : "implicit");
    row.set_name(ValidUtf8(summary.names->calls[call]));
    summary.names->bricks.WritePath(brick, *row.mutable_path());
    row.set_count(tally.count);
    row.set_host_ns(tally.gpu_ns);
    if (!is_explicit) totals.set_implicit_sync_count(totals.implicit_sync_count() + tally.count);
  }
  SortRows(*report.mutable_syncs(), &Report::Sync::host_ns, [](const auto& row) {
    return std::tuple(row.name(), PathOrder{row.path()}, row.kind());
  });
}

}  // namespace

void AddBreakdownRows(const SummarisedRun& run, Report& report) {
  AddStreams(run, report);
  AddCalls(run.summary(), report);
  AddCopies(run, report);
  AddSyncs(run.summary(), report);
}

}  // namespace brick

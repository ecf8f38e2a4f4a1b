#include "collector/analysis/summary/annotations.h"

#include "collector/trace/model/own_marks.h"
#include "tensor.pb.h"

namespace brick {
namespace {

std::string RowName(absl::flat_hash_set<std::string>& known, absl::string_view name) {
  if (known.size() < Summary::kMaxNames) known.emplace(name);
  return known.contains(name) ? std::string(name) : Summary::kMoreNames;
}

void AddReading(const v1::GpuReading& reading, Summary::Health& health) {
  const auto known = [](uint32_t value) { return Tally{value != 0 ? 1 : 0, value}; };
  Summary::Health one{1,
                      known(reading.sm_mhz()),
                      known(reading.memory_mhz()),
                      known(reading.power_mw()),
                      {reading.max_sm_mhz()},
                      {reading.power_limit_mw()},
                      {reading.celsius()}};
  for (size_t i = 0; i < kThrottleReasons.size(); ++i)
    one.throttled[i] = (reading.throttle_reasons() & kThrottleReasons[i].second) != 0 ? 1 : 0;
  Merge(health, one);
}

}  // namespace

void Annotations::AddMark(size_t process, const Mark& mark, absl::string_view name) {
  if (IsOfADutyCycle(name)) return;
  Summary& all = *scan_.stretches.Of(process, mark).all;
  ++all.counts.marks;
  ++all.markers[RowName(markers_, name)].count;
}

void Annotations::AddNote(size_t process, const SeenNote& seen) {
  const Note& note = seen.note;
  Summary& all = *scan_.stretches.Of(process, note).all;
  if (note.type == Note::kTensor) {
    v1::Tensor tensor;
    if (!tensor.ParseFromString(note.content) || tensor.part_offset() != 0) return;
    ++all.counts.tensors;
    Merge(all.facts.tensor_read_ns, tensor.read_ns());
  }
  if (v1::GpuReading reading;
      note.type == Note::kGpuReading && reading.ParseFromString(note.content))
    AddReading(reading, scan_.stretches.Of(process, note).own->health[reading.device()]);
  if (note.type == Note::kCounter) {
    Merge(all.counters[RowName(counters_, seen.name)],
          Summary::Counter{1, note.value, {{{note.start_ns, note.value}}}, {note.start_ns}});
  }
  if (note.type != Note::kText || note.attached == 0) return;
  const bool is_span = note.attached == Note::kToSpan;
  Merge(
      is_span ? all.spans[RowName(spans_, seen.owner)] : all.markers[RowName(markers_, seen.owner)],
      Summary::Marker{is_span ? 1 : 0, {{{note.start_ns, note.position, note.content}}}});
}

[[gnu::noinline]] void Annotations::AddDeclared(size_t process, uint32_t brick,
                                                const DeclaredWork& work, int64_t host_ns) {
  Merge(scan_.stretches.Now(process).all->declared[{brick, work.level}],
        Summary::Declared{1, static_cast<double>(host_ns), work.elements, work.flops, work.bytes});
}

}  // namespace brick

#include "collector/export/explorer/timeline.h"

#include <algorithm>

#include "collector/analysis/summary/memory_observer.h"
#include "collector/analysis/summary/sums.h"

namespace brick::explorer {
namespace {

using Type = Tracks::Type;

Tracks::Key OnThread(size_t process, int64_t thread, Type type) {
  return {.area = Tracks::Area::kHost,
          .group = process,
          .thread = thread,
          .process = process,
          .type = type};
}

const char* TypeOf(const SeenCall& seen) {
  if (seen.call.added) return "added sync";
  if (seen.kind == CallKind::kSynchronize) return "sync";
  return seen.kind == CallKind::kRelease ? "implicit sync" : "call";
}

}  // namespace

Tracks::Key Timeline::OnDevice(size_t process, uint32_t device, uint32_t stream, Type type) {
  // A GPU's memory comes below its streams.
  return {.group = devices_.Get(walk_.stream(process), device).id,
          .process = process,
          .stream = type == Type::kMemory ? UINT32_MAX : stream,
          .type = type};
}

void Timeline::OnRange(size_t process, const Range& range, std::optional<uint32_t> brick) {
  Tracks::Event event = TimesOf(process, range);
  if (!brick || !IsTimed(range) || !Admit(event)) return;
  event.subject = catalog_.Named("brick", walk_.bricks().name(*brick), *brick);
  event.brick = *brick;
  tracks_.Add(OnThread(process, range.thread, Type::kBricks), event);
}

void Timeline::OnMark(size_t process, const Mark& mark, absl::string_view name) {
  Tracks::Event event = TimesOf(process, mark);
  if (!Admit(event)) return;
  event.subject = catalog_.Named("marker", name, BrickTree::kRoot);
  tracks_.Add(OnThread(process, mark.thread, Type::kMarkers), event);
}

void Timeline::OnNote(size_t process, const SeenNote& seen) {
  const Note& note = seen.note;
  const int64_t time_ns = clock_.At(process, note.start_ns);
  if (!windows_.Overlaps(time_ns, time_ns)) return;
  const bool is_counter = note.type == Note::kCounter;
  const std::optional<uint32_t> subject = catalog_.OfNote(seen);
  if (!subject || !windows_.Admit(time_ns, time_ns, is_counter ? 1 : kNoteWeight)) return;
  tracks_.Add(OnThread(process, note.thread, Type::kMarkers),
              {.start_ns = time_ns,
               .end_ns = time_ns,
               .subject = *subject,
               .value = is_counter ? note.value : WrappingSub(note.position, 1)});
}

void Timeline::OnCall(size_t process, const SeenCall& seen) {
  const Call& call = seen.call;
  if (seen.kind == CallKind::kReset && !call.nested && call.result == 0) {
    // Which device it resets is known only if the process uses no other.
    const auto first = memory_.lower_bound({process, 0});
    if (std::distance(first, memory_.lower_bound({process + 1, 0})) == 1) {
      EndLevel(process, first->first.second, first->second, clock_.At(process, call.end_ns));
      first->second = {};
    }
  }
  Tracks::Event event = TimesOf(process, call);
  if ((call.nested && seen.kind != CallKind::kLoad) || !IsTimed(call) || !Admit(event)) return;
  const auto& names = seen.dictionary.thread_names();
  if (const auto name = names.find(call.thread); name != names.end())
    thread_names_[{process, call.thread}] = name->second;
  event.subject =
      catalog_.Named(TypeOf(seen), seen.name, seen.brick, catalog_.StackId(process, call.stack));
  event.value = call.result;
  const uint32_t id = tracks_.Add(OnThread(process, call.thread, Type::kCalls), event);
  if (call.correlation != 0) launches_[{process, call.correlation}] = id;
}

uint32_t Timeline::EventOf(size_t process, const Launch& launch) {
  const auto outer = launches_.find({process, launch.outer_correlation});
  if (outer != launches_.end()) return outer->second;
  const auto [entry, added] = launches_.try_emplace(std::pair(process, launch.correlation));
  if (added) {
    Tracks::Event event = TimesOf(process, launch);
    event.subject = catalog_.Named("call", walk_.call_name(launch.name), launch.brick,
                                   catalog_.StackId(process, launch.stack));
    entry->second = tracks_.Add(OnThread(process, launch.host_thread->id, Type::kCalls), event);
  }
  return entry->second;
}

void Timeline::OnReplayed(size_t process, uint32_t brick, const PlacedWork& placed) {
  replayed_.erase({process, brick});
  Tracks::Event event = TimesOf(process, placed.work);
  if (!Admit(event)) return;
  event.subject = catalog_.Named("replayed brick", walk_.bricks().name(brick), brick);
  event.brick = brick;
  const v1::Shape& shape = placed.shape.shape;
  replayed_[{process, brick}] =
      tracks_.Add(OnDevice(process, shape.device(), shape.stream(), Type::kReplayed), event);
}

void Timeline::OnPlaced(size_t process, const PlacedWork& placed) {
  if (!IsTimed(placed.work)) return;
  const std::optional<uint32_t> stack = catalog_.LaunchStack(process, placed);
  const std::optional<uint32_t> sum = sums_.Add(process, placed, stack);
  Tracks::Event event = TimesOf(process, placed.work);
  if (!Admit(event)) return;
  event.subject = catalog_.OfWork(process, placed, stack, sum);
  event.value = placed.work.bytes;
  if (placed.launch != nullptr) LinkToLaunch(process, placed, stack, event);
  const v1::Shape& shape = placed.shape.shape;
  const uint32_t id =
      tracks_.Add(OnDevice(process, shape.device(), shape.stream(), Type::kStream), event);
  work_.emplace_back(WorkIdentity::Of(process, placed), id);
  if (placed.shape.kind == Category::kCommunication) collectives_.Add(process, placed, id);
}

void Timeline::LinkToLaunch(size_t process, const PlacedWork& placed, std::optional<uint32_t> stack,
                            Tracks::Event& event) {
  const Launch& launch = *placed.launch;
  event.launch = EventOf(process, launch);
  uint32_t& call = tracks_.event(*event.launch).subject;
  if (!launch.is_graph && IsBlockingCopy(placed.shape.shape, walk_.call_name(launch.name),
                                         launch.end_ns >= placed.work.end_ns))
    call = catalog_.Named("implicit sync", walk_.call_name(launch.name), launch.brick,
                          catalog_.StackId(process, launch.stack));
  // The stack of a graph's node is that of its capture.
  if (!launch.is_graph && stack) call = catalog_.Borrowing(call, *stack);
  for (uint32_t brick = placed.brick; brick != launch.brick && brick != BrickTree::kRoot;
       brick = walk_.bricks().parent(brick)) {
    const auto open = replayed_.find({process, brick});
    if (open == replayed_.end()) continue;
    int64_t& end_ns = tracks_.event(open->second).end_ns;
    end_ns = std::max(end_ns, event.end_ns);
  }
}

// Two nodes of a graph may be alike in all that an identity has. Each is then marked in its turn.
void Timeline::AddMarks(const WorkIdentity& work, uint32_t marks) {
  for (auto entry = std::ranges::lower_bound(work_, std::pair(work, 0U));
       entry != work_.end() && entry->first == work; ++entry) {
    uint32_t& own = tracks_.event(entry->second).marks;
    if ((own & marks) == marks) continue;
    own |= marks;
    return;
  }
}

void Timeline::OnMemory(size_t process, const MemoryEvent& event, uint32_t /*brick*/) {
  if (IsOnHost(event) || !event.allocates_or_releases()) return;
  const auto device = static_cast<uint32_t>(event.device);
  const auto& has_device = walk_.selection().has_device;
  if (has_device && !has_device(process, device)) return;
  Memory& memory = memory_[{process, device}];
  EndLevel(process, device, memory, clock_.At(process, event.start_ns));
  // If an allocation's address is taken, the release was dropped.
  if (const auto freed = memory.bytes_by_address.extract(event.address))
    memory.live_bytes = WrappingSub(memory.live_bytes, freed.mapped());
  if (event.operation != MemoryEvent::kAllocation) return;
  memory.bytes_by_address[event.address] = event.bytes;
  memory.live_bytes = WrappingAdd(memory.live_bytes, event.bytes);
}

void Timeline::EndLevel(size_t process, uint32_t device, Memory& memory, int64_t end_ns) {
  Tracks::Event event{.start_ns = std::exchange(memory.since_ns, end_ns),
                      .value = memory.live_bytes};
  event.end_ns = std::max(event.start_ns, end_ns);
  // Memory events come from the whole run, whichever steps are chosen.
  if (event.value == 0 || !windows_.Overlaps(event.start_ns, event.end_ns)) return;
  event.start_ns = windows_.Clip(event.start_ns);
  event.end_ns = windows_.Clip(event.end_ns);
  if (!Admit(event)) return;
  event.subject = catalog_.Named("memory", "device memory", BrickTree::kRoot);
  tracks_.Add(OnDevice(process, device, 0, Type::kMemory), event);
}

void Timeline::OnEnd() {
  const RunIndex& index = walk_.index();
  std::vector<int64_t> ends_ns(walk_.process_count(), INT64_MIN);
  for (const IndexedBatch& batch : index.batches) {
    int64_t& end_ns = ends_ns[index.dictionaries[batch.dictionary].stream];
    end_ns = std::max(end_ns, batch.last_ns);
  }
  for (auto& [key, memory] : memory_)
    EndLevel(key.first, key.second, memory, clock_.At(key.first, ends_ns[key.first]));
  collectives_.Finish();
  std::ranges::sort(work_);
}

}  // namespace brick::explorer

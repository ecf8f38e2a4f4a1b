#include "collector/analysis/summary/operators.h"

#include <cmath>

#include "collector/analysis/names/kernel_names.h"

namespace brick {
namespace {

constexpr size_t kMaxOpenCalls = 1024;
constexpr size_t kMaxKernelsOfACall = 4096;
constexpr size_t kMaxPlaced = 1 << 14;

void AddCollective(const Collective& collective, int64_t ns, const Stretches::Place& place) {
  place.all->known_work.AddCollective(collective, {1, ns});
  const double bytes = collective.bytes.value_or(0);
  const bool is_sized = bytes >= 1 && std::isfinite(bytes);
  Summary::Collectives& own = place.own->collectives[{
      collective.group, collective.name, is_sized ? std::llround(4 * std::log2(bytes)) : -1}];
  own.tally += {1, ns};
  own.bytes += is_sized ? bytes : 0;
  own.durations.Add(std::max<int64_t>(0, ns));
}

}  // namespace

const Operators::Placed& Operators::PlacedOf(size_t process, SetupId id) {
  Placed& placed = placed_[{process, id}];
  if (placed.device != nullptr) return placed;
  const v1::Shape& shape = scan_.walk.names()->setups[id].shape;
  const auto [device, added] = devices_.try_emplace({process, shape.device()});
  if (added)
    device->second = RoofedDevice::Of(scan_.walk.stream(process).process, shape.device(), peaks_);
  placed.device = &device->second;
  placed.device->Place(shape, placed.launches);
  return placed;
}

const Operators::Meaning& Operators::MeaningOf(uint32_t operands) {
  const auto [entry, added] = meanings_.try_emplace(operands);
  if (added) {
    const OperandTable& table = scan_.walk.operands();
    const RangeName& range = table[operands];
    const RangeName& outer = table[table.parent(operands)];
    entry->second = {Operation::Of(range, outer), Collective::Of(range, outer),
                     DeclaredWork::Of(range)};
  }
  return entry->second;
}

const KernelTraits& Operators::TraitsOf(uint32_t kernel) {
  const auto [entry, added] = traits_.try_emplace(kernel);
  if (added) {
    const KernelName name = KernelName::Parse(scan_.walk.kernels().name(kernel));
    entry->second = {scan_.walk.kernels().kind(kernel), GemmName::Parse(name),
                     ElementType::OfKernel(name.function + "<" + name.template_arguments)};
  }
  return entry->second;
}

[[gnu::noinline]] bool Operators::AddToItsCall(const WorkRow& work, const Summary::WorkKey& key) {
  const WorkSite& site = *work.site;
  Summary& all = *scan_.stretches.At(site.process, work.start_ns).all;
  const Meaning& meaning = MeaningOf(site.operands);
  all.known_work.has_operands = all.known_work.has_operands || meaning.operation;
  const bool is_collective = site.shape->kind == Category::kCommunication;
  if (is_collective && !meaning.collective)
    all.unsized_collectives[site.kernel.value_or(0)] += {1, work.exclusive_ns()};
  if (is_collective ? !meaning.collective : !meaning.operation && !meaning.declared) return false;
  const Call call(site.process, site.has_launch() ? site.thread->id : 0, site.operands,
                  work.operator_call);
  const auto [entry, added] = open_calls_.try_emplace(call);
  if (entry->second.size() == kMaxKernelsOfACall) return false;
  entry->second.push_back({key, work.start_ns, work.exclusive_ns()});
  if (added) call_order_.push_back(call);
  if (call_order_.size() > kMaxOpenCalls) CloseOldestCall();
  return true;
}

void Operators::CloseOldestCall() {
  const size_t process = get<0>(call_order_.front());
  const Meaning& meaning = MeaningOf(get<2>(call_order_.front()));
  const Runs runs = std::move(open_calls_.extract(call_order_.front()).mapped());
  call_order_.pop_front();
  if (placed_.size() >= kMaxPlaced) placed_.clear();
  const auto kernel_of = [&](const Run& run) {
    return scan_.walk.names()->setups[get<SetupId>(run.key)].kernel.value_or(0);
  };
  std::vector<OperatorKernel> kernels;
  Tally all;
  for (const Run& run : runs) {
    kernels.push_back({&TraitsOf(kernel_of(run)), run.ns,
                       PlacedOf(process, get<SetupId>(run.key)).device->description.sm_count()});
    all += {1, run.ns};
  }
  if (meaning.collective && kernels.front().traits->kind == Category::kCommunication) {
    AddCollective(*meaning.collective, all.gpu_ns,
                  scan_.stretches.At(process, runs.front().start_ns));
  }
  std::vector<Launches> shares = meaning.declared    ? ShareWork(*meaning.declared, kernels)
                                 : meaning.operation ? ShareWork(*meaning.operation, kernels)
                                                     : std::vector<Launches>();
  for (size_t i = 0; i < runs.size(); ++i) {
    const Run& run = runs[i];
    const Stretches::Place place = scan_.stretches.At(process, run.start_ns);
    if (shares.empty()) {
      place.own->work[run.key].by_ptx += {1, run.ns};
      continue;
    }
    const Launches& placed = PlacedOf(process, get<SetupId>(run.key)).launches;
    shares[i].roof = placed.roof;
    shares[i].filled_sms = placed.filled_sms;
    shares[i].occupancy = placed.occupancy;
    place.all->known_work.AddLaunches(kernel_of(run), get<BrickId>(run.key), shares[i]);
  }
}

void Operators::Finish() {
  while (!call_order_.empty()) CloseOldestCall();
}

}  // namespace brick

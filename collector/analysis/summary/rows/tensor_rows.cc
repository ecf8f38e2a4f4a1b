// What PyTorch's caching allocator held, by module and by line.
#include <map>

#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/summary/rows/places.h"
#include "collector/analysis/summary/rows/rows.h"
#include "collector/base/utf8.h"

namespace brick {
namespace {

using TensorMemory = v1::Report::TensorMemory;

constexpr int kListedOwners = 16;

// Layers share a row.
std::string ModuleName(const std::string& range) {
  return WithoutIndexes(ValidUtf8(BrickName(range)));
}

void WriteMoment(const SummarisedRun& run, size_t process, const v1::TensorMemory::Moment& moment,
                 TensorMemory::Moment& row) {
  row.set_allocated_bytes(moment.allocated_bytes());
  row.set_reserved_bytes(moment.reserved_bytes());
  std::map<std::string, int64_t> modules;
  std::map<uint32_t, v1::Site> sites;
  for (const v1::TensorMemory::Owner& owner : moment.owners()) {
    Merge(modules[owner.range().empty() ? "(no module)" : ModuleName(owner.range())],
          owner.bytes());
    const std::optional<uint32_t> id = run.SiteOf(process, owner.stack());
    if (!id) continue;
    const auto [entry, added] = sites.try_emplace(*id, run.sites()[*id]);
    v1::Site& site = entry->second;
    site.set_bytes(WrappingAdd(site.bytes(), owner.bytes()));
    site.set_process(static_cast<uint32_t>(process));
    if (added) site.set_stack_id(owner.stack());
  }
  for (const Place& place : Ranked(modules)) {
    if (row.modules_size() == kListedOwners) break;
    TensorMemory::Module& module = *row.add_modules();
    module.set_name(place.name);
    module.set_bytes(place.ns);
  }
  for (auto& [id, site] : sites) *row.add_sites() = std::move(site);
  SortRows(*row.mutable_sites(), &v1::Site::bytes, &v1::Site::stack_id);
  while (row.sites_size() > kListedOwners) row.mutable_sites()->RemoveLast();
}

}  // namespace

void AddTensorMemoryRows(const SummarisedRun& run, v1::Report& report) {
  for (size_t i = 0; i < run.process_count(); ++i) {
    const v1::Process& process = run.stream(i).process;
    for (const v1::TensorMemory& memory : process.tensor_memory()) {
      TensorMemory& row = *report.add_tensor_memory();
      row.set_pid(process.pid());
      if (process.has_rank()) row.set_rank(process.rank());
      row.set_device(memory.device());
      for (const v1::Device& device : process.devices()) {
        if (device.id() == memory.device() && device.memory_bytes() > 0)
          row.set_device_bytes(static_cast<int64_t>(device.memory_bytes()));
      }
      WriteMoment(run, i, memory.peak(), *row.mutable_peak());
      row.set_peak_reserved_bytes(memory.peak_reserved_bytes());
      if (memory.failure_count() == 0) continue;
      TensorMemory::OutOfMemory& failure = *row.mutable_out_of_memory();
      failure.set_count(memory.failure_count());
      failure.set_requested_bytes(memory.failed().bytes());
      if (!memory.failed().range().empty())
        failure.set_module(ValidUtf8(BrickName(memory.failed().range())));
      if (const std::optional<uint32_t> site = run.SiteOf(i, memory.failed().stack()))
        *failure.mutable_site() = run.sites()[*site];
      WriteMoment(run, i, memory.at_failure(), *failure.mutable_held());
    }
  }
  SortRows(*report.mutable_tensor_memory(),
           [](const TensorMemory& row) { return row.peak().allocated_bytes(); });
}

}  // namespace brick

#include "tests/sim/driver/counts.h"

#include <fstream>
#include <map>
#include <mutex>
#include <sstream>
#include <string>

#include "tests/sim/driver/device.h"
#include "tests/sim/driver/options.h"

namespace sim {
namespace {

struct Counts {
  std::mutex mutex;
  std::map<std::string, int64_t> kernels;
  uint64_t copies = 0;
  uint64_t copied_bytes = 0;
  uint64_t memsets = 0;
};

Counts* counts = nullptr;

// Kernels' names need no escaping.
__attribute__((destructor)) void WriteCounts() {
  if (counts == nullptr || IsForkedChild()) return;
  const std::lock_guard lock(counts->mutex);
  std::ostringstream line;
  line << R"({"memcpy_count": )" << counts->copies << R"(, "memcpy_bytes": )"
       << counts->copied_bytes << R"(, "memset_count": )" << counts->memsets << R"(, "kernels": {)";
  const char* separator = "";
  for (const auto& [name, count] : counts->kernels) {
    line << separator << '"' << name << "\": " << count;
    separator = ", ";
  }
  std::ofstream(GetOptions().counts, std::ios::app) << line.str() << "}}\n";
}

}  // namespace

void Count(const Operation& operation) {
  if (GetOptions().counts.empty()) return;
  static Counts& all = *(counts = new Counts);
  const std::lock_guard lock(all.mutex);
  if (operation.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) ++all.kernels[operation.name];
  if (operation.kind == CUPTI_ACTIVITY_KIND_MEMSET) ++all.memsets;
  if (operation.kind != CUPTI_ACTIVITY_KIND_MEMCPY) return;
  all.copies += operation.copies;
  all.copied_bytes += operation.bytes;
}

}  // namespace sim

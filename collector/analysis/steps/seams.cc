#include "collector/analysis/steps/seams.h"

#include <algorithm>
#include <iterator>

#include "collector/trace/model/events.h"

namespace brick {
namespace {

// No launch queue holds this many steps, so CUPTI has stopped delivering.
constexpr size_t kMostEdges = 16'384;

}  // namespace

void StepSeams::Close(absl::FunctionRef<void(int64_t length_ns)> on_length) {
  const bool has_all_work = launched_ns.value <= answered_ns.value;
  auto last_closed = edges.begin();
  for (auto step = edges.begin(); step != edges.end(); ++step) {
    auto& [start_ns, edge] = *step;
    if (!edge.is_open) continue;
    if (!has_all_work && edge.end_ns.value > answered_ns.value) break;
    const int64_t from_ns = step == edges.begin()
                                ? edge.from_ns.value
                                : std::max(start_ns, std::prev(step)->second.finish_ns.value);
    on_length(from_ns < edge.finish_ns.value ? WrappingSub(edge.finish_ns.value, from_ns)
                                             : WrappingSub(edge.end_ns.value, start_ns));
    edge.is_open = false;
    last_closed = step;
  }
  // The next step's length starts at the finish of the last one.
  edges.erase(edges.begin(), last_closed);
  while (edges.size() > kMostEdges) edges.erase(edges.begin());
}

bool StepSeams::IsOpen(int64_t start_ns) const {
  const auto step = edges.find(start_ns);
  return step != edges.end() && step->second.is_open;
}

int64_t StepSeams::CountOpen() const {
  return std::ranges::count_if(edges, [](const auto& step) { return step.second.is_open; });
}

}  // namespace brick

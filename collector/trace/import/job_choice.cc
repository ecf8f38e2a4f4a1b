#include "collector/trace/import/job_choice.h"

#include <algorithm>
#include <map>
#include <set>

#include "collector/trace/model/events.h"

namespace brick {
namespace {

// Inputs that overlap in time, and so are certainly of one job.
struct InputGroup {
  void Add(JobInput& input) {
    inputs.push_back(&input);
    were_named = were_named && input.was_named;
    for (const JobInput::Process& process : input.processes) {
      start_ns = std::min(start_ns, process.start_ns);
      end_ns = std::max(end_ns, process.end_ns);
      if (process.rank) ranks.insert(*process.rank);
      if (process.world_size != 0) world_sizes.insert(process.world_size);
      if (!process.host.empty()) programs.emplace(process.host, process.command);
    }
  }

  std::vector<JobInput*> inputs;
  int64_t start_ns = INT64_MAX;
  int64_t end_ns = INT64_MIN;
  std::set<int32_t> ranks;
  std::set<uint32_t> world_sizes;
  std::set<std::pair<std::string, std::string>> programs;  // With their hosts.
  bool were_named = true;
};

template <typename Value>
bool Intersect(const std::set<Value>& few, const std::set<Value>& many) {
  return std::ranges::any_of(few, [&](const Value& value) { return many.contains(value); });
}

// Short traces of one job need not overlap, if their hosts' clocks differ. Their ranks tell.
bool MayBeOfOneJob(const InputGroup& earlier, const InputGroup& job) {
  const bool have_ranks = !earlier.ranks.empty() && !job.ranks.empty();
  if (have_ranks ? Intersect(earlier.ranks, job.ranks) : Intersect(earlier.programs, job.programs))
    return false;
  if (earlier.were_named) return true;
  return have_ranks && WrappingSub(job.start_ns, earlier.end_ns) <= kLargestSkewNs &&
         (earlier.world_sizes.empty() || job.world_sizes.empty() ||
          Intersect(earlier.world_sizes, job.world_sizes));
}

InputGroup GroupOf(JobInput& input) {
  InputGroup group;
  group.Add(input);
  return group;
}

// Files that share a stream hold parts of one process, and are both read unless one adds nothing.
void MarkRepeats(std::vector<JobInput>& inputs) {
  std::multimap<std::tuple<bool, int64_t, bool, size_t>, JobInput*> best_first;
  for (JobInput& input : inputs) {
    best_first.emplace(
        std::tuple(!input.is_whole, ~GroupOf(input).end_ns, input.is_converted, input.name.size()),
        &input);
  }
  std::map<decltype(JobInput::Process::identity),
           std::pair<const JobInput*, const JobInput::Process*>>
      known;
  for (const auto& [order, input] : best_first) {
    const JobInput* holder = nullptr;
    bool adds_something = input->processes.empty();
    for (JobInput::Process& process : input->processes) {
      const auto [other_input, other] =
          known.try_emplace(process.identity, input, &process).first->second;
      const bool is_other_part =
          other->stream == process.stream &&
          (process.first_event_ns < other->first_event_ns || process.end_ns > other->end_ns ||
           (!other_input->is_whole &&
            (other->first_event_ns != process.first_event_ns || other->end_ns != process.end_ns)));
      if (other_input == input || is_other_part) {
        adds_something = true;
        continue;
      }
      holder = other_input;
      process.is_repeated = other->stream != process.stream;
    }
    if (!adds_something && holder != nullptr)
      input->why_left_out = "the same recording as " + holder->name;
  }
}

}  // namespace

void JobInput::Describe(const RunIndex& index) {
  is_whole = index.IsWhole();
  processes.resize(index.streams.size());
  for (const IndexedBatch& batch : index.batches) {
    const size_t stream = index.dictionaries[batch.dictionary].stream;
    // An import's batch of untimed events has no times.
    if (batch.last_ns == 0) continue;
    const int64_t base_ns = index.streams[stream].process.time_base_ns();
    Process& process = processes[stream];
    process.first_event_ns = std::min(process.first_event_ns, WrappingAdd(batch.first_ns, base_ns));
    process.end_ns = std::max(process.end_ns, WrappingAdd(batch.last_ns, base_ns));
  }
  for (size_t i = 0; i < processes.size(); ++i) {
    const v1::Process& recorded = index.streams[i].process;
    Process& process = processes[i];
    process.stream = index.streams[i].id;
    process.host = recorded.host();
    process.command = recorded.command();
    if (recorded.has_rank()) process.rank = recorded.rank();
    process.world_size = recorded.world_size();
    process.start_ns = process.first_event_ns;
    if (recorded.start_ns() != 0) {
      process.start_ns = WrappingAdd(recorded.start_ns(), recorded.time_base_ns());
      process.end_ns = std::max(process.end_ns, WrappingAdd(index.streams[i].progress.alive_ns(),
                                                            recorded.time_base_ns()));
    }
    process.identity = {recorded.source(), recorded.host(), recorded.pid(),
                        process.rank.value_or(-1),
                        recorded.start_ns() != 0 ? recorded.start_ns() : process.start_ns};
  }
  is_empty = index.code.empty() && std::ranges::all_of(processes, [](const Process& one) {
               return one.start_ns == INT64_MAX;
             });
}

bool ShareAProcess(const std::vector<JobInput>& inputs) {
  std::set<uint64_t> streams;
  return std::ranges::any_of(inputs, [&](const JobInput& input) {
    return input.why_left_out.empty() &&
           std::ranges::any_of(input.processes, [&](const JobInput::Process& process) {
             return process.is_repeated || !streams.insert(process.stream).second;
           });
  });
}

int64_t ChooseJob(std::vector<JobInput>& inputs) {
  MarkRepeats(inputs);
  std::multimap<int64_t, JobInput*> by_start;
  for (JobInput& input : inputs) {
    const InputGroup alone = GroupOf(input);
    if (input.why_left_out.empty() && alone.start_ns <= alone.end_ns)
      by_start.emplace(alone.start_ns, &input);
  }
  std::vector<InputGroup> groups;
  for (const auto& [start_ns, input] : by_start) {
    if (groups.empty() || groups.back().end_ns < start_ns) groups.emplace_back();
    groups.back().Add(*input);
  }
  if (groups.empty()) return INT64_MIN;
  InputGroup job = std::move(groups.back());
  for (groups.pop_back(); !groups.empty() && MayBeOfOneJob(groups.back(), job); groups.pop_back()) {
    for (JobInput* input : groups.back().inputs) job.Add(*input);
  }
  for (const InputGroup& group : groups) {
    for (JobInput* input : group.inputs) input->why_left_out = "recorded before the newest job";
  }
  return job.start_ns;
}

}  // namespace brick

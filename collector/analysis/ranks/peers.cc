#include "collector/analysis/ranks/peers.h"

#include <algorithm>
#include <cmath>

#include "collector/analysis/ranks/thresholds.h"
#include "collector/analysis/replay/path_parts.h"
#include "collector/analysis/roofline/operation.h"
#include "collector/base/order_statistics.h"

namespace brick {
namespace {

// What a rank does, whatever its speed.
struct Program {
  std::map<uint32_t, double> launches;  // In a step, by kernel.
  std::vector<uint32_t> kernels;        // Those that most steps have.
  int64_t exchanges = 0;                // Sends and receives in a step.
  bool names_exchanges = false;         // Else they may be parts of an all-to-all.
  std::set<std::string> main_communicators;
  size_t job = 0;
};

struct Class {
  std::vector<const RankLoad*> members;
  Program program;  // Of its first, with the communicators of all.
};

// Two inputs that have the same rank are not of one job.
bool HasSeveralJobs(const RunIndex& index) {
  std::map<int32_t, size_t> inputs;
  return std::ranges::any_of(index.streams, [&](const IndexedStream& stream) {
    return stream.process.has_rank() &&
           inputs.try_emplace(stream.process.rank(), stream.input).first->second != stream.input;
  });
}

class PeerFinder {
 public:
  PeerFinder(const SummarisedRun& run, const std::vector<RankLoad>& loads)
      : run_(run), has_several_jobs_(HasSeveralJobs(run.run().index())) {
    run.ForEachWork([&](size_t, const Setup& setup, BrickId, const Summary::Work& work) {
      if (setup.kernel && setup.kind != Category::kCommunication) times_[*setup.kernel] += work.all;
    });
    for (const RankLoad& load : loads) Classify(load);
    std::ranges::stable_sort(classes_, std::greater(),
                             [](const Class& one) { return one.members.size(); });
    is_pipelined_ = std::ranges::any_of(classes_, [&](const Class& one) {
      return one.program.names_exchanges || one.program.exchanges != classes_[0].program.exchanges;
    });
  }

  std::vector<Peers> Groups() && {
    std::vector<Class> groups;
    for (Class& own : classes_) {
      Class* nearest = nullptr;
      double least = rank_limit::kOtherJobDistance;
      for (Class& group : groups) {
        const double distance = MayJoin(own, group) ? Distance(own.program, group.program) : least;
        if (distance < least) std::tie(nearest, least) = std::pair(&group, distance);
      }
      nearest != nullptr ? Join(std::move(own), *nearest) : groups.push_back(std::move(own));
    }
    std::vector<Peers> all;
    for (Class& group : groups) {
      std::ranges::stable_sort(group.members, {}, &RankLoad::rank);
      all.push_back({std::move(group.members)});
    }
    std::ranges::stable_sort(all, {}, [](const Peers& peers) { return peers.members[0]->rank; });
    return all;
  }

 private:
  Program ProgramOf(const RankLoad& load) {
    Program program;
    if (has_several_jobs_) program.job = run_.stream(load.process).input;
    const Summary::Process& own = run_.process(load.process);
    for (const auto& [key, work] : own.work) {
      if (const Setup& setup = run_.names().setups[get<SetupId>(key)]; setup.kernel)
        program.launches[*setup.kernel] += static_cast<double>(work.all.count) / load.steps;
    }
    for (const auto& [kernel, count] : program.launches) {
      if (count >= 0.5) program.kernels.push_back(kernel);
      if (run_.names().kernels.kind(kernel) == Category::kCommunication &&
          Collective::OfKernel(run_.names().kernels[kernel].plain_name).name ==
              CollectiveKind::kSendOrReceive)
        program.exchanges += std::llround(count);
    }
    std::map<std::string, double> bytes;
    double all_bytes = 0;
    double sent_bytes = 0;
    for (const auto& [key, calls] : own.collectives) {
      const auto& [communicator, name, size] = key;
      program.names_exchanges = program.names_exchanges || name == CollectiveKind::kSendOrReceive;
      if (name == CollectiveKind::kSendOrReceive) sent_bytes += calls.bytes;
      if (name == CollectiveKind::kSendOrReceive || communicator.empty()) continue;
      bytes[communicator] += calls.bytes;
      all_bytes += calls.bytes;
    }
    for (const auto& [communicator, own_bytes] : bytes) {
      if (own_bytes >= rank_limit::kMainCommunicatorShare * all_bytes &&
          own_bytes >= rank_limit::kMainShareOfSends * sent_bytes)
        program.main_communicators.insert(communicator);
    }
    return program;
  }

  // Each kernel weighs what it takes in the whole job, so that a slow GPU is no further off.
  double Distance(const Program& a, const Program& b) const {
    double all_ns = 0;
    double common_ns = 0;
    const auto mean_ns = [&](uint32_t kernel) {
      const auto time = times_.find(kernel);
      return time == times_.end()
                 ? 0.0
                 : static_cast<double>(time->second.gpu_ns) /
                       static_cast<double>(std::max<int64_t>(1, time->second.count));
    };
    for (const auto& [kernel, count] : a.launches) {
      all_ns += count * mean_ns(kernel);
      if (const auto other = b.launches.find(kernel); other != b.launches.end())
        common_ns += std::min(count, other->second) * mean_ns(kernel);
    }
    for (const auto& [kernel, count] : b.launches) all_ns += count * mean_ns(kernel);
    return all_ns > common_ns ? 1 - common_ns / (all_ns - common_ns) : 0;
  }

  void Classify(const RankLoad& load) {
    Class own{{&load}, ProgramOf(load)};
    // Ranks come in order, and neighbours are most often alike.
    constexpr size_t kMostTried = 64;
    for (size_t back = 1; back <= std::min(kMostTried, classes_.size()); ++back) {
      Class& other = classes_[classes_.size() - back];
      if (other.program.job == own.program.job && other.program.kernels == own.program.kernels &&
          other.program.exchanges == own.program.exchanges &&
          Distance(other.program, own.program) <= rank_limit::kSameWorkDistance)
        return Join(std::move(own), other);
    }
    classes_.push_back(std::move(own));
  }

  // A stage's ranks reduce with each other, and only send to those of other stages.
  bool MayJoin(const Class& own, const Class& group) const {
    if (own.program.job != group.program.job) return false;
    const std::set<std::string>& communicators = own.program.main_communicators;
    const bool reduces_with_it = std::ranges::any_of(communicators, [&](const std::string& one) {
      return group.program.main_communicators.contains(one);
    });
    const bool is_an_exception =
        own.members.size() == 1 ||
        own.members.size() * rank_limit::kMajorityFactor <= group.members.size();
    if (!is_pipelined_) return reduces_with_it || (communicators.empty() && is_an_exception);
    // The first and the last stage may reduce the gradient of a shared embedding.
    return reduces_with_it && (own.program.kernels == group.program.kernels ||
                               (is_an_exception && group.members.size() > 1));
  }

  static void Join(Class own, Class& group) {
    group.members.insert(group.members.end(), own.members.begin(), own.members.end());
    group.program.main_communicators.merge(own.program.main_communicators);
  }

  const SummarisedRun& run_;
  const bool has_several_jobs_;
  absl::flat_hash_map<uint32_t, Tally> times_;  // By kernel.
  std::vector<Class> classes_;
  bool is_pipelined_ = false;
};

}  // namespace

std::vector<RankLoad> RankLoad::OfAll(const SummarisedRun& run, const v1::Report& report) {
  const bool has_steps = report.steps().has_count();
  std::vector<RankLoad> loads;
  for (size_t i = 0; i < run.process_count(); ++i) {
    const int64_t steps = has_steps ? report.processes(static_cast<int>(i)).step_count() : 1;
    Summary::DeviceTime time;
    for (const auto& [number, own] : run.process(i).devices) Merge(time, own);
    if (time.kernels_ns <= 0 || steps <= 0) continue;
    const auto gpus = static_cast<double>(run.process(i).devices.size());
    const auto mean = [&](int64_t ns) {
      return static_cast<double>(ns) / static_cast<double>(steps) / gpus;
    };
    loads.push_back({i, replay::RankOf(run.run().index(), i), has_steps, static_cast<double>(steps),
                     mean(time.compute_ns), mean(WrappingSub(time.kernels_ns, time.compute_ns)),
                     mean(WrappingSub(time.busy_ns, time.kernels_ns)), mean(time.idle_ns), gpus});
  }
  std::ranges::stable_sort(loads, {}, &RankLoad::rank);
  return loads;
}

double Peers::Median(absl::FunctionRef<double(const RankLoad&)> figure) const {
  std::vector<double> values;
  values.reserve(members.size());
  for (const RankLoad* load : members) values.push_back(figure(*load));
  return MedianOf(std::move(values));
}

v1::Report::PeerGroup Peers::Row() const {
  const auto median = [&](double RankLoad::*figure) {
    return std::llround(Median([&](const RankLoad& load) { return load.*figure; }));
  };
  v1::Report::PeerGroup row;
  for (const RankLoad* load : members) row.add_ranks(load->rank);
  row.set_is_per_step(members[0]->is_per_step);
  row.set_compute_ns(median(&RankLoad::compute_ns));
  row.set_communication_ns(median(&RankLoad::communication_ns));
  row.set_transfer_ns(median(&RankLoad::transfer_ns));
  row.set_idle_ns(median(&RankLoad::idle_ns));
  return row;
}

std::vector<Peers> FindPeers(const SummarisedRun& run, const std::vector<RankLoad>& loads) {
  return PeerFinder(run, loads).Groups();
}

double ChanceLimit(const std::vector<double>& values) {
  constexpr double kToAStandardDeviation = 1.4826;
  const double median = MedianOf(values);
  if (values.size() < rank_limit::kFewestForADeviation) return median;
  std::vector<double> deviations;
  deviations.reserve(values.size());
  for (const double value : values) deviations.push_back(std::abs(value - median));
  return median + rank_limit::kDeviations * kToAStandardDeviation * MedianOf(std::move(deviations));
}

}  // namespace brick

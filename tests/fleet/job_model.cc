#include "tests/fleet/job_model.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace fleet {
namespace {

constexpr int kMicrobatches = 4;
constexpr int64_t kStartNs = 1'790'000'000'000'000'000;
constexpr int64_t kCallNs = 6000;
constexpr uint32_t kActivationBytes = 32 << 20;
constexpr uint32_t kGradientBytesOfALayer = 100 << 20;
constexpr double kNvlinkGbPerS = 200;
constexpr double kNetworkGbPerS = 25;
// The first numbers of each kind of communicator.
constexpr uint32_t kTensor = 1 << 20;
constexpr uint32_t kData = 2 << 20;
constexpr uint32_t kPipeline = 3 << 20;

using Kernels = std::vector<std::pair<const char*, double>>;  // With their microseconds.

const Kernels& KernelsOfALayer(bool is_forward) {
  static const auto& forward = *new Kernels{{"rms_norm_kernel", 40},
                                            {"nvjet_tst_256x128_64x4_1x2_h_bz_TNT", 450},
                                            {"flash_fwd_kernel", 300},
                                            {"nvjet_tst_128x256_64x4_2x1_v_bz_TNN", 650},
                                            {"swiglu_kernel", 60}};
  static const auto& backward = *new Kernels{{"swiglu_backward_kernel", 90},
                                             {"nvjet_tst_256x128_64x4_1x2_h_bz_NNT", 640},
                                             {"nvjet_tst_128x256_64x4_2x1_v_bz_NTN", 660},
                                             {"flash_bwd_kernel", 700},
                                             {"nvjet_tst_192x192_64x4_1x2_h_bz_NNT", 440},
                                             {"nvjet_tst_192x192_64x4_2x1_v_bz_NTN", 460},
                                             {"rms_norm_backward_kernel", 60}};
  return is_forward ? forward : backward;
}

}  // namespace

JobModel::JobModel(JobOptions options)
    : options_(std::move(options)), replicas_(options_.nodes / kStages), random_(options_.seed) {
  ranks.resize(static_cast<size_t>(options_.nodes) * kRanksOfANode);
  // GPUs of one model differ by about a percent.
  for (Rank& rank : ranks)
    rank = {kStartNs, kStartNs, std::normal_distribution(1.0, 0.01)(random_), 1, {}};
  if (options_.fault != Fault::kNone) {
    const size_t candidates = ranks.size() / (options_.fault == Fault::kLoader ? kStages : 1);
    faulty_rank = static_cast<int>(random_() % candidates);
    severity = Uniform();
  }
  if (options_.fault == Fault::kThrottle)
    ranks[static_cast<size_t>(faulty_rank)].speed *= 1.25 + 0.5 * severity;
  for (int step = 0; step < options_.steps; ++step) {
    if (options_.fault == Fault::kHang && step == options_.steps - 1)
      calls_to_the_hang_ = static_cast<int64_t>(severity * 48 * options_.layers);
    Step(step);
  }
  for (const Rank& rank : ranks) {
    for (const Operation& operation : rank.operations)
      end_ns = std::max(end_ns, operation.end_ns < kNever ? operation.end_ns : operation.call_ns);
  }
  // A watchdog kills a hung job.
  if (options_.fault == Fault::kHang) end_ns += 600'000'000'000;
}

int JobModel::SizeOf(uint32_t communicator) const {
  return communicator < kData ? kRanksOfANode : communicator < kPipeline ? replicas_ : kStages;
}

JobModel::Group JobModel::RanksOf(int node) {
  Group group(kRanksOfANode);
  std::iota(group.begin(), group.end(), node * kRanksOfANode);
  return group;
}

void JobModel::Kernel(int number, const char* name, double us) {
  Rank& rank = ranks[static_cast<size_t>(number)];
  if (number == faulty_rank && calls_to_the_hang_ >= 0 && calls_to_the_hang_-- == 0)
    rank.host_ns = kNever;
  if (rank.host_ns >= kNever) return;
  const int64_t start_ns = std::max(rank.gpu_ns + 1000, rank.host_ns + kCallNs);
  const auto ns =
      static_cast<int64_t>(1000 * us * rank.speed * rank.step_speed * (0.99 + 0.02 * Uniform()));
  rank.gpu_ns = std::min(kNever, start_ns + ns);
  rank.operations.push_back({Operation::kKernel, name, rank.host_ns, start_ns, rank.gpu_ns});
  rank.host_ns += kCallNs;
}

// With one name, all ranks call that. A rank's link to other nodes may be the slow one.
void JobModel::Collective(const Group& group, uint32_t communicator,
                          const std::vector<const char*>& names, uint32_t bytes, double gb_per_s) {
  if (options_.fault == Fault::kLink && gb_per_s == kNetworkGbPerS &&
      std::ranges::count(group, faulty_rank) > 0)
    gb_per_s /= 2 + 3 * severity;
  const auto arrival_ns = [&](int number) {
    const Rank& rank = ranks[static_cast<size_t>(number)];
    return std::max(rank.gpu_ns + 1000, rank.host_ns + kCallNs);
  };
  const int64_t last_ns = arrival_ns(std::ranges::max(group, {}, arrival_ns));
  const int64_t done_ns =
      std::min(kNever, last_ns + static_cast<int64_t>(bytes / gb_per_s * (1 + 0.1 * Uniform())));
  for (size_t i = 0; i < group.size(); ++i) {
    Rank& rank = ranks[static_cast<size_t>(group[i])];
    if (rank.host_ns >= kNever) continue;
    rank.operations.push_back({Operation::kCollective, names[i % names.size()], rank.host_ns,
                               arrival_ns(group[i]), done_ns, communicator, bytes});
    rank.gpu_ns = done_ns;
    rank.host_ns += kCallNs;
  }
}

void JobModel::Pass(int stage, int replica, bool is_forward) {
  const int node = Node(stage, replica);
  const Group group = RanksOf(node);
  for (const int rank : group) {
    if (stage == 0)
      Kernel(rank, is_forward ? "indexSelectLargeIndex" : "embedding_backward_kernel", 80);
    if (stage == kStages - 1)
      Kernel(rank, is_forward ? "cross_entropy_kernel" : "cross_entropy_backward_kernel", 500);
  }
  for (int layer = 0; layer < options_.layers + (stage == 1 ? 1 : 0); ++layer) {
    for (const int rank : group) {
      for (const auto& [name, us] : KernelsOfALayer(is_forward)) Kernel(rank, name, us);
      if (options_.fault == Fault::kWork && rank == faulty_rank)
        Kernel(rank, KernelsOfALayer(is_forward)[3].first, KernelsOfALayer(is_forward)[3].second);
    }
    Collective(group, kTensor + static_cast<uint32_t>(node), {"allreduce"}, kActivationBytes,
               kNvlinkGbPerS);
  }
  const int next = stage + (is_forward ? 1 : -1);
  for (int lane = 0; lane < kRanksOfANode && next >= 0 && next < kStages; ++lane) {
    Collective({node * kRanksOfANode + lane, Node(next, replica) * kRanksOfANode + lane},
               kPipeline + static_cast<uint32_t>(replica * kRanksOfANode + lane), {"send", "recv"},
               kActivationBytes / kRanksOfANode, kNetworkGbPerS);
  }
}

void JobModel::Step(int step) {
  const double usual_step_ns = 4e7 * options_.layers + 2e7;
  std::vector<int64_t> starts_ns;
  for (size_t i = 0; i < ranks.size(); ++i) {
    Rank& rank = ranks[i];
    starts_ns.push_back(rank.host_ns);
    const Noise& noise = options_.noise[random_() % options_.noise.size()];
    rank.step_speed = noise.kernel_factor;
    rank.host_ns += static_cast<int64_t>(std::max(0.0, noise.idle_share) * usual_step_ns);
    if (i >= ranks.size() / kStages) continue;
    const bool is_slow = options_.fault == Fault::kLoader && std::cmp_equal(i, faulty_rank);
    const double share = (is_slow ? 0.2 + 0.3 * severity : 0.02) * (0.8 + 0.4 * Uniform());
    const int64_t loaded_ns =
        rank.host_ns + static_cast<int64_t>(share * usual_step_ns) * (step == 0 ? 3 : 1);
    rank.operations.push_back({Operation::kLoader, "", rank.host_ns, rank.host_ns, loaded_ns});
    rank.host_ns = loaded_ns;
  }
  for (const bool is_forward : {true, false}) {
    for (int turn = 0; turn < kMicrobatches * kStages * replicas_; ++turn) {
      const int stage = turn / replicas_ % kStages;
      Pass(is_forward ? stage : kStages - 1 - stage, turn % replicas_, is_forward);
    }
  }
  for (int group = 0; group < kStages * kRanksOfANode; ++group) {
    Group members;
    for (int replica = 0; replica < replicas_; ++replica)
      members.push_back(Node(group / kRanksOfANode, replica) * kRanksOfANode +
                        group % kRanksOfANode);
    for (int bucket = 0; bucket < options_.layers; ++bucket)
      Collective(members, kData + static_cast<uint32_t>(group), {"allreduce"},
                 kGradientBytesOfALayer, kNetworkGbPerS);
  }
  for (size_t i = 0; i < ranks.size(); ++i) {
    Kernel(static_cast<int>(i), "multi_tensor_apply_adam_kernel", 500.0 * options_.layers);
    Rank& rank = ranks[i];
    if (rank.host_ns < kNever && rank.gpu_ns < kNever)
      rank.operations.push_back(
          {Operation::kSync, "", rank.host_ns, rank.host_ns, rank.gpu_ns + kCallNs});
    rank.host_ns = std::max(rank.host_ns, std::min(kNever, rank.gpu_ns + kCallNs));
    rank.operations.push_back({Operation::kStep, "", starts_ns[i], starts_ns[i], rank.host_ns});
  }
}

}  // namespace fleet

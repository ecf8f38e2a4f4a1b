// The times of a made-up training job with data, tensor and pipeline groups.
//
// A node has the 8 ranks of a tensor group. A pipeline has 4 stages: the first loads the data, the
// second has a layer more, and the last computes the loss. Each step takes 4 microbatches forward
// and then back, reduces the gradients over the data groups, and ends in a synchronization.
#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <vector>

namespace fleet {

inline constexpr int kRanksOfANode = 8;
inline constexpr int kStages = 4;
inline constexpr int64_t kNever = INT64_MAX / 2;

enum class Fault { kNone, kThrottle, kLoader, kLink, kHang, kWork };

// How one real step differed from its trace's median step.
struct Noise {
  double kernel_factor = 1;
  double idle_share = 0;  // Of the step.
};

struct JobOptions {
  int nodes = 128;
  int steps = 20;
  int layers = 2;  // Of a stage. Each is 56 kernels in a step.
  uint64_t seed = 1;
  Fault fault = Fault::kNone;
  std::vector<Noise> noise = {{}};
};

struct Operation {
  enum Type : uint8_t { kKernel, kCollective, kStep, kLoader, kSync };

  Type type = kKernel;
  const char* name = "";
  int64_t call_ns = 0;   // On the host.
  int64_t start_ns = 0;  // On the GPU, or for the last three on the host too.
  int64_t end_ns = 0;
  uint32_t communicator = 0;
  uint32_t bytes = 0;
};

struct Rank {
  int64_t host_ns = 0;
  int64_t gpu_ns = 0;
  double speed = 1;  // A factor on its kernels' times.
  double step_speed = 1;
  std::vector<Operation> operations;
};

class JobModel {
 public:
  explicit JobModel(JobOptions options);

  int SizeOf(uint32_t communicator) const;

  std::vector<Rank> ranks;
  int faulty_rank = -1;
  double severity = 0;  // From 0 to 1.
  int64_t end_ns = 0;

 private:
  using Group = std::vector<int>;

  int Node(int stage, int replica) const { return stage * replicas_ + replica; }
  static Group RanksOf(int node);
  void Step(int step);
  void Pass(int stage, int replica, bool is_forward);
  void Kernel(int number, const char* name, double us);
  void Collective(const Group& group, uint32_t communicator, const std::vector<const char*>& names,
                  uint32_t bytes, double gb_per_s);
  double Uniform() { return std::uniform_real_distribution()(random_); }

  JobOptions options_;
  int replicas_;
  std::mt19937_64 random_;
  int64_t calls_to_the_hang_ = -1;
};

}  // namespace fleet

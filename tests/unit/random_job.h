// Makes up jobs with the things that a summariser must remember across a cut.
#pragma once

#include <absl/strings/str_cat.h>
#include <google/protobuf/util/field_comparator.h>
#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <deque>
#include <random>
#include <string>
#include <vector>

#include "collector/trace/model/own_marks.h"
#include "recording.h"

namespace brick {

// Empty if they are equal. Sums of fractions may round differently in another order.
inline std::string Differences(const v1::Report& a, const v1::Report& b,
                               const std::vector<std::string>& ignored = {}) {
  std::string differences;
  google::protobuf::util::DefaultFieldComparator fractions;
  fractions.set_float_comparison(google::protobuf::util::DefaultFieldComparator::APPROXIMATE);
  fractions.SetDefaultFractionAndMargin(1e-9, 0);
  google::protobuf::util::MessageDifferencer differencer;
  differencer.set_field_comparator(&fractions);
  for (const std::string& name : ignored)
    differencer.IgnoreField(v1::Report::descriptor()->FindFieldByName(name));
  differencer.ReportDifferencesToString(&differences);
  differencer.set_report_ignores(false);
  differencer.Compare(a, b);
  return differences;
}

// A training or an inference loop on two streams, whose host may run far ahead of its GPU. In
// some, a helper thread launches the backward pass. Its steps are marked by ranges, by an
// optimizer's ranges, by graph launches, or by nothing.
class RandomJob {
 public:
  enum Marks { kRanges, kOptimizer, kGraphs, kNothing, kKindsOfMarks };

  // With `lost_steps` it is killed, and CUPTI delivers nothing during that many last steps.
  RandomJob(unsigned seed, int steps, int batch_events, int lost_steps = 0)
      : random_(seed),
        marks_(static_cast<Marks>(seed % kKindsOfMarks)),
        batch_events_(batch_events) {
    v1::Device& device = *recording.builder.mutable_process().add_devices();
    device.set_name("NVIDIA A100-SXM4-40GB");
    device.set_sm_count(108);
    host_ns_ = 200 + Below(6000);
    has_helper_ = seed / kKindsOfMarks % 2 == 1;
    loses_events_ = seed / kKindsOfMarks % 3 == 2;
    Call("cudaMalloc", 0);
    Allocate(1 << 30);
    Launch("", 300'000);
    const bool has_second_gpu = Below(2) == 0;
    if (has_second_gpu) Launch("prepare", 5000, kSecondGpusStream);
    if (has_second_gpu) second_gpus_steps_ = {Below(steps), Below(steps)};
    paused_step_ = Below(steps);
    for (int step = 0; step < steps; ++step) {
      if (step == steps - lost_steps) recording.end_state = v1::Progress::STATE_VANISHED;
      Step(step);
    }
    Sync();
    Launch("checksum", 20'000, has_second_gpu ? kSecondGpusStream : 7);
    Flush(INT64_MAX);
    recording.builder.progress().set_realtime_ns(gpu_ns_ + 1);
  }

  Recording recording;

 private:
  static constexpr uint32_t kSecondGpusStream = 11;

  int64_t Below(int64_t limit) {
    return static_cast<int64_t>(random_() % static_cast<uint64_t>(limit));
  }

  template <typename Body>
  void InRange(const std::string& name, Body body) {
    const EntryId outer =
        std::exchange(scope_, recording.builder.dictionary().ScopeId(scope_, name, ""));
    const int64_t start_ns = now_ns_ += 10;
    body();
    recording.builder.events().ranges.push_back({start_ns, now_ns_ += 10, thread_, scope_});
    scope_ = outer;
  }

  void Call(const char* name, int64_t until_ns, int32_t result = 0) {
    const int64_t start_ns = now_ns_ += 1 + Below(host_ns_);
    now_ns_ = std::max(until_ns, now_ns_ + 100 + Below(host_ns_));
    ++correlation_;
    if (!loses_events_ || Below(500) > 0) {
      recording.builder.events().calls.push_back(
          {.start_ns = start_ns,
           .end_ns = now_ns_,
           .thread = thread_,
           .scope = scope_,
           .name = recording.builder.dictionary().StringId(name),
           .correlation = correlation_,
           .result = result});
    }
    Flush(now_ns_);
  }

  void Allocate(int64_t bytes) {
    recording.builder.events().memory.push_back({.start_ns = now_ns_ - 1,
                                                 .end_ns = now_ns_ - 1,
                                                 .operation = MemoryEvent::kAllocation,
                                                 .correlation = correlation_,
                                                 .kind = v1::Shape::MEMORY_DEVICE,
                                                 .address = 4096 * (1 + Below(20)),
                                                 .bytes = bytes});
  }

  // With no name it is a copy.
  void Launch(const std::string& name, int64_t ns, uint32_t stream = 7) {
    if (!is_in_a_graph_) Call(name.empty() ? "cudaMemcpyAsync" : "cudaLaunchKernel", 0);
    v1::Shape shape;
    shape.set_type(name.empty() ? v1::Shape::TYPE_COPY : v1::Shape::TYPE_KERNEL);
    if (name.empty()) shape.set_direction(v1::Shape::DIRECTION_HOST_TO_DEVICE);
    shape.set_name(static_cast<uint32_t>(recording.builder.dictionary().StringId(name)));
    shape.set_stream(stream);
    shape.set_device(stream == kSecondGpusStream ? 1 : 0);
    const int64_t start_ns = std::max(gpu_ns_, now_ns_ + 500);
    const int64_t end_ns = start_ns + ns + Below(ns / 8);
    // What runs on the other stream overlaps the next kernel.
    gpu_ns_ = stream == 7 ? end_ns + Below(2) * 300 : start_ns + 1;
    if (loses_events_ && Below(500) == 0) return;
    queued_.push_back({.start_ns = start_ns,
                       .end_ns = end_ns,
                       .shape = recording.builder.dictionary().ShapeId(shape),
                       .correlation = correlation_,
                       .bytes = name.empty() ? 1 << 16 : 0});
  }

  void Flush(int64_t until_ns) {
    EventTables& events = recording.builder.events();
    if (recording.end_state == v1::Progress::STATE_VANISHED) queued_.clear();
    for (; !queued_.empty() && queued_.front().end_ns <= until_ns; queued_.pop_front())
      events.works.push_back(queued_.front());
    if (std::cmp_greater_equal(events.size(), batch_events_)) recording.builder.Cut();
  }

  void Sync() { Call("cudaStreamSynchronize", gpu_ns_ + 1000); }

  void Pause() {
    Sync();
    now_ns_ += 500'000;
    recording.builder.events().marks.push_back(
        {now_ns_, now_ns_, 1, recording.builder.dictionary().ScopeId(0, kResumedMark, "")});
  }

  void Forward() {
    Launch("indexSelectLargeIndex", 600);
    for (int layer = 0; layer < 3; ++layer) {
      const auto kernels = [&] {
        Launch("ampere_sgemm_128x64_nn", 6000);
        Launch("softmax_warp_forward", 900);
        Launch("ampere_sgemm_32x32_tn", 3000);
        Launch("vectorized_elementwise_kernel<Add>", 700);
        Launch("vectorized_elementwise_kernel<Gelu>", 800);
      };
      if (marks_ >= kGraphs) {
        kernels();
        continue;
      }
      InRange(absl::StrCat("layer_", layer), [&] {
        InRange("aten::mm, sizes = [[64, 256], [256, 128]]",
                [&] { Launch("ampere_sgemm_64x64_nn", 2000); });
        kernels();
      });
    }
  }

  void Train() {
    Launch("", 2000, 9);
    Forward();
    InRange("backward", [&] {
      const EntryId scope = std::exchange(scope_, has_helper_ ? 0 : scope_);
      thread_ = has_helper_ ? 2 : 1;
      InRange("autograd::engine::evaluate_function: MmBackward0", [&] {
        for (int i = 0; i < 3; ++i) Launch("ampere_sgemm_128x64_nt", 3000);
        Launch("ncclDevKernel_AllReduce_Sum_f32_RING_LL", 4000, 9);
      });
      thread_ = 1;
      scope_ = scope;
    });
    InRange("Optimizer.step#SGD.step", [&] { Launch("multi_tensor_apply_kernel", 1500); });
  }

  void Step(int step) {
    const auto body = [&] {
      if (step == 0) Call("cuModuleLoadData", now_ns_ + 8'000'000);
      if (marks_ == kGraphs) Call("cudaGraphLaunch", 0);
      is_in_a_graph_ = marks_ == kGraphs;
      marks_ >= kGraphs ? Forward() : Train();
      is_in_a_graph_ = false;
      if (step == paused_step_) Pause();
      if (std::ranges::count(second_gpus_steps_, step) > 0)
        Launch("statistics", 3000, kSecondGpusStream);
      if (Below(10) == 0) Sync();
      if (Below(40) == 0) now_ns_ += 2'000'000;
      if (Below(30) == 0) {
        const bool fails = Below(4) == 0;
        Call("cudaMalloc", 0, fails ? 2 : 0);
        if (!fails) Allocate(Below(1 << 28));
      }
    };
    marks_ == kRanges ? InRange(absl::StrCat("step ", step), body) : body();
    // An evaluation.
    for (int i = 0; i < 3 && step % 50 == 49 && marks_ < kGraphs; ++i) Forward();
  }

  std::mt19937_64 random_;
  const Marks marks_;
  const int batch_events_;
  int64_t host_ns_ = 0;                     // The most that a call takes, and the code before it.
  std::vector<int64_t> second_gpus_steps_;  // The only ones that use it.
  int64_t paused_step_ = 0;
  bool has_helper_ = false;
  int64_t thread_ = 1;
  bool loses_events_ = false;
  bool is_in_a_graph_ = false;
  int64_t now_ns_ = 1'000'000'000;
  int64_t gpu_ns_ = 0;
  EntryId scope_ = 0;
  int64_t correlation_ = 0;
  std::deque<Work> queued_;
};

}  // namespace brick

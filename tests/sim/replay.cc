// Plays a recording through the simulated GPU: each thread's ranges and calls on a thread of its
// own, and each piece of work inside its call, with its recorded times plus one constant.
//
//   replay [--fast] TRACE
//
// Calls are made at their recorded times. With --fast they are only made in their recorded order,
// and only the GPU's times are kept.
#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_set.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "callback_names.h"
#include "collector/analysis/join/handoffs.h"
#include "collector/analysis/names/call_rules.h"
#include "collector/trace/import/open_trace.h"
#include "tests/sim/driver/device.h"

namespace sim {
namespace {

// A range or a call.
struct Step {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  std::vector<const std::string*> path;  // A range's includes itself.
  const std::string* call = nullptr;
  int64_t correlation = 0;
  int64_t nested_correlation = 0;
  std::vector<Operation> work;
};

struct Recording {
  const std::string* Intern(absl::string_view text) { return &*strings.emplace(text).first; }

  absl::node_hash_set<std::string> strings;
  std::map<int64_t, std::vector<Step>> threads;
  std::map<int64_t, std::vector<Operation>> work;  // By correlation.
  std::set<int64_t> autograd_threads;
  int64_t first_ns = INT64_MAX;
  int64_t last_ns = 0;
};

class Loader final : public brick::EventSink {
 public:
  Loader(Recording& recording, const brick::Dictionary& dictionary)
      : recording_(recording), dictionary_(dictionary) {}

  void On(const brick::Range& range) override {
    const Step& step = AddStep(range);
    if (step.path.size() == 1 &&
        brick::Handoffs::ShowsAHelper(brick::RangeName(*step.path[0]), range.sequence) &&
        !launchers_.contains(range.thread)) {
      recording_.autograd_threads.insert(range.thread);
    }
  }

  void On(const brick::Call& call) override {
    // A nested call's work is played under the call around it.
    if (std::vector<Step>& steps = recording_.threads[call.thread]; call.nested && !steps.empty()) {
      steps.back().nested_correlation = call.correlation;
      return;
    }
    Step& step = AddStep(call);
    step.call = recording_.Intern(dictionary_.string(call.name));
    step.correlation = call.correlation;
    if (brick::KindOfCall(*step.call) == brick::CallKind::kKernelLaunch)
      launchers_.insert(call.thread);
  }

  void On(const brick::Work& work) override {
    using Shape = brick::v1::Shape;
    const Shape* shape = dictionary_.shape(work.shape);
    if (shape == nullptr) return;
    if (brick::IsTimed(work)) recording_.first_ns = std::min(recording_.first_ns, work.start_ns);
    recording_.last_ns = std::max(recording_.last_ns, work.end_ns);
    Operation operation{.device = shape->device(),
                        .stream = shape->stream(),
                        .start_ns = work.start_ns,
                        .end_ns = work.end_ns,
                        .graph_node = static_cast<uint64_t>(work.graph_node),
                        .name = recording_.Intern(dictionary_.string(shape->name()))->c_str(),
                        .static_shared_bytes = shape->shared_bytes(),
                        .registers = static_cast<uint16_t>(shape->registers()),
                        .bytes = static_cast<uint64_t>(work.bytes),
                        .copies = std::max(1U, shape->copies()),
                        .copy_kind = static_cast<uint8_t>(shape->direction()),
                        .source = static_cast<uint8_t>(shape->source()),
                        .destination = static_cast<uint8_t>(shape->destination())};
    std::copy_n(shape->grid().begin(), std::min(3, shape->grid_size()), operation.grid.begin());
    std::copy_n(shape->block().begin(), std::min(3, shape->block_size()), operation.block.begin());
    if (shape->type() == Shape::TYPE_MEMSET) operation.kind = CUPTI_ACTIVITY_KIND_MEMSET;
    if (shape->type() == Shape::TYPE_COPY) {
      const bool peer = shape->direction() == Shape::DIRECTION_PEER_TO_PEER;
      operation.kind = peer ? CUPTI_ACTIVITY_KIND_MEMCPY2 : CUPTI_ACTIVITY_KIND_MEMCPY;
    }
    recording_.work[work.correlation].push_back(operation);
  }

 private:
  template <typename Row>
  Step& AddStep(const Row& row) {
    recording_.first_ns = std::min(recording_.first_ns, row.start_ns);
    Step& step = recording_.threads[row.thread].emplace_back();
    step.start_ns = row.start_ns;
    step.end_ns = row.end_ns;
    for (const absl::string_view name : dictionary_.Path(row.scope)) {
      step.path.push_back(recording_.Intern(name));
    }
    return step;
  }

  Recording& recording_;
  const brick::Dictionary& dictionary_;
  std::set<int64_t> launchers_;
};

// Lets one thread run at a time: the one whose next event is the earliest.
class Turns {
 public:
  void Add(int64_t thread) { next_ns_[thread] = INT64_MIN; }
  void Await(int64_t thread, int64_t time_ns) {
    std::unique_lock lock(mutex_);
    next_ns_[thread] = time_ns;
    if (Earliest() != thread) changed_.notify_all();
    changed_.wait(lock, [&] { return Earliest() == thread; });
  }
  void Remove(int64_t thread) {
    const std::lock_guard lock(mutex_);
    next_ns_.erase(thread);
    changed_.notify_all();
  }

 private:
  int64_t Earliest() const {
    return std::ranges::min_element(next_ns_, {}, [](const auto& one) { return one.second; })
        ->first;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<int64_t, int64_t> next_ns_;
};

thread_local int64_t played_thread = 0;

class Player {
 public:
  Player(Recording& recording, bool fast)
      : recording_(recording), fast_(fast), offset_ns_(NowNs() - recording.first_ns) {
    // "cudaMemcpy_v3020" and "cuMemcpyHtoD_v2" are recorded as "cudaMemcpy" and either.
    for (const CallbackName& entry : kCallbackNames) {
      const std::string name = entry.name;
      callbacks_.try_emplace(name, entry);
      callbacks_.try_emplace(name.substr(0, name.rfind("_v")), entry);
    }
  }

  void Play() {
    std::vector<std::jthread> threads;
    for (auto& [id, steps] : recording_.threads) {
      turns_.Add(id);
      for (Step& step : steps) {
        for (const int64_t correlation : {step.correlation, step.nested_correlation}) {
          if (correlation == 0 || !recording_.work.contains(correlation)) continue;
          const std::vector<Operation> work =
              std::move(recording_.work.extract(correlation).mapped());
          step.work.insert(step.work.end(), work.begin(), work.end());
        }
      }
    }
    for (auto& [id, steps] : recording_.threads) {
      threads.emplace_back([this, thread = id, &list = steps] {
        played_thread = thread;
        if (recording_.autograd_threads.contains(thread))
          pthread_setname_np(pthread_self(), "pt_autograd_0");
        PlayThread(list);
        turns_.Remove(thread);
      });
    }
    // What is left was launched before the recording began.
    for (const auto& [correlation, operations] : recording_.work) Run(operations);
    threads.clear();
    if (!fast_) WaitFor(recording_.last_ns);
  }

 private:
  void WaitFor(int64_t recorded_ns) {
    if (fast_) {
      turns_.Await(played_thread, recorded_ns);
    } else {
      WaitUntil(recorded_ns + offset_ns_);
    }
  }

  void Run(const std::vector<Operation>& operations) const {
    for (Operation operation : operations) {
      if (operation.end_ns != 0) {
        operation.start_ns += offset_ns_;
        operation.end_ns += offset_ns_;
      }
      operation.done_ns = fast_ ? 0 : operation.end_ns;
      Trace(operation);
    }
  }

  void PlayCall(const Step& step) {
    std::optional<ApiCall> outer;
    std::optional<ApiCall> nested;
    if (const auto callback = callbacks_.find(*step.call); callback != callbacks_.end()) {
      const brick::CallKind kind = brick::KindOfCall(*step.call);
      const char* symbol = kind == brick::CallKind::kKernelLaunch ? "kernel" : nullptr;
      outer.emplace(callback->second.domain, callback->second.id, symbol);
      if (callback->second.domain == CUPTI_CB_DOMAIN_RUNTIME_API && symbol != nullptr) {
        nested.emplace(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, symbol);
      }
    }
    Run(step.work);
    WaitFor(step.end_ns);
  }

  void PlayThread(std::vector<Step>& steps) {
    // Of those that start together, outer ranges come first, and calls last.
    std::stable_sort(steps.begin(), steps.end(), [](const Step& a, const Step& b) {
      return std::tuple(a.start_ns, a.call != nullptr, a.path.size()) <
             std::tuple(b.start_ns, b.call != nullptr, b.path.size());
    });
    std::vector<const Step*> open;  // The step that opened each level.
    const auto pop_to = [&](size_t depth, int64_t latest_ns) {
      for (; open.size() > depth; open.pop_back()) {
        WaitFor(std::min(open.back()->end_ns, latest_ns));
        nvtxRangePop();
      }
    };
    for (const Step& step : steps) {
      const size_t outer_levels = step.path.size() - (step.call == nullptr ? 1 : 0);
      size_t kept = 0;
      while (kept < std::min(open.size(), outer_levels) &&
             open[kept]->path[kept] == step.path[kept]) {
        ++kept;
      }
      pop_to(kept, step.start_ns);
      WaitFor(step.start_ns);
      for (; open.size() < step.path.size(); open.push_back(&step)) {
        nvtxRangePushA(step.path[open.size()]->c_str());
      }
      if (step.call != nullptr) PlayCall(step);
    }
    pop_to(0, INT64_MAX);
  }

  Recording& recording_;
  bool fast_;
  Turns turns_;
  int64_t offset_ns_;
  absl::flat_hash_map<std::string, CallbackName> callbacks_;
};

int Main(const std::vector<std::string>& arguments) {
  const bool fast = !arguments.empty() && arguments.front() == "--fast";
  if (arguments.size() != (fast ? 2 : 1)) {
    std::fputs("usage: replay [--fast] TRACE\n", stderr);
    return 2;
  }
  absl::StatusOr<brick::RunReader> run = brick::OpenTrace(arguments.back());
  if (run.ok() && run->index().streams.size() != 1) {
    run = absl::InvalidArgumentError("only a recording of one process can be played");
  }
  if (!run.ok()) {
    std::fprintf(stderr, "replay: %s\n", std::string(run.status().message()).c_str());
    return 2;
  }
  // CUPTI's records point at its kernel names until the last flush.
  static auto& recording = *new Recording;
  run->ReadEvents([&](size_t /*stream*/, const brick::Dictionary& dictionary) {
    return std::make_unique<Loader>(recording, dictionary);
  });
  Initialize();
  Player(recording, fast).Play();
  return 0;
}

}  // namespace
}  // namespace sim

int main(int argc, char** argv) { return sim::Main({argv + 1, argv + argc}); }

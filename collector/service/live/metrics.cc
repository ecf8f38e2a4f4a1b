#include "collector/service/live/metrics.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <utility>

#include "collector/analysis/findings/issue.h"
#include "collector/service/live/part_report.h"

namespace brick {
namespace {

constexpr size_t kMaxDevices = 1024;
constexpr size_t kMaxRanks = 256;
constexpr int64_t kLingerNs = 60 * kSecondNs;  // So that a scrape gets a run's last figures.

double Seconds(int64_t ns) { return static_cast<double>(ns) / 1e9; }

double FactorOf(const LiveStream& stream) {
  return std::max(1.0F, stream.indexed.progress.duty_factor());
}

std::string Label(absl::string_view name, absl::string_view value) {
  return absl::StrCat(name, "=\"",
                      absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}),
                      "\"");
}

class Exposition {
 public:
  void Begin(absl::string_view name, absl::string_view type, absl::string_view help) {
    name_ = absl::StrCat("brick_", name);
    absl::StrAppend(&text, "# HELP ", name_, " ", help, "\n# TYPE ", name_, " ", type, "\n");
  }

  template <typename Number>
  void Add(const std::string& labels, Number value, absl::string_view suffix = "") {
    const std::string all =
        absl::StrCat(labels, labels.empty() || common.empty() ? "" : ",", common);
    absl::StrAppendFormat(&text, "%s%s%s %.15g\n", name_, suffix,
                          all.empty() ? "" : "{" + all + "}", static_cast<double>(value));
  }

  std::string common;  // Labels that each series gets too.
  std::string text;

 private:
  std::string name_;
};

void WriteSteps(const StepTimes& steps, Exposition& out) {
  for (size_t i = 0; i < steps.at_most.size(); ++i)
    out.Add(Label("le", absl::StrCat(StepTimes::kBucketSeconds[i])), steps.at_most[i], "_bucket");
  out.Add(Label("le", "+Inf"), steps.whole, "_bucket");
  out.Add("", steps.sum_ns / 1e9, "_sum");
  out.Add("", steps.whole, "_count");
}

void WriteBudget(const std::string& host, const std::string& key, const Summary::DeviceTime& time,
                 Exposition& out) {
  const std::string labels =
      Label("host", key.empty() ? kOtherSeries : ShortLabel(host)) + "," +
      Label("gpu", key.empty() ? kOtherSeries : ShortLabel(key.substr(key.rfind(' ') + 1)));
  for (const auto& [state, ns] : {std::pair{"compute", time.compute_ns},
                                  {"communication", WrappingSub(time.kernels_ns, time.compute_ns)},
                                  {"transfer", WrappingSub(time.busy_ns, time.kernels_ns)},
                                  {"idle", time.idle_ns}}) {
    out.Add(labels + "," + Label("state", state), Seconds(ns));
  }
}

void WriteTrust(const v1::Report& report, Exposition& out) {
  std::map<std::string, int64_t> counts;
  for (const v1::Report::Issue& issue : report.quality().issues())
    counts[issue.code()] += issue.count();
  out.Begin("issues", "gauge",
            "The reasons to doubt the current job's figures, with their counts.");
  for (const auto& [code, count] : counts) out.Add(Label("code", code), count);
  out.Begin("figure_valid", "gauge", "0 if an issue of the current job invalidates the figure.");
  for (size_t i = 0; i < figure::kNames.size(); ++i)
    out.Add(Label("figure", figure::kNames[i]), Invalidating(report, 1U << i) == nullptr ? 1 : 0);
}

}  // namespace

std::string MetricCounters::LabelsFor(const IndexedStream& stream) const {
  std::string labels = Label("run", stream.run_name);
  if (stream.process.has_rank()) labels += "," + Label("rank", absl::StrCat(stream.process.rank()));
  return ranks_.size() <= kMaxRanks || ranks_.contains(labels) ? labels
                                                               : Label("run", kOtherSeries);
}

// What is counted after its series have ended is the collector's.
MetricCounters::Rank& MetricCounters::RankOf(uint64_t stream) {
  const auto labels = labels_.find(stream);
  const auto rank = labels != labels_.end() ? ranks_.find(labels->second) : ranks_.end();
  return rank != ranks_.end() ? rank->second : ranks_[""];
}

void MetricCounters::Follow(const LiveStore::Snapshot& snapshot, int64_t now_ns) {
  if (std::exchange(resets_, snapshot.resets) != snapshot.resets) evidence_ = {};
  for (auto& [labels, rank] : ranks_) {
    rank.running = rank.paused = rank.overdue_since_ns = 0;
    rank.duty_factor = 1;
  }
  const absl::flat_hash_map<uint64_t, std::string> known = std::exchange(labels_, {});
  for (const LiveStream& stream : snapshot.streams) {
    const v1::Progress& progress = stream.indexed.progress;
    const bool is_active = stream.connections > 0 && stream.is_running();
    const auto earlier = known.find(stream.indexed.id);
    const bool is_new = earlier == known.end() || (is_active && earlier->second.empty());
    const std::string& labels = labels_[stream.indexed.id] =
        is_new ? LabelsFor(stream.indexed) : earlier->second;
    if (labels.empty()) continue;
    Rank& rank = ranks_[labels];
    rank.losses[stream.indexed.id] = stream.lost_events;
    if (is_new || is_active) rank.active_ns = now_ns;
    if (!is_active) continue;
    ++(progress.paused() ? rank.paused : rank.running);
    rank.duty_factor = std::max(rank.duty_factor, FactorOf(stream));
    if (progress.overdue_since_ns() != 0) {
      // A GPU that is never idle has overdue work too, but its process goes on launching.
      const int64_t since_ns = WrappingAdd(progress.last_launch_ns(), progress.clock_offset_ns());
      rank.overdue_since_ns = std::max(rank.overdue_since_ns, since_ns);
    }
  }
  for (auto next = ranks_.begin(); next != ranks_.end();) {
    const auto entry = next++;
    Rank& rank = entry->second;
    // The store has forgotten these processes, and 0 stands for them all.
    for (auto own = rank.losses.upper_bound(0); own != rank.losses.end();) {
      const bool is_gone = !labels_.contains(own->first);
      if (is_gone) Merge(rank.losses[0], own->second);
      own = is_gone ? rank.losses.erase(own) : std::next(own);
    }
    if (entry->first.empty() || now_ns - rank.active_ns <= kLingerNs) continue;
    for (auto own = rank.losses.upper_bound(0); own != rank.losses.end(); ++own)
      labels_[own->first].clear();
    ranks_[""].untimed += rank.untimed;
    ranks_.erase(entry);
  }
}

void MetricCounters::AddDevices(const LivePart& part, const LiveStore::Snapshot& snapshot) {
  struct Use {
    Summary::DeviceTime time;
    const IndexedStream* first = nullptr;  // Whose work on it began first.
    bool is_sampled = false;
  };
  std::map<std::string, Use> uses;
  for (const LiveStream& stream : snapshot.streams) {
    const Summary::Process* own = part.run.whole.summary.processes.Find(stream.indexed.id);
    if (own == nullptr) continue;
    for (const auto& [number, time] : own->devices) {
      std::string key = DeviceTable::KeyOf(stream.indexed, number);
      if (devices_.size() >= kMaxDevices && !devices_.contains(key)) key.clear();
      devices_[key].host = stream.indexed.process.host();
      ranks_[""].counters.devices[key];
      RankOf(stream.indexed.id).counters.AddDevice(key, time, FactorOf(stream));
      Use& use = uses[key];
      if (use.first == nullptr || time.first_ns.value < use.time.first_ns.value)
        use.first = &stream.indexed;
      Merge(use.time, time);
      use.is_sampled = use.is_sampled || FactorOf(stream) > 1;
    }
  }
  for (const auto& [key, use] : uses) {
    Device& device = devices_[key];
    const auto activity = part.activity.devices.find(key);
    if (activity == part.activity.devices.end() || !activity->second.has_work()) continue;
    if (use.is_sampled) {
      device.last_ns = INT64_MIN;
      continue;
    }
    // Its last work may be further back than the epoch's context.
    const int64_t last_ns = activity->second.last_ns();
    const int64_t gap_ns = device.last_ns == INT64_MIN
                               ? 0
                               : WrappingSub(last_ns - device.last_ns,
                                             WrappingAdd(use.time.busy_ns, use.time.idle_ns));
    const bool is_one_job =
        std::exchange(device.last_run, use.first->run_name) == use.first->run_name;
    if (gap_ns > 0)
      (is_one_job ? RankOf(use.first->id) : ranks_[""]).counters.AddUnexplainedIdle(key, gap_ns);
    device.last_ns = std::max(device.last_ns, last_ns);
  }
}

void MetricCounters::CloseSeams(const LivePart& part, const LiveStore::Snapshot& snapshot) {
  absl::flat_hash_map<uint64_t, StepSeams> kept;
  for (const LiveStream& stream : snapshot.streams) {
    const uint64_t id = stream.indexed.id;
    StepSeams& seams = kept[id] = std::move(seams_[id]);
    if (const Summary::Process* own = part.run.whole.summary.processes.Find(id))
      Merge(seams, own->seams);
    seams.Close([&](int64_t length_ns) { RankOf(id).counters.steps.AddLength(length_ns); });
  }
  seams_ = std::move(kept);
}

void MetricCounters::Add(const LivePart& part, const LiveStore::Snapshot& snapshot,
                         const Epoch& epoch) {
  counted_until_ns_ = epoch.end_ns;
  if (part.parts == 0) return;
  AddDevices(part, snapshot);
  CloseSeams(part, snapshot);
  for (const LiveStream& stream : snapshot.streams) {
    const Summary::Process* own = part.run.whole.summary.processes.Find(stream.indexed.id);
    if (own == nullptr || (own->work.empty() && own->idle.empty() && own->steps.count == 0 &&
                           own->facts.untimed == 0))
      continue;
    Rank& rank = RankOf(stream.indexed.id);
    rank.counters.Add(part.run.whole, *own, FactorOf(stream),
                      Seconds(epoch.end_ns - epoch.begin_ns));
    rank.untimed += own->facts.untimed;
  }
  evidence_.MergeEvidence(part);
  evidence_.Forget(snapshot);
}

void MetricCounters::AddMissed(int64_t epochs) {
  missed_epochs_ += epochs;
  seams_.clear();
  for (auto& [key, device] : devices_) device.last_ns = INT64_MIN;
}

std::string MetricCounters::Text(const LiveStore::Snapshot& snapshot,
                                 const RunReader& processes) const {
  Exposition out;
  const auto by_rank = [&](absl::string_view name, absl::string_view type, absl::string_view help,
                           auto write) {
    out.Begin(name, type, help);
    for (const auto& [labels, rank] : ranks_) {
      out.common = labels;
      write(rank);
    }
    out.common.clear();
  };
  by_rank("gpu_seconds_total", "counter", "GPU time by category. Work on several streams adds up.",
          [&](const Rank& rank) {
            for (const auto& [name, ns] : rank.counters.category_ns)
              out.Add(Label("category", name), Seconds(ns));
          });
  by_rank("kernel_seconds_total", "counter", "GPU time of the top kernels.", [&](const Rank& rank) {
    for (const auto& [name, counts] : rank.counters.kernels.series())
      out.Add(Label("kernel", name), counts.seconds);
  });
  by_rank("kernel_runs_total", "counter", "How often the top kernels ran.", [&](const Rank& rank) {
    for (const auto& [name, counts] : rank.counters.kernels.series())
      out.Add(Label("kernel", name), counts.calls);
  });
  by_rank("brick_seconds_total", "counter", "GPU time of the top bricks, without their children's.",
          [&](const Rank& rank) {
            for (const auto& [name, counts] : rank.counters.bricks.series())
              out.Add(Label("brick", name), counts.seconds);
          });
  by_rank("device_seconds_total", "counter",
          "Each GPU's time, divided into compute, communication, transfer and idle. A gap counts "
          "once work has ended it.",
          [&](const Rank& rank) {
            for (const auto& [key, time] : rank.counters.devices)
              WriteBudget(devices_.at(key).host, key, time, out);
          });
  by_rank("idle_seconds_total", "counter", "Idle GPU time by cause.", [&](const Rank& rank) {
    for (const auto& [cause, ns] : rank.counters.idle_ns)
      out.Add(Label("cause", cause), Seconds(ns));
  });
  by_rank("step_duration_seconds", "histogram", "How long the steps took.",
          [&](const Rank& rank) { WriteSteps(rank.counters.steps, out); });

  Losses of_no_run = snapshot.lost_events;
  for (const auto& [labels, rank] : ranks_) {
    for (const auto& [stream, losses] : rank.losses) {
      for (const auto& [reason, count] : losses) of_no_run[reason] -= count;
    }
  }
  by_rank("lost_events_total", "counter", "Events that are missing from the runs' figures.",
          [&](const Rank& rank) {
            Losses own;
            for (const auto& [stream, losses] : rank.losses) Merge(own, losses);
            for (const auto& [reason, count] : of_no_run)
              out.Add(Label("reason", reason), out.common.empty() ? count : own[reason]);
            out.Add(Label("reason", "untimed"), rank.untimed);
          });
  by_rank("overdue_since_timestamp_seconds", "gauge",
          "When the process last launched, if it has work that should have finished.",
          [&](const Rank& rank) {
            if (rank.overdue_since_ns != 0) out.Add("", Seconds(rank.overdue_since_ns));
          });
  by_rank("traced_ratio", "gauge", "The share of its time that a running process is traced for.",
          [&](const Rank& rank) { out.Add("", 1 / rank.duty_factor); });
  by_rank("processes", "gauge", "Connected processes.", [&](const Rank& rank) {
    out.Add(Label("state", "running"), rank.running);
    out.Add(Label("state", "paused"), rank.paused);
  });
  WriteTrust(QualityOf(evidence_, processes), out);
  out.Begin("skipped_epochs_total", "counter",
            "Intervals that were recorded but left out of these metrics, because the collector "
            "fell behind.");
  out.Add("", missed_epochs_);
  out.Begin("backlog_seconds", "gauge", "How far these counters are behind the run.");
  out.Add("", snapshot.epochs.empty() || !counted_until_ns_
                  ? 0
                  : Seconds(snapshot.epochs.back()->end_ns - *counted_until_ns_));
  return out.text;
}

}  // namespace brick

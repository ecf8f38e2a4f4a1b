#include "collector/service/live/metrics.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <utility>
#include <vector>

#include "collector/analysis/findings/issue.h"
#include "collector/analysis/names/brick_rules.h"
#include "collector/analysis/names/category.h"
#include "collector/analysis/summary/idle_causes.h"
#include "collector/base/utf8.h"
#include "collector/service/live/part_report.h"

namespace brick {
namespace {

constexpr size_t kNamedSeries = 32;
constexpr size_t kCandidates = 8 * kNamedSeries;
// A name needs this much more recent time than one that has a series to take its place.
constexpr double kTenure = 2;
constexpr double kHalfLifeSeconds = 300;
constexpr size_t kMaxDevices = 1024;
constexpr size_t kMaxLabelBytes = 120;
constexpr const char* kOthers = "(other)";
constexpr const char* kOutside = "(no brick)";

double Seconds(int64_t ns) { return static_cast<double>(ns) / 1e9; }

// What a process's traced work stands for, under a duty cycle.
double FactorOf(const LiveStream& stream) {
  return std::max(1.0F, stream.indexed.progress.duty_factor());
}

int64_t Scaled(int64_t ns, double factor) {
  return factor == 1 ? ns : std::llround(std::min(static_cast<double>(ns) * factor, 1e18));
}

// That of all its work.
double FactorOf(const Summary& summary, const LiveStore::Snapshot& snapshot) {
  double traced = 0;
  double all = 0;
  for (const LiveStream& stream : snapshot.streams) {
    const Summary::Process* own = summary.processes.Find(stream.indexed.id);
    const auto work = static_cast<double>(own != nullptr ? own->facts.work : 0);
    traced += work;
    all += work * FactorOf(stream);
  }
  return traced > 0 ? all / traced : 1;
}

std::string Shortened(const std::string& name) { return ValidUtf8(name.substr(0, kMaxLabelBytes)); }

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
    absl::StrAppendFormat(&text, "%s%s%s %.15g\n", name_, suffix,
                          labels.empty() ? "" : "{" + labels + "}", static_cast<double>(value));
  }

  std::string text;

 private:
  std::string name_;
};

void WriteSteps(const StepTimes& steps, Exposition& out) {
  out.Begin("step_duration_seconds", "histogram", "The steps of all processes.");
  for (size_t i = 0; i < steps.at_most.size(); ++i)
    out.Add(Label("le", absl::StrCat(StepTimes::kBucketSeconds[i])), steps.at_most[i], "_bucket");
  out.Add(Label("le", "+Inf"), steps.whole, "_bucket");
  out.Add("", steps.sum_ns / 1e9, "_sum");
  out.Add("", steps.whole, "_count");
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

void TopSeries::Add(const std::map<std::string, Counts>& added, double elapsed_seconds) {
  const double fading = std::exp2(-std::max(0.0, elapsed_seconds) / kHalfLifeSeconds);
  for (auto& [name, seconds] : recent_seconds_) seconds *= fading;
  for (const auto& [name, counts] : added) {
    if (name != kOthers) recent_seconds_[name] += counts.seconds;
  }
  std::vector<std::pair<double, std::string>> ranks;
  ranks.reserve(recent_seconds_.size());
  for (const auto& [name, seconds] : recent_seconds_)
    ranks.emplace_back(seconds * (series_.contains(name) ? kTenure : 1), name);
  std::ranges::sort(ranks, std::greater());
  for (size_t i = 0; i < ranks.size(); ++i) {
    i < kNamedSeries ? void(series_[ranks[i].second]) : void(series_.erase(ranks[i].second));
    if (i >= kCandidates) recent_seconds_.erase(ranks[i].second);
  }
  for (const auto& [name, counts] : added) {
    Counts& sum = series_[series_.contains(name) ? name : kOthers];
    sum = {sum.seconds + counts.seconds, sum.calls + counts.calls};
  }
}

// A rate misses what a series counted before its first sample.
MetricCounters::MetricCounters() {
  for (const absl::string_view name : kCategoryNames) category_ns_[std::string(name)] = 0;
  for (const char* cause : WordsOf(Cause())) idle_ns_[cause] = 0;
}

void MetricCounters::AddDevices(const LivePart& part, const LiveStore::Snapshot& snapshot) {
  std::map<std::string, Device> added;
  std::set<std::string> sampled;
  for (const LiveStream& stream : snapshot.streams) {
    const Summary::Process* own = part.run.whole.summary.processes.Find(stream.indexed.id);
    if (own == nullptr) continue;
    for (const auto& [number, time] : own->devices) {
      Device& device = added[DeviceTable::KeyOf(stream.indexed, number)];
      device.host = stream.indexed.process.host();
      Summary::DeviceTime scaled = time;
      for (int64_t* ns : {&scaled.idle_ns, &scaled.busy_ns, &scaled.kernels_ns, &scaled.compute_ns})
        *ns = Scaled(*ns, FactorOf(stream));
      Merge(device.time, scaled);
      if (FactorOf(stream) > 1) sampled.insert(DeviceTable::KeyOf(stream.indexed, number));
    }
  }
  for (const auto& [key, more] : added) {
    const bool has_room = devices_.size() < kMaxDevices || devices_.contains(key);
    Device& device = devices_[has_room ? key : ""];
    device.host = more.host;
    Merge(device.time, more.time);
    const auto activity = part.activity.devices.find(key);
    if (!has_room || activity == part.activity.devices.end() || !activity->second.has_work())
      continue;
    if (sampled.contains(key)) {
      device.last_ns = INT64_MIN;
      continue;
    }
    // Its last work may be further back than the epoch's context.
    const int64_t last_ns = activity->second.last_ns();
    const int64_t gap_ns = device.last_ns == INT64_MIN
                               ? 0
                               : WrappingSub(last_ns - device.last_ns,
                                             WrappingAdd(more.time.busy_ns, more.time.idle_ns));
    if (gap_ns > 0) {
      Merge(device.time.idle_ns, gap_ns);
      Merge(idle_ns_[WordFor(Cause::kUnknown)], gap_ns);
    }
    device.last_ns = std::max(device.last_ns, last_ns);
  }
}

void MetricCounters::AddWork(const Summary& summary, double factor, double elapsed_seconds) {
  const NameTables& names = *summary.names;
  std::map<std::string, TopSeries::Counts> kernels;
  for (const auto& [id, times] : summary.kernels) {
    TopSeries::Counts& sum = kernels[Shortened(names.kernels[id].plain_name)];
    sum = {sum.seconds + factor * Seconds(times.exclusive_ns),
           sum.calls + Scaled(times.tally.count, factor)};
  }
  std::map<uint32_t, int64_t> brick_ns;
  for (const auto& [stream, process] : summary.processes) {
    for (const auto& [key, work] : process.work) {
      const auto [setup, brick, stack] = key;
      const int64_t ns = Scaled(WrappingSub(work.all.gpu_ns, work.overlapped_ns), factor);
      Merge(category_ns_[std::string(
                NameOf(names.bricks.CategoryOf(brick, names.setups[setup].kind)))],
            ns);
      Merge(brick_ns[brick], ns);
    }
  }
  std::map<std::string, TopSeries::Counts> bricks;
  for (const auto& [id, ns] : brick_ns) {
    if (ns == 0) continue;
    bricks[id == BrickTree::kRoot ? kOutside : Shortened(WithoutIndexes(names.bricks.name(id)))]
        .seconds += Seconds(ns);
  }
  kernels_.Add(kernels, elapsed_seconds);
  bricks_.Add(bricks, elapsed_seconds);
}

void MetricCounters::Add(const LivePart& part, const LiveStore::Snapshot& snapshot,
                         const Epoch& epoch) {
  counted_until_ns_ = epoch.end_ns;
  if (part.parts == 0) return;
  const Summary& summary = part.run.whole.summary;
  AddDevices(part, snapshot);
  const double factor = FactorOf(summary, snapshot);
  AddWork(summary, factor, Seconds(epoch.end_ns - epoch.begin_ns));
  for (const auto& [stream, process] : summary.processes) {
    for (const auto& [key, idle] : process.idle) {
      const IdleCause cause = IdleCause::Of(*summary.names, part.run.whole.steps.names,
                                            get<BrickId>(key), get<CallId>(key));
      Merge(idle_ns_[WordFor(cause.cause)], Scaled(idle.ns, factor));
    }
    Merge(steps_, process.steps);
    untimed_ += process.facts.untimed;
  }
  evidence_.MergeEvidence(part);
  evidence_.Forget(snapshot);
}

void MetricCounters::AddMissed(int64_t epochs) {
  missed_epochs_ += epochs;
  for (auto& [key, device] : devices_) device.last_ns = INT64_MIN;
}

void MetricCounters::FollowResets(uint64_t resets) {
  if (std::exchange(resets_, resets) != resets) evidence_ = {};
}

std::string MetricCounters::Text(const LiveStore::Snapshot& snapshot,
                                 const RunReader& processes) const {
  Exposition out;
  out.Begin("gpu_seconds_total", "counter",
            "GPU time by category. Work on several streams adds up.");
  for (const auto& [name, ns] : category_ns_) out.Add(Label("category", name), Seconds(ns));
  out.Begin("kernel_seconds_total", "counter", "GPU time of the top kernels.");
  for (const auto& [name, counts] : kernels_.series())
    out.Add(Label("kernel", name), counts.seconds);
  out.Begin("kernel_runs_total", "counter", "How often the top kernels ran.");
  for (const auto& [name, counts] : kernels_.series()) out.Add(Label("kernel", name), counts.calls);
  out.Begin("brick_seconds_total", "counter",
            "GPU time of the top bricks, without their children's.");
  for (const auto& [name, counts] : bricks_.series()) out.Add(Label("brick", name), counts.seconds);
  out.Begin("device_seconds_total", "counter",
            "Each device's budget. A gap counts once work has ended it.");
  for (const auto& [key, device] : devices_) {
    const Summary::DeviceTime& time = device.time;
    const std::string labels =
        Label("host", key.empty() ? kOthers : Shortened(device.host)) + "," +
        Label("gpu", key.empty() ? kOthers : Shortened(key.substr(key.rfind(' ') + 1)));
    for (const auto& [state, ns] :
         {std::pair{"compute", time.compute_ns},
          {"communication", WrappingSub(time.kernels_ns, time.compute_ns)},
          {"transfer", WrappingSub(time.busy_ns, time.kernels_ns)},
          {"idle", time.idle_ns}}) {
      out.Add(labels + "," + Label("state", state), Seconds(ns));
    }
  }
  out.Begin("idle_seconds_total", "counter", "Idle GPU time by cause.");
  for (const auto& [cause, ns] : idle_ns_) out.Add(Label("cause", cause), Seconds(ns));
  WriteSteps(steps_, out);
  out.Begin("lost_events_total", "counter", "Events that are missing from the runs' figures.");
  for (const auto& [reason, count] : snapshot.lost_events) out.Add(Label("reason", reason), count);
  out.Add(Label("reason", "untimed"), untimed_);
  WriteTrust(QualityOf(evidence_, processes), out);
  out.Begin("skipped_epochs_total", "counter",
            "Intervals that were recorded but left out of these metrics, because the collector "
            "fell behind.");
  out.Add("", missed_epochs_);
  out.Begin("backlog_seconds", "gauge", "How far these counters are behind the run.");
  out.Add("", snapshot.epochs.empty() || !counted_until_ns_
                  ? 0
                  : Seconds(snapshot.epochs.back()->end_ns - *counted_until_ns_));
  out.Begin("traced_ratio", "gauge",
            "The least share of its time that a running process is traced for.");
  double factor = 1;
  for (const LiveStream& stream : snapshot.streams) {
    if (stream.is_running()) factor = std::max(factor, FactorOf(stream));
  }
  out.Add("", 1 / factor);
  out.Begin("processes", "gauge", "Connected processes.");
  for (const bool paused : {false, true}) {
    out.Add(Label("state", paused ? "paused" : "running"),
            std::ranges::count_if(snapshot.streams, [&](const LiveStream& stream) {
              return stream.connections > 0 && stream.is_running() &&
                     stream.indexed.progress.paused() == paused;
            }));
  }
  return out.text;
}

}  // namespace brick

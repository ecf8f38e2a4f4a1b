#include "collector/analysis/steps/stored_steps.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <type_traits>
#include <utility>

#include "collector/base/binary.h"
#include "collector/trace/model/versions.h"

namespace brick {
namespace {

struct StepEnums {
  bool operator()(std::type_identity<StepSource> /*type*/, int value) const {
    return value >= 0 && std::cmp_less(value, WordsOf(StepSource()).size());
  }
};

// A step's times, as differences that are small in a regular loop.
using StepTimeFields = std::array<int64_t, 8>;
StepTimeFields TimesOf(const Step& step, const Step& before) {
  return {WrappingSub(step.start_ns, before.end_ns),
          WrappingSub(step.end_ns, step.start_ns),
          WrappingSub(step.thread, before.thread),
          WrappingSub(step.begun_ns, before.done_ns),
          WrappingSub(step.done_ns, step.begun_ns),
          WrappingSub(step.counted_from_ns(), before.finish_ns()),
          step.work_count,
          WrappingSub(step.until_ns, before.until_ns)};
}

void SetTimes(const StepTimeFields& times, const Step& before, Step& step) {
  step.start_ns = WrappingAdd(before.end_ns, times[0]);
  step.end_ns = WrappingAdd(step.start_ns, times[1]);
  step.thread = WrappingAdd(before.thread, times[2]);
  step.begun_ns = WrappingAdd(before.done_ns, times[3]);
  step.done_ns = WrappingAdd(step.begun_ns, times[4]);
  step.length_ns = WrappingSub(step.finish_ns(), WrappingAdd(before.finish_ns(), times[5]));
  step.work_count = times[6];
  step.until_ns = WrappingAdd(before.until_ns, times[7]);
}

auto HeadOf(auto& steps) {
  return std::tie(steps.source, steps.name, steps.classes, steps.backlog_end_ns,
                  steps.hold_most_work);
}

void WriteList(const std::vector<Step>& list, BinaryWriter& out) {
  out.Write(list.size());
  Step before;
  for (const Step& step : list) {
    out.Write(std::tuple(TimesOf(step, before), step.is_cut_short, step.lacks_work, step.is_warm_up,
                         step.kind));
    before = step;
  }
}

bool ReadList(BinaryReader<StepEnums>& in, size_t classes, std::vector<Step>& list) {
  size_t left = 0;
  if (!in.Read(left)) return false;
  list.reserve(std::min(left, kMaxMessageBytes / std::tuple_size_v<StepTimeFields>));
  for (Step before; left > 0; --left) {
    StepTimeFields times{};
    Step step;
    auto fields = std::tie(times, step.is_cut_short, step.lacks_work, step.is_warm_up, step.kind);
    if (!in.Read(fields) || step.kind >= classes) return false;
    SetTimes(times, before, step);
    before = list.emplace_back(step);
  }
  return true;
}

}  // namespace

std::string EncodeSteps(const std::vector<Steps>& steps) {
  BinaryWriter out;
  for (const Steps& own : steps) {
    out.Write(HeadOf(own));
    WriteList(own.list, out);
    WriteList(own.untraced, out);
  }
  return std::move(out).Finish();
}

std::optional<std::vector<Steps>> DecodeSteps(const std::string& bytes, size_t processes) {
  StepEnums enums;
  BinaryReader in(bytes, enums);
  std::vector<Steps> steps(processes);
  for (Steps& own : steps) {
    own.classes.clear();
    auto head = HeadOf(own);
    if (!in.Read(head) || !ReadList(in, own.classes.size(), own.list) ||
        !ReadList(in, own.classes.size(), own.untraced))
      return std::nullopt;
  }
  return steps;
}

std::optional<std::vector<Steps>> ReadStoredSteps(const RunReader& run) {
  if (!run.index().summary) return std::nullopt;
  return DecodeSteps(run.ReadStored(StoredPart::kSteps), run.index().streams.size());
}

}  // namespace brick

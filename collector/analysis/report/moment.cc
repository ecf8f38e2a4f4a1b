#include "collector/analysis/report/moment.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <absl/time/time.h>

#include <algorithm>

namespace brick {
namespace {

constexpr absl::Duration kLongest = absl::Hours(24 * 365 * 100);

// By the clock on the wall, which a change to summer time sets.
absl::Time OnDay(absl::CivilDay day, int64_t since_midnight_ns) {
  const absl::Duration time = absl::Nanoseconds(since_midnight_ns);
  return absl::FromCivil(absl::CivilSecond(day) + absl::ToInt64Seconds(time),
                         absl::LocalTimeZone()) +
         time % absl::Seconds(1);
}

absl::CivilDay DayOf(absl::Time time) { return absl::ToCivilDay(time, absl::LocalTimeZone()); }

absl::Time TimeOf(Moment moment, absl::Time first, absl::Time last) {
  const absl::Duration time = absl::Nanoseconds(moment.ns);
  if (moment.base == Moment::kFirstEvent) return first + time;
  if (moment.base == Moment::kLastEvent) return last + time;
  if (moment.base == Moment::kUnixEpoch) return absl::UnixEpoch() + time;
  const absl::CivilDay day = DayOf(last) - (OnDay(DayOf(last), moment.ns) > last ? 1 : 0);
  const absl::Time earlier = OnDay(day, moment.ns);
  const absl::Time later = OnDay(day + 1, moment.ns);
  return first - earlier < later - last ? earlier : later;
}

}  // namespace

std::optional<Moment> Moment::Parse(const std::string& text) {
  if (absl::Duration time;
      absl::ParseDuration(text, &time) || absl::ParseDuration(text + "s", &time)) {
    if (absl::AbsDuration(time) > kLongest) return std::nullopt;
    return Moment{text.starts_with('-') ? kLastEvent : kFirstEvent, absl::ToInt64Nanoseconds(time)};
  }
  absl::Time time;
  for (const absl::string_view clock : {"%H:%M", "%H:%M:%E*S"}) {
    if (absl::ParseTime(clock, text, absl::UTCTimeZone(), &time, nullptr) &&
        time != absl::InfiniteFuture() && time != absl::InfinitePast())
      return Moment{kMidnight, absl::ToUnixNanos(time)};
    for (const absl::string_view date : {"%Y-%m-%d ", "%Y-%m-%d%ET"}) {
      for (const absl::string_view zone : {"", "%Ez"}) {
        if (absl::ParseTime(absl::StrCat(date, clock, zone), text, absl::LocalTimeZone(), &time,
                            nullptr) &&
            absl::AbsDuration(time - absl::UnixEpoch()) < 2 * kLongest)
          return Moment{kUnixEpoch, absl::ToUnixNanos(time)};
      }
    }
  }
  return std::nullopt;
}

absl::StatusOr<Selection::Window> TimeBetween(const RunIndex& index, std::optional<Moment> from,
                                              std::optional<Moment> to) {
  if (index.batches.empty()) return Selection::Window();
  const absl::Time first = absl::FromUnixNanos(index.OriginNs());
  const absl::Time last = absl::FromUnixNanos(index.EndNs());
  const absl::Time start = from ? TimeOf(*from, first, last) : absl::InfinitePast();
  absl::Time end = to ? TimeOf(*to, first, last) : absl::InfiniteFuture();
  // In a run of days, the end may be one that has not yet come.
  if (to && to->base == Moment::kMidnight && end <= start && last - first > absl::Hours(12))
    end = OnDay(DayOf(end) + 1, to->ns);
  if (end <= start) return absl::InvalidArgumentError("--to must be after --from");
  if (std::max(from.value_or(Moment()).base, to.value_or(Moment()).base) >= Moment::kMidnight) {
    if (!IsATimeOfDay(index.OriginNs())) {
      return absl::InvalidArgumentError(
          "this trace has no times of day: give a time after its start, such as 1.5s");
    }
    // A flight recorder's summaries reach further back than its events.
    int64_t earliest_ns = index.OriginNs();
    for (const IndexedHistory& stored : index.history)
      earliest_ns = std::min(earliest_ns, stored.start_ns);
    if (start > last || end <= absl::FromUnixNanos(earliest_ns)) {
      return absl::InvalidArgumentError(
          absl::StrCat("that time is outside the run, which goes from ",
                       FormatTimeOfDay(earliest_ns), " to ", FormatTimeOfDay(index.EndNs())));
    }
  }
  return Selection::Window{absl::ToInt64Nanoseconds(start - first),
                           absl::ToInt64Nanoseconds(end - first)};
}

std::string FormatTimeOfDay(int64_t unix_ns) {
  const absl::Time time = absl::FromUnixNanos(unix_ns);
  return absl::FormatTime(DayOf(time) == DayOf(absl::Now()) ? "%H:%M:%E3S" : "%Y-%m-%d %H:%M:%E3S",
                          time, absl::LocalTimeZone());
}

}  // namespace brick

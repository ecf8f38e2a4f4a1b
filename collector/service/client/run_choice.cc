#include "collector/service/client/run_choice.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <absl/time/time.h>
#include <re2/re2.h>

#include <algorithm>
#include <cmath>

#include "collector/base/environment.h"
#include "collector/service/client/collector_address.h"
#include "collector/service/client/output_path.h"

namespace brick {
namespace {

constexpr size_t kMaxNameBytes = 128;
constexpr uint32_t kGroupAndOthers = 0077;

// Zero if it is not one.
absl::Duration ParseTime(absl::string_view text) {
  absl::Duration time;
  if (double days = 0; absl::ConsumeSuffix(&text, "d")) {
    if (absl::SimpleAtod(text, &days)) time = days * absl::Hours(24);
  } else if (!absl::ParseDuration(text, &time)) {
    return absl::ZeroDuration();
  }
  return time;
}

double ParseBytes(const std::string& text) {
  double number = 0;
  std::string unit;
  if (!RE2::FullMatch(absl::AsciiStrToUpper(text), R"(([\d.]+) ?(?:([KMGT])I?)?B?)", &number,
                      &unit))
    return 0;
  return unit.empty() ? number
                      : std::ldexp(number, 10 * static_cast<int>(std::string("_KMGT").find(unit)));
}

absl::StatusOr<std::string> ExpandRunName(const std::string& pattern, int64_t pid) {
  absl::StatusOr<std::string> name = ExpandName(pattern, pid);
  if (name.ok() &&
      (name->size() > kMaxNameBytes || name->starts_with('.') || absl::StrContains(*name, '/') ||
       std::ranges::any_of(*name, absl::ascii_iscntrl))) {
    return absl::InvalidArgumentError(absl::StrCat("BRICK_RUN must be a name of at most ",
                                                   kMaxNameBytes,
                                                   " bytes, with no slash or leading dot"));
  }
  return name;
}

}  // namespace

absl::StatusOr<v1::Keep> ParseKeep(const std::string& time, const std::string& size) {
  v1::Keep keep;
  if (!time.empty()) {
    const absl::Duration parsed = ParseTime(time);
    if (parsed < absl::Seconds(1) || parsed > absl::Hours(24 * 3650)) {
      return absl::InvalidArgumentError(
          "--keep or BRICK_KEEP must be a time from 1s to 3650d, such as 10m, not '" + time + "'");
    }
    keep.set_time_ns(absl::ToInt64Nanoseconds(parsed));
  }
  if (!size.empty()) {
    const double bytes = ParseBytes(size);
    if (bytes < 0x1p16 || bytes > 0x1p50) {
      return absl::InvalidArgumentError(
          "--keep-size or BRICK_KEEP_SIZE must be a size from 64K to 1024T, such as 1G, not '" +
          size + "'");
    }
    keep.set_bytes(static_cast<uint64_t>(bytes));
  }
  return keep;
}

absl::StatusOr<RunChoice> ChooseRun(const std::string& directory, int64_t pid) {
  RunChoice run;
  run.umask = CurrentUmask() | kGroupAndOthers;
  const absl::StatusOr<v1::Keep> keep =
      ParseKeep(Variable("BRICK_KEEP"), Variable("BRICK_KEEP_SIZE"));
  if (!keep.ok()) return keep.status();
  run.keep = *keep;

  std::string pattern = Variable("BRICK_OUTPUT");
  const bool name_decides =
      Variable("BRICK_COLLECTOR").empty() ? pattern.empty() : pattern != "none";
  if ((name_decides || pattern == "none") && !Variable("BRICK_RUN").empty()) {
    const absl::StatusOr<std::string> name = ExpandRunName(Variable("BRICK_RUN"), pid);
    if (!name.ok()) return name.status();
    (name_decides ? run.name : run.label) = *name;
    if (name_decides) pattern = QuoteOutput(name->ends_with(".pb") ? *name : *name + ".pb");
  }
  const absl::StatusOr<std::string> output = ExpandOutput(pattern, directory, pid);
  if (!output.ok()) return output.status();
  run.output = *output;

  // "ID:PATH". A descendant that names another output gets a run of its own.
  const std::pair<std::string, std::string> held =
      absl::StrSplit(Variable(kHeldRunVariable), absl::MaxSplits(':', 1));
  if (uint64_t run_id = 0; held.second == run.output && absl::SimpleAtoi(held.first, &run_id)) {
    run.held.set_run_id(run_id);
    run.held.set_path(run.output);
    *run.held.mutable_keep() = run.keep;
  }
  return run;
}

}  // namespace brick

#include "collector/code/ptx/requests.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>

#include <algorithm>
#include <deque>
#include <map>

#include "collector/code/ptx/execute/machine.h"

namespace brick::ptx {
namespace {

constexpr double kWholeGridShare = 0.5;  // Of the budget. A sample gets the rest.
constexpr uint64_t kSampledPairs = 32;

struct Counted {
  std::map<RequestTally::Key, RequestSums> sums;
  std::set<uint32_t> unknown;
};

// Each pass covers a box of blocks at a corner of what is left. Returns false if that takes too
// long.
absl::StatusOr<bool> CountAll(Machine& machine, Budget& budget, Counted& counted) {
  for (std::deque<Blocks> left = {{.size = machine.launch().grid}}; !left.empty();
       left.pop_front()) {
    if (budget.left() < (1 - kWholeGridShare) * static_cast<double>(budget.limit())) return false;
    Blocks done = left.front();
    absl::StatusOr<Pass> pass = machine.Run(done);
    if (!pass.ok()) return pass.status();
    for (const size_t xyz : {0U, 1U, 2U}) {
      const auto length = static_cast<uint32_t>(pass->sweep.length(GridAxis(xyz)));
      pass->requests.Fold(0, GridAxis(xyz), length);
      Blocks rest = done;
      rest.first[xyz] += length;
      rest.size[xyz] -= length;
      if (rest.size[xyz] > 0) left.push_back(rest);
      done.size[xyz] = length;
    }
    pass->requests.AddTo(counted.sums, counted.unknown, 1);
  }
  return true;
}

absl::Status CountSample(Machine& machine, Counted& counted) {
  const Triple& grid = machine.launch().grid;
  std::vector<RequestTally> tallies;
  absl::Status status;
  for (uint64_t i = 0; i < 2 * kSampledPairs && status.ok(); ++i) {
    absl::StatusOr<Pass> pass = machine.Run({.first = EvenPair(i / 2, grid)[i % 2]});
    status = pass.status();
    if (pass.ok()) tallies.push_back(std::move(pass->requests));
  }
  for (const RequestTally& tally : tallies)
    tally.AddTo(counted.sums, counted.unknown,
                BlocksIn(grid) / static_cast<double>(tallies.size()));
  return tallies.empty() ? status : absl::OkStatus();
}

bool IsAllKnown(const Requests& requests, Space space) {
  return requests.reason.empty() && std::ranges::none_of(requests.rows, [&](const auto& row) {
           return row.is_unknown && (row.space == space || row.space == Space::kGeneric);
         });
}

}  // namespace

RequestSums Requests::KnownIn(Space space) const {
  RequestSums sums;
  for (const Row& row : rows) sums.Add(row.sums, row.space == space ? 1 : 0);
  return sums;
}

std::optional<double> Requests::SectorsPerRequest() const {
  const RequestSums sums = KnownIn(Space::kGlobal);
  if (sums.requests == 0 || !IsAllKnown(*this, Space::kGlobal)) return std::nullopt;
  return sums.transactions / sums.requests;
}

std::optional<double> Requests::BankConflictWays() const {
  const RequestSums sums = KnownIn(Space::kShared);
  if (sums.requests == 0 || !IsAllKnown(*this, Space::kShared)) return std::nullopt;
  return sums.ways / sums.requests;
}

Requests CountRequests(Machine& machine, const std::vector<RequestLine>& lines, Budget& budget) {
  Requests requests;
  Counted counted;
  const absl::StatusOr<bool> is_whole = CountAll(machine, budget, counted);
  absl::Status status = is_whole.status();
  requests.is_estimate = is_whole.ok() && !*is_whole;
  if (requests.is_estimate) status = CountSample(machine, counted = {});
  if (!status.ok()) {
    return {.reason = absl::IsResourceExhausted(status) ? "one block is too much work to follow"
                                                        : std::string(status.message())};
  }
  if ((machine.doubts().hidden & kHidesMicro) != 0)
    requests.reason = "some of its code cannot be followed";

  // A function that is called twice has two requests for each of its lines.
  std::map<std::tuple<std::string, uint32_t, std::string, Space>, size_t> positions;
  const auto row_of = [&](uint32_t index, Space space) -> Requests::Row& {
    const RequestLine& line = lines[index];
    const auto [position, added] = positions.try_emplace(
        {line.text, line.occurrence, line.opcode, space}, requests.rows.size());
    if (added) requests.rows.push_back({line, space, {}});
    return requests.rows[position->second];
  };
  for (uint32_t index = 0; index < lines.size(); ++index) {
    if (counted.unknown.contains(index)) {
      row_of(index, machine.program().requests[index].space).is_unknown = true;
      continue;
    }
    for (const Space space : {Space::kGlobal, Space::kShared}) {
      if (const auto sums = counted.sums.find({index, space}); sums != counted.sums.end())
        row_of(index, space).sums.Add(sums->second, 1);
    }
  }
  for (Requests::Row& row : requests.rows) {
    if (row.is_unknown) row.sums = {};
  }
  return requests;
}

std::vector<RequestLine> LinesOfRequests(const Program& program, absl::string_view ptx,
                                         absl::string_view kernel) {
  const code::PtxListing listing = code::PtxListing::Parse(ptx, kernel);
  absl::flat_hash_map<absl::string_view, uint32_t> seen;
  std::vector<uint32_t> occurrences;
  occurrences.reserve(listing.lines.size());
  for (const code::PtxLine& line : listing.lines)
    occurrences.push_back(seen[absl::StripAsciiWhitespace(line.text)]++);
  std::vector<RequestLine> lines;
  for (const RequestSite& site : program.requests) {
    const auto after = std::ranges::upper_bound(listing.lines, site.opcode, std::less(),
                                                [](const auto& line) { return line.text.data(); });
    const auto position =
        static_cast<size_t>(std::max<ptrdiff_t>(after - listing.lines.begin(), 1) - 1);
    const absl::string_view rest = ptx.substr(static_cast<size_t>(site.opcode - ptx.data()));
    const code::PtxLine& line = listing.lines[position];
    lines.push_back({std::string(absl::StripAsciiWhitespace(line.text)), occurrences[position],
                     std::string(rest.substr(0, rest.find_first_of(" \t\n[{%"))), line.own_source});
  }
  return lines;
}

}  // namespace brick::ptx

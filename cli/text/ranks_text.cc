// The sections that compare a job's ranks.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <filesystem>

#include "cli/text/format.h"
#include "cli/text/sections.h"
#include "cli/text/stack_text.h"
#include "cli/text/table.h"
#include "collector/analysis/findings/issue.h"
#include "collector/analysis/ranks/ranks.h"
#include "collector/analysis/report/moment.h"

namespace brick::cli {
namespace {

using Report = v1::Report;

constexpr size_t kRowsOfAJob = 4;

size_t RowsOfAJob(const Style& style) {
  return style.top_is_exact || style.in_full ? style.top : kRowsOfAJob;
}

std::string PeersText(const Report& report, const Style& style) {
  if (report.peer_groups().empty()) return "";
  Table table(report.peer_groups(0).is_per_step() ? "PEERS (the median rank's step)"
                                                  : "PEERS (the median rank)",
              {{"ranks"}, {"compute"}, {"comm"}, {"transfer"}, {"idle"}});
  const auto shown =
      std::min<size_t>(RowsOfAJob(style), static_cast<size_t>(report.peer_groups_size()));
  for (size_t i = 0; i < shown; ++i) {
    const Report::PeerGroup& group = report.peer_groups(static_cast<int>(i));
    table.AddRow({ListRanks(group.ranks()), FormatCount(group.ranks_size()),
                  FormatDuration(group.compute_ns()), FormatDuration(group.communication_ns()),
                  FormatDuration(group.transfer_ns()), FormatDuration(group.idle_ns())});
  }
  if (const int64_t rest = report.peer_groups_size() - static_cast<int64_t>(shown); rest > 0)
    table.AddRow({Counted(rest, "other group", "other groups")});
  return table.Render(style);
}

std::string EachRankText(const Report& report, const Style& style) {
  std::vector<Report::Process> ranks(report.processes().begin(), report.processes().end());
  std::erase_if(ranks, [](const Report::Process& rank) {
    return (rank.compute_ns() | rank.communication_ns() | rank.transfer_ns()) == 0;
  });
  if (ranks.size() < 2) return "";
  std::ranges::stable_sort(ranks, {}, &Report::Process::rank);
  Table table("RANKS", {{"steps"}, {"mean step"}, {"compute"}, {"comm"}, {"transfer"}});
  for (const Report::Process& rank : ranks) {
    std::vector<std::string> name;
    if (rank.has_rank()) name.push_back(absl::StrCat("rank ", rank.rank()));
    if (rank.has_pid()) name.push_back(absl::StrCat("pid ", rank.pid()));
    if (rank.has_file()) name.push_back(std::filesystem::path(rank.file()).filename());
    table.AddRow({absl::StrJoin(name, " | "),
                  rank.has_step_count() ? FormatCount(rank.step_count()) : "",
                  rank.has_step_mean_ns() ? FormatDuration(rank.step_mean_ns()) : "",
                  FormatDuration(rank.compute_ns()), FormatDuration(rank.communication_ns()),
                  FormatDuration(rank.transfer_ns())});
  }
  return table.Render(style);
}

std::string CollectiveLine(const Report::Hang::Collective& row) {
  std::vector<std::string> parts = {
      absl::StrCat(Capitalised(ListRanks(row.entered())), " entered")};
  if (row.entered().empty()) parts.clear();
  if (!row.absent().empty()) parts.push_back(ListRanks(row.absent()) + " did not");
  if (row.unrecorded_count() > 0)
    parts.push_back(Counted(row.unrecorded_count(), "rank is", "ranks are") + " not in this input");
  return absl::StrCat(
      row.has_number() ? absl::StrCat("Call ", row.number()) : "A call",
      row.has_number() && row.may_be_later() ? " or a later one" : "",
      row.has_name() ? absl::StrCat(" (", row.name(), " of ", FormatBytes(row.bytes()), ")") : "",
      " on communicator ", row.communicator(), ". ", absl::StrJoin(parts, ", and "), ".");
}

}  // namespace

std::string RanksText(const Report& report, const Style& style) {
  const std::string peers =
      report.peer_groups_size() > 1 || HasManyRanks(report) ? PeersText(report, style) : "";
  return HasManyRanks(report) && !style.in_full ? peers : peers + EachRankText(report, style);
}

// The findings have the worst of them, so the first screen lists them only if there are more.
std::string StragglersText(const Report& report, const Style& style) {
  if (report.stragglers().empty() && report.peer_groups_size() < report.processes_size() &&
      !report.peer_groups().empty() && Invalidating(report, figure::kIdle) == nullptr &&
      (style.in_full || HasManyRanks(report)))
    return style.Paragraph("RANKS    ", "None is slower than its peers.");
  if (report.stragglers_size() < (style.in_full ? 1 : 2)) return "";
  std::string text;
  size_t shown = 0;
  for (const Report::Straggler& row : report.stragglers()) {
    if (shown++ == RowsOfAJob(style)) break;
    const std::string line = DescribeStraggler(row);
    text += style.Paragraph("SLOW     ", style.in_full
                                             ? line
                                             : line.substr(0, line.size() - row.text().size()) +
                                                   FormatDuration(row.extra_ns()) + " more.");
  }
  if (const int64_t rest = report.stragglers_size() - static_cast<int64_t>(RowsOfAJob(style));
      rest > 0)
    text += style.Paragraph("         ",
                            absl::StrCat("--section stragglers --top N has ", rest, " more."));
  return text;
}

std::string HangText(const Report& report, const Style& style) {
  if (!report.has_hang()) return "";
  const Report::Hang& hang = report.hang();
  std::string text = style.Paragraph(
      "HANG     ",
      absl::StrCat(
          hang.has_start_unix_ns() ? "From " + FormatTimeOfDay(hang.start_unix_ns()) + " on, " : "",
          DescribeHang(hang)));
  for (const Report::Hang::Culprit& culprit : hang.culprits()) {
    if (culprit.has_site() && (style.in_full || &culprit == &hang.culprits(0)))
      text += style.Verbatim(SiteLine("         > ", culprit.site(),
                                      absl::StrCat("rank ", culprit.rank()), style.width));
  }
  const int shown =
      std::min(static_cast<int>(style.in_full ? style.top : 2), hang.collectives_size());
  for (int i = 0; i < shown; ++i)
    text += style.Paragraph("         ", CollectiveLine(hang.collectives(i)));
  if (shown == hang.collectives_size()) return text;
  return text + style.Paragraph("         ",
                                absl::StrCat("Ranks also wait on ",
                                             Counted(hang.collectives_size() - shown,
                                                     "other communicator", "other communicators"),
                                             ": see --section hang --top N."));
}

}  // namespace brick::cli

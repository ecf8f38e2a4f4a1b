#include "cli/text/report_text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>

#include "cli/text/csv.h"
#include "cli/text/failure_text.h"
#include "cli/text/format.h"
#include "cli/text/json.h"
#include "cli/text/memory_text.h"
#include "cli/text/roofline_text.h"
#include "cli/text/sections.h"
#include "cli/text/tensor_memory_text.h"
#include "collector/analysis/names/category.h"
#include "collector/analysis/summary/rows/hotspots.h"
#include "collector/analysis/summary/step_figures.h"
#include "collector/trace/model/events.h"

namespace brick::cli {
namespace {

using Report = v1::Report;

struct Section {
  const char* name;
  std::string (*text)(const Report& report, const Style& style);
  const char* keys;  // Of its data in the JSON.
  bool needs_ptx = false;
};

std::string Joined(std::vector<std::string> parts) {
  std::erase(parts, "");
  return absl::StrJoin(parts, "\n");
}

std::string Failures(const Report& report, const Style& style) {
  return Joined({OutOfMemoryText(report, style), FailureText(report, style),
                 report.has_hang() && !style.in_full ? "" : UnfinishedText(report, style)});
}

std::string Memory(const Report& report, const Style& style) {
  return Joined({MemoryText(report, style), TensorPeakText(report, style)});
}

std::string CostText(const Report& report, const Style& style) {
  if (!report.has_cost()) return "";
  const Report::Cost& cost = report.cost();
  const int64_t own_ns = WrappingAdd(cost.calls_ns(), cost.setup_ns());
  return style.Paragraph(
      "COST     ",
      absl::StrCat("brick took ", FormatDuration(own_ns), " in the program's calls (",
                   FormatPercent(Percent(own_ns, cost.process_ns())), " of its time) and ",
                   FormatDuration(WrappingAdd(cost.threads_ns(), cost.relay_ns())),
                   " on its own threads | CUPTI reports ",
                   cost.cupti_ns() > 0 ? FormatDuration(cost.cupti_ns()) + " of" : "no",
                   " overhead"));
}

constexpr auto kSections = std::to_array<Section>({
    {"hang", HangText, "hang"},
    {"failures", Failures, "failures unfinished_count unfinished"},
    {"verdict", VerdictText, "verdict steady totals quality duty", true},
    {"budget", BudgetText, "devices"},
    {"idle", IdleText, "idle host_sites host_sample_count"},
    {"findings", FindingsText, "findings no_prediction", true},
    {"stragglers", StragglersText, "stragglers"},
    {"steps", StepsText, "steps phases utilization", true},
    {"earlier", EarlierText, "earlier"},
    {"counters", CountersText, "counters"},
    {"ranks", RanksText, "processes peer_groups"},
    {"hotspots", HotspotsText, "hotspots"},
    {"categories", CategoriesText, "categories"},
    {"kinds", KindsText, "kinds"},
    {"layers", LayersText, "layer_bricks"},
    {"bricks", BricksText, "bricks"},
    {"kernels", KernelsText, "kernels"},
    {"intensity", IntensityText, "intensity roofline", true},
    {"fusions", FusionsText, "fusions"},
    {"streams", StreamsText, "streams"},
    {"copies", CopiesText, "copies"},
    {"collectives", CollectivesText, "collectives"},
    {"syncs", SyncsText, "syncs"},
    {"calls", CallsText, "calls overheads"},
    {"memory", Memory, "devices pinned_memory pools tensor_memory"},
    {"markers", MarkersText, "markers"},
    {"cost", CostText, "cost"},
});

bool IsChosen(const Section& section, const std::vector<std::string>& sections) {
  return sections.empty() || std::ranges::count(sections, section.name) > 0;
}

std::vector<std::string> KeysOf(const std::vector<std::string>& sections) {
  std::vector<std::string> keys;
  for (const Section& section : kSections) {
    for (const absl::string_view key : absl::StrSplit(section.keys, ' ')) {
      if (IsChosen(section, sections) && std::ranges::count(keys, key) == 0) keys.emplace_back(key);
    }
  }
  return keys;
}

std::string Header(const Report& report, const std::string& title, const Style& style) {
  std::string who;
  if (report.processes_size() == 1) {
    const Report::Process& process = report.processes(0);
    who = process.has_command() ? process.command() : "one process";
    if (process.has_rank()) absl::StrAppend(&who, ", rank ", process.rank());
    if (process.has_pid()) absl::StrAppend(&who, ", pid ", process.pid());
  } else {
    who = Counted(report.processes_size(), "process", "processes");
  }
  const Report::Totals& totals = report.totals();
  if (totals.has_module_count())
    who += " | " + Counted(totals.module_count(), "CUDA module", "CUDA modules") + " loaded";
  const std::string counts = absl::StrCat(
      Counted(totals.kernel_count(), "kernel", "kernels"), " | ",
      Counted(totals.memcpy_count(), "copy", "copies"), " (", FormatBytes(totals.memcpy_bytes()),
      ") | ", Counted(totals.memset_count(), "memset", "memsets"), " | ",
      Counted(totals.sync_count(), "sync", "syncs"), " | ",
      Counted(totals.range_count(), "range", "ranges"), " | ", FormatDuration(SummedGpuNs(report)),
      " of GPU time");
  return style.Paragraph("", title + " | " + who) + style.Paragraph("", counts);
}

// A large job's report is one screen: its first findings, and what compares its ranks.
std::vector<std::string> ScreenOfALargeJob(Report report, const Style& style) {
  constexpr int kMostFindings = 2;
  constexpr int kMostIncidents = 1;
  const auto keep = [](auto& rows, int most) {
    if (rows.size() > most) rows.DeleteSubrange(most, rows.size() - most);
  };
  const std::string rest = style.Aside(
      "", "--section has all of these in full, and the rest, as in --section findings,kernels.");
  if (report.has_hang())
    return {HangText(report, style), Failures(report, style), VerdictText(report, style), rest};
  keep(*report.mutable_findings(), kMostFindings);
  for (auto* rows : IncidentLists(*report.mutable_steps())) keep(*rows, kMostIncidents);
  report.mutable_steps()->clear_layers();
  report.mutable_steps()->clear_repeats();
  report.clear_phases();
  report.clear_no_prediction();
  return {Failures(report, style),     VerdictText(report, style),    BudgetText(report, style),
          FindingsText(report, style), StragglersText(report, style), StepsText(report, style),
          EarlierText(report, style),  RanksText(report, style),      rest};
}

}  // namespace

std::vector<std::string> SectionNames() {
  std::vector<std::string> names;
  names.reserve(kSections.size());
  for (const Section& section : kSections) names.emplace_back(section.name);
  return names;
}

bool NeedPtx(const std::vector<std::string>& sections) {
  return std::ranges::any_of(kSections, [&](const Section& section) {
    return section.needs_ptx && IsChosen(section, sections);
  });
}

std::string ReportText(const Report& report, const std::string& title, const Style& style,
                       const std::vector<std::string>& sections) {
  std::vector<std::string> parts;
  const bool has_events = !report.processes().empty() || !report.has_earlier();
  if (sections.empty())
    parts.push_back(has_events ? Header(report, title, style) : style.Paragraph("", title));
  const bool is_one_screen = sections.empty() && !style.top_is_exact && !style.markdown &&
                             std::cmp_greater(report.devices_size(), RunIndex::kMostJointRanks);
  if (is_one_screen) std::ranges::move(ScreenOfALargeJob(report, style), std::back_inserter(parts));
  // Where no brick names a part of the model, the two tables are one.
  const bool has_one_table =
      sections.empty() &&
      std::ranges::equal(report.kinds(), report.categories(), [](const auto& a, const auto& b) {
        return a.name() == b.name() && a.gpu_ns() == b.gpu_ns();
      });
  for (const Section& section : kSections) {
    if (!is_one_screen && IsChosen(section, sections) &&
        (!has_one_table || section.text != KindsText))
      parts.push_back(section.text(report, style));
  }
  std::erase(parts, "");
  return parts.empty() ? "The run has nothing for this section.\n"
                       : absl::StrJoin(parts, style.markdown ? "" : "\n");
}

std::string ReportJson(const Report& report, const std::vector<std::string>& sections) {
  std::vector<std::string> keys = KeysOf(sections);
  keys.emplace_back("schema_version");
  return sections.empty() ? ToJson(report) : ToJson(report, keys);
}

std::string ReportCsv(const Report& report, const std::vector<std::string>& sections) {
  return ToCsv(report, KeysOf(sections));
}

}  // namespace brick::cli

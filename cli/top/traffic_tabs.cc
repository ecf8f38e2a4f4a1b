// The tabs on bytes: those that are copied and allocated, and those that kernels move.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "cli/text/format.h"
#include "cli/text/stack_text.h"
#include "cli/top/pane.h"
#include "cli/top/tabs.h"
#include "collector/analysis/names/category.h"
#include "collector/analysis/names/vocabulary.h"

namespace brick::cli::top {
namespace {

using Report = v1::Report;

constexpr size_t kTrafficPathColumns = 48;

// A mean for one call, which may be a bound.
std::string Figure(const Report::Intensity& row, const char* key, const std::string& text) {
  return (std::ranges::count(row.at_least(), key) > 0  ? "at least "
          : std::ranges::count(row.at_most(), key) > 0 ? "at most "
                                                       : "") +
         text;
}

void Describe(const Report::Intensity& row, Pane& pane) {
  const auto percent = [](bool is_known, double value, const char* what) {
    return If(is_known, absl::StrFormat("%.0f%% %s", value, what));
  };
  const auto level = [&](const char* label, const char* key, bool is_known, double bytes,
                         bool has_intensity, double intensity, const char* meaning) {
    if (!is_known) return;
    pane.Field(label, {Figure(row, key, FormatScaled(bytes) + "B a call"),
                       If(has_intensity, FormatFigure(intensity) + " FLOP/B"), meaning});
  };
  pane.Field("Basis", {row.basis(), If(row.data_dependent(), "depends on the data"),
                       If(row.sampled(), "an estimate")});
  pane.Field("Note", row.reason());
  pane.Field("Work",
             {If(row.has_flops(), Figure(row, "flops", FormatScaled(row.flops()) + "FLOP a call")),
              row.precision(), If(row.tensor_cores(), "on tensor cores")});
  level("Macro", "macro_bytes", row.has_macro_bytes(), row.macro_bytes(), row.has_macro_intensity(),
        row.macro_intensity(), "(the grid)");
  level("Midi", "midi_bytes", row.has_midi_bytes(), row.midi_bytes(), row.has_midi_intensity(),
        row.midi_intensity(), "(its blocks)");
  level("Micro", "micro_bytes", row.has_micro_bytes(), row.micro_bytes(), row.has_micro_intensity(),
        row.micro_intensity(), "(its registers)");
  pane.Field("Roof", {If(row.has_bound(), "bound by " + row.bound()),
                      percent(row.has_roof_percent(), row.roof_percent(), "reached"),
                      If(row.has_saves_at_most_ns(),
                         "saves at most " + FormatDuration(row.saves_at_most_ns()))});
  pane.Field(
      "Use",
      {percent(row.has_occupancy_percent(), row.occupancy_percent(), "occupancy"),
       percent(row.has_tile_efficiency_percent(), row.tile_efficiency_percent(), "of tiles"),
       percent(row.has_wave_efficiency_percent(), row.wave_efficiency_percent(), "of waves")});
  pane.Launches(row.name());
}

void Describe(const Report::Copy& copy, Pane& pane) {
  const int64_t count = std::max<int64_t>(copy.count(), 1);
  pane.Field("Memory", absl::StrCat("From ", copy.source(), " to ", copy.destination()));
  pane.Field("In all", {Counted(copy.count(), "copy", "copies"), FormatBytes(copy.bytes()),
                        FormatDuration(copy.gpu_ns())});
  pane.Field("A copy", {FormatBytes(copy.bytes() / count), FormatDuration(copy.gpu_ns() / count)});
  if (copy.source() == CopyEnd::kPageable || copy.destination() == CopyEnd::kPageable)
    pane.Field("Note",
               "Pageable memory is copied through a pinned buffer, and the host waits for it.");
}

size_t AddGroup(const char* title, const char* text, Sheet& sheet) {
  return sheet.Add({.key = title,
                    .cells = {title},
                    .describe = [text](Pane& pane) { pane.Text(text); },
                    .is_group = true});
}

void AddCopies(const Report& report, Sheet& sheet) {
  const Report::Totals& totals = report.totals();
  if (report.copies().empty() && totals.memset_count() == 0) return;
  const size_t group = AddGroup("Copies", "By direction, and by the memory at each end.", sheet);
  for (const Report::Copy& copy : report.copies()) {
    const std::string host = copy.source() == CopyEnd::kDevice ? copy.destination() : copy.source();
    const std::string name = host == CopyEnd::kPageable || host == CopyEnd::kPinned
                                 ? absl::StrReplaceAll(copy.direction(), {{"host", host}})
                                 : copy.direction();
    sheet.Add({absl::StrCat(copy.direction(), copy.source(), copy.destination()),
               {name, copy.count(), copy.bytes(), copy.gpu_ns(),
                Known(copy.has_gb_per_s(), copy.gb_per_s())},
               [&](Pane& pane) { Describe(copy, pane); },
               group});
  }
  if (totals.memset_count() == 0) return;
  sheet.Add({"memsets",
             {"memsets", totals.memset_count(), {}, totals.memset_ns()},
             [](Pane& pane) { pane.Text("Device memory that was filled with one value."); },
             group});
}

void AddAllocations(const Report& report, Sheet& sheet) {
  std::optional<size_t> group;
  const auto add = [&](const std::string& key, const std::string& name,
                       const Report::MemoryUse& use) {
    if (use.count() == 0) return;
    if (!group) group = AddGroup("Allocations", "Those that were made in the window.", sheet);
    sheet.Add({key,
               {name,
                use.count(),
                use.allocated_bytes(),
                {},
                {},
                use.live_at_exit_bytes(),
                use.peak_bytes()},
               [key, &use](Pane& pane) {
                 pane.Field("Where", key);
                 pane.Field("In all", {Counted(use.count(), "allocation", "allocations"),
                                       FormatBytes(use.allocated_bytes())});
                 pane.Field("Held", {FormatBytes(use.live_at_exit_bytes()) + " at the window's end",
                                     FormatBytes(use.peak_bytes()) + " at most"});
               },
               group});
  };
  for (const Report::Device& device : report.devices()) {
    const std::string name = absl::StrCat("on GPU ", device.id());
    if (device.has_memory()) add(name, name, device.memory());
  }
  if (report.has_pinned_memory()) add("pinned host memory", "pinned", report.pinned_memory());
  for (const Report::Brick& brick : report.bricks()) {
    if (brick.has_memory())
      add("in " + WholePath(brick.path()), "in " + PathText(brick.path(), kTrafficPathColumns),
          brick.memory());
  }
}

void AddHoldings(const v1::View& view, Sheet& sheet) {
  std::optional<size_t> group;
  for (const v1::View::Process& process : view.processes()) {
    for (const v1::DeviceMemory& memory : process.memory()) {
      if (!group)
        group = AddGroup("Held by processes", "Device memory, whenever it was allocated.", sheet);
      sheet.Add({absl::StrCat(process.stream(), " ", memory.device()),
                 {absl::StrCat(ProgramOf(process), " ", process.summary().pid(), ", device ",
                               memory.device()),
                  {},
                  {},
                  {},
                  {},
                  memory.live_bytes(),
                  memory.peak_bytes()},
                 [&](Pane& pane) {
                   pane.Field("Command", process.summary().command());
                   pane.Field("Device",
                              absl::StrCat(memory.device(), ", as that process numbers it"));
                   pane.Field("Held", {FormatBytes(memory.live_bytes()) + " now",
                                       FormatBytes(memory.peak_bytes()) + " at most"});
                 },
                 group});
    }
  }
}

}  // namespace

Sheet MemorySheet(const v1::View& view) {
  Sheet sheet{.columns = {{"COPIES AND MEMORY"},
                          {"COUNT", Unit::kCount},
                          {"BYTES", Unit::kBytes},
                          {"GPU TIME", Unit::kNs, 1},
                          {"GB/s", Unit::kFigure, 1},
                          {"LIVE", Unit::kBytes},
                          {"PEAK", Unit::kBytes, 1}},
              .sort_column = 2};
  AddCopies(view.report(), sheet);
  AddHoldings(view, sheet);
  AddAllocations(view.report(), sheet);
  return sheet;
}

Sheet IntensitySheet(const v1::View& view) {
  const Report& report = view.report();
  Sheet sheet{.columns = {{"KERNEL"},
                          {"BASIS", Unit::kText, 1},
                          {"GPU TIME", Unit::kNs},
                          {"FLOP/s", Unit::kScaled},
                          {"GB/s", Unit::kFigure},
                          {"FLOP/B", Unit::kFigure},
                          {"MIDI", Unit::kFigure, 4},
                          {"MICRO", Unit::kFigure, 4},
                          {"BOUND", Unit::kText, 2},
                          {"ROOF", Unit::kPercent, 1},
                          {"OCCUP.", Unit::kPercent, 5}},
              .sort_column = 2};
  for (const Report::Intensity& row : report.intensity()) {
    sheet.Add({.key = absl::StrCat(row.name(), "\n", row.basis()),
               .cells = {row.short_name(),
                         {row.basis() + If(row.data_dependent(), "*") + If(row.sampled(), "~"),
                          row.has_flops_per_s() ? Tone::kAccent : Tone::kFaint},
                         row.gpu_ns(),
                         Known(row.has_flops_per_s(), row.flops_per_s()),
                         Known(row.has_bytes_per_s(), row.bytes_per_s() / 1e9),
                         Known(row.has_macro_intensity(), row.macro_intensity()),
                         Known(row.has_midi_intensity(), row.midi_intensity()),
                         Known(row.has_micro_intensity(), row.micro_intensity()),
                         row.bound(),
                         Known(row.has_roof_percent(), row.roof_percent()),
                         Known(row.has_occupancy_percent(), row.occupancy_percent())},
               .describe = [&](Pane& pane) { Describe(row, pane); },
               .kernel = row.name()});
  }
  if (sheet.rows.empty()) return sheet;
  sheet.note = absl::StrCat(
      "Calculated, not measured. FLOPs or bytes are known for ",
      FormatPercent(report.roofline().known_percent()),
      " of GPU time. FLOP/B counts each byte once a launch, MIDI once a block, and MICRO at every "
      "access.",
      If(std::ranges::any_of(report.intensity(), &Report::Intensity::data_dependent),
         " *: its FLOPs or bytes depend on the data."),
      If(std::ranges::any_of(report.intensity(), &Report::Intensity::sampled), " ~: an estimate."));
  return sheet;
}

}  // namespace brick::cli::top

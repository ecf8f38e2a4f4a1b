#include "cli/text/diff_text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <cmath>

#include "cli/text/format.h"
#include "cli/text/table.h"
#include "collector/analysis/names/vocabulary.h"

namespace brick::cli {
namespace {

using Change = v1::Diff::Change;
using KernelChange = v1::Diff::Kernel;
using Launches = v1::Diff::Launches;

std::string Duration(double ns) { return FormatDuration(std::llround(ns)); }

std::string Signed(double ns) {
  return std::llround(ns) == 0 ? "0" : (ns > 0 ? "+" : "-") + Duration(std::abs(ns));
}

std::string RunLine(const char* label, const v1::Diff::Run& run, const Style& style) {
  std::string text = run.file();
  if (run.has_steps()) absl::StrAppend(&text, " | ", Counted(run.steps(), "step", "steps"));
  if (run.warm_up_steps() > 0)
    absl::StrAppend(&text, " after ",
                    Counted(run.warm_up_steps(), "warm-up step", "warm-up steps"));
  if (run.has_cv()) absl::StrAppend(&text, " | varies ", FormatPercent(100 * run.cv()), " (CV)");
  if (run.ranks() > 1) absl::StrAppend(&text, " | the mean of ", run.ranks(), " ranks");
  if (!run.devices().empty()) absl::StrAppend(&text, " | ", run.devices(0));
  return style.Paragraph(label, text);
}

// What the headline blames is shown, even if it would not stand out alone.
bool IsNoise(const Change& part) {
  return part.has_significant() && !part.significant() && !part.holds_cause();
}

// Those that are more than noise, and one row for the rest.
std::string PartsTable(const char* title, const std::vector<const Change*>& parts, bool shows_all,
                       const v1::Diff& diff, const Style& style) {
  Table table(title,
              {{"before"}, {"after"}, {"change"}, {"of the " + diff.unit()}, {"", Table::kLeft}});
  const auto add = [&](const std::string& name, const Change& change, bool is_noise) {
    const double whole_ns = diff.time().before_ns();
    table.AddRow({name, Duration(change.before_ns()), Duration(change.after_ns()),
                  Signed(change.change_ns()),
                  whole_ns > 0 && change.change_ns() != 0
                      ? absl::StrFormat("%+.1f%%", 100 * change.change_ns() / whole_ns)
                      : "",
                  is_noise && change.change_ns() != 0 ? "noise" : ""});
  };
  Change rest;
  size_t shown = 0;
  int64_t others = 0;
  bool are_others_noise = true;
  for (const Change* part : parts) {
    const bool is_noise = IsNoise(*part);
    if (shows_all ? part->before_ns() + part->after_ns() > 0
                  : part->holds_cause() || (!is_noise && shown < style.top)) {
      add(part->name(), *part, is_noise);
      ++shown;
      continue;
    }
    ++others;
    are_others_noise = are_others_noise && is_noise;
    rest.set_before_ns(rest.before_ns() + part->before_ns());
    rest.set_after_ns(rest.after_ns() + part->after_ns());
    rest.set_change_ns(rest.change_ns() + part->change_ns());
  }
  if (shown == 0) return "";
  if (others > 0 && !shows_all) add(Counted(others, "other", "others"), rest, are_others_noise);
  return table.Render(style);
}

template <typename Rows, typename Projection = std::identity>
std::string Parts(const char* title, const Rows& rows, const v1::Diff& diff, const Style& style,
                  Projection change_of = {}) {
  std::vector<const Change*> parts;
  bool is_only_idle = true;
  for (const auto& row : rows) {
    const Change& part = *parts.emplace_back(&change_of(row));
    is_only_idle = is_only_idle && (part.name() == "(idle)" || IsNoise(part));
  }
  return is_only_idle
             ? style.Paragraph(absl::StrCat(title, "  "), "None changed by more than noise.")
             : PartsTable(title, parts, false, diff, style);
}

std::string Shown(const std::string& what, const Launches& side) {
  if (what == LaunchChange::kCalls) return FormatFigure(side.calls());
  if (what == LaunchChange::kGrid) return absl::StrJoin(side.grid(), "x");
  if (what == LaunchChange::kBlock) return absl::StrJoin(side.block(), "x");
  if (what == LaunchChange::kRegisters) return absl::StrCat(side.registers());
  if (what == LaunchChange::kSharedBytes) return FormatBytes(side.shared_bytes());
  if (what == LaunchChange::kCode)
    return ShortHash(side.has_ptx_hash() ? side.ptx_hash() : side.cubin_hash());
  return FormatFigure(side.intensity()) + " FLOP/B";
}

std::string Story(const KernelChange& row) {
  const Launches& a = row.before();
  const Launches& b = row.after();
  std::vector<std::string> facts;
  if (row.status() == KernelStatus::kRenamed)
    facts.push_back(a.short_name() == b.short_name() ? "other template arguments"
                                                     : "was " + a.short_name());
  if (!row.has_before() || !row.has_after()) {
    const Launches& only = row.has_after() ? b : a;
    facts.push_back(absl::StrCat(FormatFigure(only.calls()), " x ", Duration(only.mean_ns())));
  } else if (a.has_mean_ns() && b.has_mean_ns() && Duration(a.mean_ns()) != Duration(b.mean_ns())) {
    facts.push_back(
        absl::StrCat("time a call ", Duration(a.mean_ns()), " -> ", Duration(b.mean_ns())));
  }
  for (const std::string& what : row.changed())
    facts.push_back(absl::StrCat(what == LaunchChange::kSharedBytes ? "shared memory" : what, " ",
                                 Shown(what, a), " -> ", Shown(what, b)));
  return absl::StrCat(row.time().name(), row.brick().starts_with('(') ? "" : " in " + row.brick(),
                      ": ", absl::StrJoin(facts, "; "));
}

template <typename Filter>
std::string Stories(const char* title, const v1::Diff& diff, const Style& style, Filter is_wanted) {
  std::string text;
  size_t count = 0;
  for (const KernelChange& row : diff.kernels()) {
    if (is_wanted(row) && count++ < style.top)
      text += style.markdown ? "- " + Style::Escaped(Story(row)) + "\n"
                             : Wrap("  - ", Printable(Story(row)), style.width);
  }
  if (count == 0) return "";
  return style.Heading(title) + text + (style.markdown ? "\n" : "") +
         (count > style.top
              ? style.Aside("  ", absl::StrCat(count - style.top, " more; see --top or --json"))
              : "");
}

std::string CodeText(const v1::Diff::Code& code, const Style& style) {
  std::string lines =
      absl::StrCat("--- ", Printable(code.before()), "\n+++ ", Printable(code.after()), "\n");
  for (const std::string& line : code.lines()) absl::StrAppend(&lines, Printable(line), "\n");

  return style.Heading("PTX") +
         (style.markdown ? "```diff\n" + absl::StrReplaceAll(lines, {{"`", "'"}}) + "```\n\n"
                         : lines) +
         (code.lines().empty() ? style.Aside("", "The code is the same.")
          : code.ignores_registers()
              ? style.Aside("", "The numbers of registers and labels are not compared.")
              : "");
}

}  // namespace

std::string DiffText(const v1::Diff& diff, const Style& style) {
  const std::string& verdict = diff.verdict();
  std::string head = style.Paragraph(verdict == DiffVerdict::kSlower      ? "SLOWER     "
                                     : verdict == DiffVerdict::kFaster    ? "FASTER     "
                                     : verdict == DiffVerdict::kUnchanged ? "NO CHANGE  "
                                                                          : "UNCERTAIN  ",
                                     diff.text());
  head +=
      RunLine("BEFORE     ", diff.before(), style) + RunLine("AFTER      ", diff.after(), style);
  for (const std::string& warning : diff.warnings()) {
    if (diff.text().find(warning) == std::string::npos) head += style.Warning(warning);
  }
  const bool has_work = diff.kernels_size() > 1;
  std::vector<std::string> parts = {head};
  if (has_work) {
    parts.insert(
        parts.end(),
        {PartsTable("BUDGET (the GPU's time)",
                    {diff.budget().pointer_begin(), diff.budget().pointer_end()}, true, diff,
                    style),
         Parts("CATEGORIES (parts of the model)", diff.categories(), diff, style),
         Parts("BRICKS (named ranges)", diff.bricks(), diff, style),
         Parts("KERNELS", diff.kernels(), diff, style, std::mem_fn(&KernelChange::time)),
         Stories("WHAT CHANGED IN THESE KERNELS", diff, style,
                 [](const KernelChange& row) {
                   return row.status() == KernelStatus::kRenamed || !row.changed().empty() ||
                          (row.status() == KernelStatus::kSame &&
                           (row.time().significant() || row.time().holds_cause()) &&
                           Duration(row.before().mean_ns()) != Duration(row.after().mean_ns()));
                 }),
         Stories("NEW", diff, style,
                 [](const KernelChange& row) { return row.status() == KernelStatus::kNew; }),
         Stories("VANISHED", diff, style,
                 [](const KernelChange& row) { return row.status() == KernelStatus::kVanished; })});
  }
  for (const v1::Diff::Code& code : diff.ptx()) parts.push_back(CodeText(code, style));
  std::erase(parts, "");
  return absl::StrJoin(parts, style.markdown ? "" : "\n");
}

}  // namespace brick::cli

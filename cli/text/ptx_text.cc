#include "cli/text/ptx_text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <vector>

#include "cli/text/format.h"
#include "cli/text/table.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/analysis/roofline/launch_requests.h"

namespace brick::cli {
namespace {

constexpr size_t kCountsWidth = 72;

std::string Amount(double value, const std::string& bound) {
  if (bound == CountBound::kUnknown) return bound;
  const std::string number =
      value < 1e18 ? FormatCount(static_cast<int64_t>(value)) : absl::StrFormat("%.4g", value);
  if (bound == CountBound::kEstimate) return "about " + number;
  return bound == CountBound::kExact ? number
                                     : absl::StrReplaceAll(bound, {{"_", " "}}) + " " + number;
}

std::string Intensity(bool is_known, double value) {
  return is_known ? absl::StrFormat("%.3f", value) : "";
}

// Unrolled loops repeat an instruction, so those of one source line with equal figures share a row.
std::string RequestsText(const v1::PtxCounts& counts, const Style& style) {
  struct Row {
    std::string place;
    std::string cost;
    bool is_wasteful;
    double requests;
  };
  std::vector<Row> rows;
  for (const v1::PtxRequests& one : counts.requests()) {
    const std::string file = one.file().substr(one.file().rfind('/') + 1);
    const Row row{absl::StrCat(one.has_line() ? absl::StrCat(file, ":", one.line(), "  ") : "",
                               one.instruction()),
                  one.has_sectors_per_request()
                      ? absl::StrFormat("%.3g sector%s (best %.3g)", one.sectors_per_request(),
                                        one.sectors_per_request() == 1 ? "" : "s",
                                        one.fewest_sectors_per_request())
                  : !one.has_count() ? "unknown"
                  : one.bank_conflict_ways() == 1
                      ? "no conflict"
                      : absl::StrFormat("%.3g-way conflict", one.bank_conflict_ways()),
                  !DescribeWaste(one).empty(), one.count()};
    const auto same = std::ranges::find_if(
        rows, [&](const Row& other) { return other.place == row.place && other.cost == row.cost; });
    same != rows.end() ? void(same->requests += row.requests) : rows.push_back(row);
  }
  Table table("MEMORY REQUESTS", {{"count"}, {"each"}});
  for (const Row& row : rows) {
    table.AddRow({(row.is_wasteful ? "! " : "  ") + row.place,
                  row.requests > 0
                      ? Amount(row.requests, counts.requests_sampled() ? "estimate" : "exact")
                      : "",
                  row.cost});
  }
  std::string text = rows.empty() ? "" : table.Render(style);
  std::vector<std::string> means;
  if (counts.has_sectors_per_request())
    means.push_back(
        absl::StrFormat("sectors per global request %.3g", counts.sectors_per_request()));
  if (counts.has_bank_conflict_ways())
    means.push_back(absl::StrFormat("ways per shared request %.3g (1 is no conflict)",
                                    counts.bank_conflict_ways()));
  if (!means.empty()) text += style.Paragraph("  Mean: ", absl::StrJoin(means, ", ") + ".");
  if (counts.has_requests_reason())
    text += style.Paragraph("Requests are missing: ", counts.requests_reason() + ".");
  return text.empty() ? "" : text + "\n";
}

}  // namespace

std::string PtxCountsText(const v1::PtxCounts& counts, const Style& style) {
  const v1::PtxCounts::Bounds& bounds = counts.bounds();
  Table table("WORK", {{"count"}, {"FLOPs/byte"}});
  table.AddRow({"FLOPs", Amount(counts.flops(), bounds.flops())});
  for (const v1::PtxCounts::Part& part : counts.flops_by_unit()) {
    table.AddRow({absl::StrCat("  ", part.precision(),
                               part.unit() == Core::kTensor ? " on tensor cores" : ""),
                  Amount(part.flops(), "exact")});
  }
  table.AddRow({"macro bytes (distinct in the grid)",
                Amount(counts.macro_bytes(), bounds.macro_bytes()),
                Intensity(counts.has_macro_intensity(), counts.macro_intensity())});
  table.AddRow({"midi bytes (distinct in each block)",
                Amount(counts.midi_bytes(), bounds.midi_bytes()),
                Intensity(counts.has_midi_intensity(), counts.midi_intensity())});
  table.AddRow({"micro bytes (all loads and stores)",
                Amount(counts.micro_bytes(), bounds.micro_bytes()),
                Intensity(counts.has_micro_intensity(), counts.micro_intensity())});

  const std::string launch = FormatLaunch(counts.grid(), counts.block());
  const size_t name_columns = style.width - std::min(launch.size() + 2, style.width / 2);
  Style narrow = style;
  narrow.width = std::min(style.width, kCountsWidth);
  std::string text =
      absl::StrCat(Truncate(Printable(counts.short_name()), name_columns), "  ", launch, "\n\n",
                   table.Render(narrow), "\n", RequestsText(counts, narrow));
  if (counts.has_reason()) {
    text += style.Paragraph(counts.data_dependent() ? "Data-dependent: " : "Not exact: ",
                            counts.reason() + ".");
  }
  if (counts.sampled() || counts.requests_sampled()) {
    text +=
        style.Aside("", "Estimates come from a sample of the blocks, which may miss rare ones.");
  }
  return text +
         style.Aside("", "These figures are counted from PTX, and not measured by the hardware.");
}

std::string PtxKernelsText(const v1::PtxKernels& list, const Style& style) {
  std::string text;
  for (const v1::PtxKernels::Kernel& kernel : list.kernels()) {
    absl::StrAppend(&text, style.Bold(Truncate(Printable(kernel.short_name()), style.width)), "\n");
    if (kernel.name() != kernel.short_name()) {
      absl::StrAppend(&text, "  ", TruncateEnd(Printable(kernel.name()), style.width - 2), "\n");
    }
    std::vector<std::string> types;
    for (const v1::PtxKernels::Parameter& parameter : kernel.parameters()) {
      types.push_back(parameter.type());
    }
    if (!types.empty()) text += WrapList("  parameters: ", types, " ", style.width);
    if (!kernel.understood()) {
      text += Wrap("  not understood: ", Printable(absl::StrJoin(kernel.obstacles(), "; ")),
                   style.width);
    }
  }
  return absl::StrCat(text, text.empty() ? "" : "\n", "FLOPs and bytes can be counted for ",
                      FormatCount(list.understood()), " of ",
                      Counted(list.kernels_size(), "kernel", "kernels"), ".\n");
}

}  // namespace brick::cli

#include "cli/text/ptx_text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <vector>

#include "cli/text/format.h"
#include "cli/text/table.h"

namespace brick::cli {
namespace {

constexpr size_t kCountsWidth = 72;

std::string Amount(double value, const std::string& bound) {
  if (bound == "unknown") return bound;
  const std::string number =
      value < 1e18 ? FormatCount(static_cast<int64_t>(value)) : absl::StrFormat("%.4g", value);
  if (bound == "estimate") return "about " + number;
  return bound == "exact" ? number : absl::StrReplaceAll(bound, {{"_", " "}}) + " " + number;
}

std::string Intensity(bool is_known, double value) {
  return is_known ? absl::StrFormat("%.3f", value) : "";
}

}  // namespace

std::string PtxCountsText(const v1::PtxCounts& counts, const Style& style) {
  const v1::PtxCounts::Bounds& bounds = counts.bounds();
  Table table("WORK", {{"count"}, {"FLOPs/byte"}});
  table.AddRow({"FLOPs", Amount(counts.flops(), bounds.flops())});
  for (const v1::PtxCounts::Part& part : counts.flops_by_unit()) {
    table.AddRow({absl::StrCat("  ", part.precision(),
                               part.unit() == "tensor_core" ? " on tensor cores" : ""),
                  Amount(part.flops(), "exact")});
  }
  table.AddRow({"macro bytes (grid)", Amount(counts.macro_bytes(), bounds.macro_bytes()),
                Intensity(counts.has_macro_intensity(), counts.macro_intensity())});
  table.AddRow({"midi bytes (blocks)", Amount(counts.midi_bytes(), bounds.midi_bytes()),
                Intensity(counts.has_midi_intensity(), counts.midi_intensity())});
  table.AddRow({"micro bytes (registers)", Amount(counts.micro_bytes(), bounds.micro_bytes()),
                Intensity(counts.has_micro_intensity(), counts.micro_intensity())});

  const std::string launch = FormatLaunch(counts.grid(), counts.block());
  const size_t name_columns = style.width - std::min(launch.size() + 2, style.width / 2);
  Style narrow = style;
  narrow.width = std::min(style.width, kCountsWidth);
  std::string text = absl::StrCat(Truncate(Printable(counts.short_name()), name_columns), "  ",
                                  launch, "\n\n", table.Render(narrow), "\n");
  if (counts.has_reason()) {
    text += style.Paragraph(counts.data_dependent() ? "Data-dependent: " : "Not exact: ",
                            counts.reason() + ".");
  }
  if (counts.sampled()) {
    text +=
        style.Aside("", "Estimates come from a sample of the blocks, which may miss rare ones.");
  }
  return text + style.Aside("", "This is logical work, counted from PTX and not by the hardware.");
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
  return absl::StrCat(text, text.empty() ? "" : "\n", "The evaluator understands ",
                      FormatCount(list.understood()), " of ",
                      Counted(list.kernels_size(), "kernel", "kernels"), ".\n");
}

}  // namespace brick::cli

#include "cli/text/dataflow_text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "cli/text/dot.h"
#include "cli/text/format.h"
#include "cli/text/table.h"
#include "collector/analysis/names/vocabulary.h"

namespace brick::cli {
namespace {

using FlowNode = v1::Dataflow::Node;
using Edge = v1::Dataflow::Edge;

constexpr size_t kFlowLabelColumns = 48;
constexpr size_t kTensorColumns = 32;
constexpr size_t kBrickColumns = 32;

constexpr std::array<std::pair<const char*, const char*>, 3> kLegend = {{
    {WordFor(UseBasis::kConditional), "the data decides how many of these bytes are used."},
    {WordFor(UseBasis::kPointer),
     "the addresses are unknown, so all bytes from the pointer to its tensor's end are counted."},
    {WordFor(UseBasis::kUncertain),
     "a kernel has no PTX that shows which of these bytes it reads or writes."},
}};

bool IsEnd(const FlowNode& node) {
  return node.type() == FlowNodeType::kInput || node.type() == FlowNodeType::kOutput;
}

const FlowNode& NodeOf(const v1::Dataflow& graph, uint32_t id) {
  return graph.nodes(static_cast<int>(id));
}

// "logits f32[8,2048]", or else "A3+1024".
std::string TensorOf(const Edge& edge) {
  if (!edge.has_name()) return edge.buffer();
  return absl::StrCat(Truncate(Printable(edge.name()), kTensorColumns), " ", edge.dtype(), "[",
                      TruncateEnd(absl::StrJoin(edge.shape(), ","), kTensorColumns), "]");
}

std::string BytesOf(const Edge& edge) {
  if (!edge.has_bytes()) return "?";
  return (edge.basis() == UseBasis::kExact ? "" : "up to ") + FormatBytes(edge.bytes());
}

// The last two names of its path.
std::string BrickOf(const FlowNode& node) {
  const auto& path = node.path();
  return Printable(absl::StrJoin(path.end() - std::min(path.size(), 2), path.end(), " > "));
}

std::string TitleOf(const v1::Dataflow& graph) {
  return absl::StrCat(graph.has_step() ? absl::StrCat("STEP ", graph.step()) : "WHOLE RUN",
                      graph.has_focus() ? ", " + Printable(graph.focus()) : "");
}

std::vector<std::string> RowOf(const v1::Dataflow& graph, const Edge& edge) {
  const FlowNode& from = NodeOf(graph, edge.from());
  const FlowNode& to = NodeOf(graph, edge.to());
  const std::string other = IsEnd(to) ? "-> output"
                            : IsEnd(from)
                                ? "<- input"
                                : absl::StrCat("<- ", from.id(), " ", Printable(from.name()));
  return {"     " + other, TensorOf(edge), BytesOf(edge),
          edge.basis() == UseBasis::kExact ? "" : edge.basis()};
}

std::string Notes(const v1::Dataflow& graph, const Style& style) {
  std::string text;
  for (const auto& [basis, meaning] : kLegend) {
    if (std::ranges::count(graph.edges(), basis, &Edge::basis) > 0)
      text += style.Aside("  ", absl::StrCat(basis, ": ", meaning));
  }
  std::map<std::string, std::set<std::string>> names;
  for (const FlowNode& node : graph.nodes()) {
    if (node.has_reason()) names[node.reason()].insert(node.name());
  }
  for (const auto& [reason, kernels] : names)
    text += style.Aside("  ", absl::StrCat(absl::StrJoin(kernels, ", "), ": ", reason, "."));
  return text;
}

std::string DotLabel(const FlowNode& node) {
  std::string label = Truncate(Printable(node.name()), kFlowLabelColumns);
  if (!IsEnd(node) && node.path_size() > 0)
    absl::StrAppend(&label, "\n", Truncate(BrickOf(node), kFlowLabelColumns));
  if (node.has_gpu_ns()) absl::StrAppend(&label, "\n", FormatDuration(node.gpu_ns()));
  return label;
}

}  // namespace

std::string DataflowText(const v1::Dataflow& graph, const Style& style) {
  std::map<uint32_t, std::vector<const Edge*>> edges;
  for (const Edge& edge : graph.edges())
    edges[IsEnd(NodeOf(graph, edge.to())) ? edge.from() : edge.to()].push_back(&edge);
  Table table(TitleOf(graph),
              {{"brick, or buffer", Table::kLeft}, {"time, or bytes"}, {"", Table::kLeft}});
  for (const FlowNode& node : graph.nodes()) {
    if (IsEnd(node)) continue;
    table.AddRow({absl::StrCat(node.id(), " ", Printable(node.name())),
                  Truncate(BrickOf(node), kBrickColumns),
                  node.has_gpu_ns() ? FormatDuration(node.gpu_ns()) : "?",
                  node.in_place() ? "in place" : ""});
    for (const Edge* edge : edges[node.id()]) table.AddRow(RowOf(graph, *edge));
  }
  std::string text = table.Render(style) +
                     style.Aside("  ",
                                 "A3+64 is allocation 3, from byte 64 on. An input is written, and "
                                 "an output is read, outside these kernels.") +
                     Notes(graph, style);
  if (graph.findings_size() > 0) absl::StrAppend(&text, "\n", style.Heading("FUSION"));
  for (const v1::Dataflow::Finding& finding : graph.findings())
    text += style.Paragraph("  - ", finding.text());
  return text;
}

std::string DataflowDot(const v1::Dataflow& graph) {
  const std::map<std::string, std::string> styles = {
      {WordFor(FlowNodeType::kKernel), "shape=box, style=\"rounded,filled\""},
      {WordFor(FlowNodeType::kCopy), "shape=cds, margin=0.2"},
      {WordFor(FlowNodeType::kMemset), "shape=cds, margin=0.2"},
      {WordFor(FlowNodeType::kInput), "shape=invhouse, color=darkgreen"},
      {WordFor(FlowNodeType::kOutput), "shape=house, color=red"},
      {WordFor(UseBasis::kExact), "style=solid"},
      {WordFor(UseBasis::kConditional), "style=dashed"},
      {WordFor(UseBasis::kPointer), "style=dashed"},
      {WordFor(UseBasis::kUncertain), "style=dotted, arrowhead=none"}};
  std::set<uint32_t> fusible;
  for (const v1::Dataflow::Finding& finding : graph.findings()) {
    for (const v1::Dataflow::Chain& chain : finding.chains())
      fusible.insert(chain.nodes().begin(), chain.nodes().end());
  }
  std::string text =
      absl::StrCat("digraph dataflow {\n  label=", DotQuoted(TitleOf(graph)),
                   ";\n  labelloc=t;\n  node [fillcolor=white];\n  edge [fontsize=10];\n");
  for (const FlowNode& node : graph.nodes()) {
    absl::StrAppend(&text, "  n", node.id(), " [type=", node.type(),
                    ", label=", DotQuoted(DotLabel(node)), ", ", styles.at(node.type()),
                    fusible.contains(node.id()) ? ", fillcolor=lightyellow" : "", "];\n");
  }
  for (const Edge& edge : graph.edges()) {
    absl::StrAppend(&text, "  n", edge.from(), " -> n", edge.to(), " [basis=", edge.basis(),
                    ", label=", DotQuoted(absl::StrCat(" ", TensorOf(edge), "\n ", BytesOf(edge))),
                    ", ", styles.at(edge.basis()), "];\n");
  }
  return text + "}\n";
}

}  // namespace brick::cli

#include "cli/text/tree_text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <vector>

#include "cli/text/dot.h"
#include "cli/text/format.h"
#include "collector/analysis/names/category.h"
#include "collector/analysis/names/kernel_names.h"
#include "collector/analysis/names/vocabulary.h"
#include "collector/analysis/tree/fold.h"

namespace brick::cli {
namespace {

using Node = v1::Tree::Node;

constexpr size_t kShortestName = 28;
constexpr size_t kDotNameColumns = 60;

struct Glyphs {
  const char* branch;
  const char* last_branch;
  const char* trunk;
  const char* times;
  const char* microseconds;
};
constexpr Glyphs kUnicode = {"├── ", "└── ", "│   ", "×", "µs"};
constexpr Glyphs kAscii = {"|-- ", "`-- ", "|   ", "x", "us"};

std::string Time(int64_t ns, const Glyphs& glyphs) {
  const auto value = static_cast<double>(ns);
  if (value < 999'950) return absl::StrFormat("%.1f %s", value / 1e3, glyphs.microseconds);
  return value < 999'950'000 ? absl::StrFormat("%.1f ms", value / 1e6)
                             : absl::StrFormat("%.2f s", value / 1e9);
}

std::string PadLeft(const std::string& text, size_t columns) {
  return std::string(columns - std::min(columns, Columns(text)), ' ') + text;
}

std::string Detail(const Node& node, const Glyphs& glyphs) {
  if (node.type() == NodeType::kTransfer) return "  " + FormatBytes(node.bytes());
  if (node.type() == NodeType::kSync) return "  waited " + Time(node.host_ns(), glyphs);
  if (node.type() != NodeType::kKernel) {
    return (node.gpu_ns() == 0 && node.host_ns() > 0 ? "  host " + Time(node.host_ns(), glyphs)
                                                     : "") +
           (node.has_elements() ? "  " +
                                      std::string(absl::StripTrailingAsciiWhitespace(
                                          FormatScaled(node.elements()))) +
                                      " elements"
                                : "") +
           (node.has_elements_per_s() ? ", " + FormatScaled(node.elements_per_s()) + "/s" : "");
  }
  std::string text = FormatLaunch(node.grid(), node.block());
  if (node.shared_bytes() > 0) absl::StrAppend(&text, " smem=", node.shared_bytes(), "B");
  if (!node.cluster().empty())
    absl::StrAppend(&text, " cluster=", absl::StrJoin(node.cluster(), "x"));
  if (node.has_local_bytes()) absl::StrAppend(&text, " local=", node.local_bytes(), "B");
  if (node.shape_varies()) text += " and others";
  if (!text.empty()) text.insert(0, "  ");
  if (node.has_ptx_hash()) return text + "  ptx " + ShortHash(node.ptx_hash());
  if (node.has_cubin_hash()) return text + "  no ptx, cubin " + ShortHash(node.cubin_hash());
  return node.has_no_ptx() ? text + "  no ptx" : text;
}

// PyTorch has thousands of operators that only make views. They would also keep layers from
// folding.
v1::Tree WithoutIdleOperators(const v1::Tree& tree) {
  std::vector<bool> is_shown(static_cast<size_t>(tree.nodes_size()));
  const bool has_work =
      std::ranges::any_of(tree.nodes(), [](const Node& node) { return node.gpu_ns() > 0; });
  for (auto node = tree.nodes().rbegin(); node != tree.nodes().rend(); ++node) {
    if (node->type() == NodeType::kFunction || node->type() == NodeType::kPtx) continue;
    if (!has_work || node->type() != NodeType::kBrick || !absl::StartsWith(node->name(), "aten::"))
      is_shown[node->id()] = true;
    if (is_shown[node->id()] && node->has_parent()) is_shown[node->parent()] = true;
  }
  v1::Tree shown;
  std::vector<uint32_t> places(is_shown.size());
  for (const Node& node : tree.nodes()) {
    if (!is_shown[node.id()] && node.gpu_ns() == 0) continue;
    places[node.id()] = static_cast<uint32_t>(shown.nodes_size());
    Node& copy = *shown.add_nodes() = node;
    copy.set_id(places[node.id()]);
    if (node.has_parent()) copy.set_parent(places[node.parent()]);
  }
  return shown;
}

std::string PathSummary(const v1::Tree::CriticalPath& path, const Glyphs& glyphs, size_t width) {
  if (path.length_ns() == 0)
    return "\nThere is no critical path: no GPU work has a launch on record.\n";
  std::set<uint32_t> streams;
  int64_t operations = 0;
  int64_t inferred = 0;
  for (const v1::Tree::Segment& segment : path.segments()) {
    if (segment.kind() != SegmentKind::kWork) continue;
    streams.insert(segment.stream());
    ++operations;
    if (segment.inferred()) ++inferred;
  }
  std::string text = absl::StrCat("\nCRITICAL PATH  ", Time(path.length_ns(), glyphs), "\n");
  const auto add_row = [&](const char* name, int64_t ns, const std::string& note) {
    absl::StrAppendFormat(&text, "  %-8s %s %7s  %s\n", name, PadLeft(Time(ns, glyphs), 10),
                          FormatPercent(Percent(ns, path.length_ns())), note);
  };
  add_row("GPU work", path.work_ns(),
          absl::StrCat(Counted(operations, "operation", "operations"), " on ",
                       Counted(std::ssize(streams), "stream", "streams"), ", marked * above"));
  add_row("queued", path.queued_ns(), "launched and free to run, but not yet started");
  add_row("host", path.host_ns(), "the next work was not yet launched, or the last was done");
  if (inferred == 0) return text;
  return text + Wrap("  ",
                     Counted(inferred, "wait between streams is", "waits between streams are") +
                         " not in the trace, and inferred from the times.",
                     width);
}

// Cuts a node's name so that it stays apart from those of its siblings.
class SiblingNames {
 public:
  explicit SiblingNames(const v1::Tree& tree) {
    for (const Node& node : tree.nodes()) {
      std::vector<std::string>& alike = names_[KeyOf(node)];
      if (alike.size() < kMostCompared) alike.push_back(Printable(node.name()));
    }
  }

  std::string Fit(const Node& node, const std::string& name, size_t columns) const {
    if (Columns(name) <= columns) return name;
    std::vector<std::string> names = names_.at(KeyOf(node));
    std::erase(names, Printable(node.name()));
    names.push_back(name);
    return TruncateApart(names, columns).back();
  }

 private:
  static constexpr size_t kMostCompared = 64;

  static std::pair<uint32_t, std::string> KeyOf(const Node& node) {
    return {node.has_parent() ? node.parent() : UINT32_MAX,
            node.name().substr(0, kShortestName / 2)};
  }

  std::map<std::pair<uint32_t, std::string>, std::vector<std::string>> names_;
};

}  // namespace

std::string TreeText(const v1::Tree& whole, bool ascii, size_t width) {
  const Glyphs& glyphs = ascii ? kAscii : kUnicode;
  const v1::Tree tree = Fold(WithoutIdleOperators(whole), glyphs.times);
  if (tree.nodes().empty()) return "The run has no ranges and no GPU work.\n";
  std::vector<uint32_t> last_children(static_cast<size_t>(tree.nodes_size()));
  for (const Node& node : tree.nodes()) {
    if (node.has_parent()) last_children[node.parent()] = node.id();
  }

  const auto line = [&](const std::string& label, const std::string& calls, const std::string& time,
                        const std::string& critical) {
    const std::string figures = PadLeft(calls, 10) + PadLeft(time, 11) +
                                (whole.has_critical_path() ? PadLeft(critical, 13) : "");
    const std::string row = label + PadLeft(figures, width - std::min(width, Columns(label)));
    return absl::StrCat(absl::StripTrailingAsciiWhitespace(row), "\n");
  };
  const size_t label_columns = width - (whole.has_critical_path() ? 34 : 21);
  const std::string title =
      whole.has_step() ? absl::StrCat("STEP ", whole.step(), " (of ", whole.first_step(), " to ",
                                      whole.first_step() + whole.step_count() - 1, ")")
                       : "WHOLE RUN";
  std::string text = line(title, "calls", "GPU time", "on the path");
  SiblingNames names(tree);
  std::vector<std::string> indents(last_children.size());  // For each node's children.
  for (const Node& node : tree.nodes()) {
    std::string start;
    if (node.has_parent()) {
      const bool is_last = last_children[node.parent()] == node.id();
      start = indents[node.parent()] + (is_last ? glyphs.last_branch : glyphs.branch);
      indents[node.id()] = indents[node.parent()] + (is_last ? "    " : glyphs.trunk);
    }
    const std::string detail = Detail(node, glyphs);
    const size_t room = label_columns - std::min(label_columns, Columns(start) + Columns(detail));
    // The end of a folded name says how many it stands for.
    const size_t suffix =
        std::min(node.name().rfind(absl::StrCat(" ", glyphs.times)), node.name().size());
    const std::string count = node.name().size() - suffix < 10 ? node.name().substr(suffix) : "";
    const std::string name = Printable(node.name().substr(0, node.name().size() - count.size()));
    text += line(
        absl::StrCat(start, names.Fit(node, name, std::max(room, kShortestName) - Columns(count)),
                     Printable(count), detail),
        node.count() > 0 ? FormatCount(node.count()) : "",
        node.gpu_ns() > 0 ? Time(node.exclusive_ns(), glyphs) : "",
        node.critical_ns() > 0 ? "* " + PadLeft(Time(node.critical_ns(), glyphs), 9) : "");
  }
  return whole.has_critical_path() ? text + PathSummary(whole.critical_path(), glyphs, width)
                                   : text;
}

std::string TreeDot(const v1::Tree& whole) {
  const std::map<std::string, std::string> styles = {
      {WordFor(NodeType::kFunction), "shape=plaintext"},
      {WordFor(NodeType::kLayer), "shape=box3d"},
      {WordFor(NodeType::kBrick), "shape=box"},
      {WordFor(NodeType::kKernel), "shape=ellipse"},
      {WordFor(NodeType::kPtx), "shape=note"},
      {WordFor(NodeType::kTransfer), "shape=cds"},
      {WordFor(NodeType::kSync), "shape=octagon"},
      {"calls", "color=gray50"},
      {"contains", "color=black"},
      {"launches", "color=blue"},
      {"follows", "style=dotted, constraint=false"},
      {"waits_for", "style=dashed, color=darkorange, constraint=false"}};
  const v1::Tree tree = Fold(whole, kUnicode.times);
  std::string text = "digraph brick {\n  rankdir=LR;\n  edge [fontsize=9];\n";
  for (const Node& node : tree.nodes()) {
    std::string label = node.type() == NodeType::kPtx
                            ? "ptx " + ShortHash(node.name())
                            : Truncate(Printable(node.type() == NodeType::kFunction &&
                                                         !absl::EndsWith(node.file(), ".py")
                                                     ? ShortFunction(node.name())
                                                     : node.name()),
                                       kDotNameColumns);
    if (node.gpu_ns() > 0) label += "\n" + Time(node.exclusive_ns(), kUnicode);
    absl::StrAppend(&text, "  n", node.id(), " [type=", node.type(), ", label=", DotQuoted(label),
                    ", ", styles.at(node.type()),
                    node.critical_ns() > 0 ? ", color=red, penwidth=2" : "", "];\n");
  }
  for (const v1::Tree::Edge& edge : tree.edges()) {
    absl::StrAppend(&text, "  n", edge.from(), " -> n", edge.to(), " [type=", edge.type(),
                    ", label=", edge.type(), ", ", styles.at(edge.type()), "];\n");
  }
  return text + "}\n";
}

}  // namespace brick::cli

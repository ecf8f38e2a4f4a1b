#include "cli/text/compare_text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "cli/text/format.h"
#include "cli/text/table.h"
#include "collector/analysis/names/vocabulary.h"

namespace brick::cli {
namespace {

using Pair = v1::Comparison::Pair;
using Tensor = v1::LoggedTensor;
using Tensors = google::protobuf::RepeatedPtrField<Tensor>;

std::string Number(double value, int digits = 6) {
  return std::isnan(value) ? "NaN" : absl::StrFormat("%.*g", digits, value);
}

std::string Share(double share) { return Number(100 * share, share < 10 ? 3 : 6) + "%"; }

std::string Distance(const Pair& pair) {
  return !pair.has_distance() ? "-" : (pair.exact() ? "" : "~") + Share(pair.distance());
}

std::string Position(const Tensor& tensor) {
  return tensor.has_position() ? absl::StrCat(tensor.position()) : "-";
}

std::string Name(const Tensor& tensor) {
  return absl::StrCat(tensor.name(),
                      tensor.occurrence() > 0 ? absl::StrCat(" #", tensor.occurrence()) : "",
                      tensor.has_rank() ? absl::StrCat(" (rank ", tensor.rank(), ")") : "");
}

std::string Title(const Tensor& tensor) {
  return Name(tensor) + (tensor.has_position() ? " at position " + Position(tensor) : "");
}

std::string Layout(const Tensor& tensor) {
  return absl::StrCat(tensor.dtype(), "[", absl::StrJoin(tensor.shape(), "x"), "]");
}

std::string Path(const google::protobuf::RepeatedPtrField<std::string>& path) {
  return absl::StrJoin(path, " > ");
}

std::string BrickAndMarker(const Tensor& tensor) {
  return absl::StrCat(tensor.path().empty() ? "outside every brick" : Path(tensor.path()),
                      tensor.has_marker() ? ", attached to " + tensor.marker() : "");
}

std::string NotFinite(const Tensor& tensor) {
  std::vector<std::string> parts;
  if (tensor.nan_count() > 0) parts.push_back(absl::StrCat(tensor.nan_count(), " NaN"));
  if (tensor.inf_count() > 0) parts.push_back(absl::StrCat(tensor.inf_count(), " Inf"));
  return absl::StrJoin(parts, ", ");
}

std::string Why(const Pair& pair) {
  if (pair.reason() == Mismatch::kCount)
    return absl::StrCat(pair.a().count(), " values against ", pair.b().count());
  if (pair.reason() == Mismatch::kDistance) return "";
  const std::string a = NotFinite(pair.a());
  const std::string b = NotFinite(pair.b());
  return a == b ? a + " in other places, or of another sign"
                : absl::StrCat(b.empty() ? "all finite" : b, " in B, ", a.empty() ? "none" : a,
                               " in A");
}

// What two norms and a distance suggest.
std::string Hint(const Pair& pair) {
  const double a = pair.a().l2();
  const double b = pair.b().l2();
  if (pair.reason() != Mismatch::kDistance) return "";
  if (a == 0 || b == 0)
    return a == 0 ? "A is all zeros." : "B is all zeros, as if it was never written.";
  const double by_norms = std::abs(b - a) / a;
  if (by_norms > 0.95 * pair.distance())
    return "The tensors differ mostly in scale: B is about " + Number(b / a, 4) + " times A.";
  // Noise of this size would have added about half its square to the norm.
  if (pair.distance() > 0.05 && by_norms < 0.02 * pair.distance() * pair.distance())
    return "Their magnitudes (L2 norms) agree, as when values change places or signs.";
  return "";
}

std::string KernelsBefore(const Tensor& tensor, const Style& style) {
  std::string text;
  for (const Tensor::Kernel& kernel : tensor.kernels_before()) {
    text += style.Paragraph(text.empty() ? "  after     " : "            ",
                            absl::StrCat(kernel.short_name(), kernel.path().empty() ? "" : " in ",
                                         Path(kernel.path())));
  }
  return text;
}

std::string Side(const char* label, const Tensor& tensor, const Style& style) {
  std::string text = absl::StrCat("norm ", Number(tensor.l2()));
  if (tensor.has_mean())
    absl::StrAppend(&text, ", mean ", Number(tensor.mean(), 4), ", from ", Number(tensor.min(), 4),
                    " to ", Number(tensor.max(), 4));
  return style.Paragraph(
      label, absl::StrCat(text, ", ", Layout(tensor), tensor.on_device() ? " on a device" : ""));
}

std::string Head(const char* label, const Tensor& tensor, const Style& style) {
  constexpr size_t kValueColumns = 11;
  if (tensor.head().empty()) return "";
  std::string line = label;
  for (const double value : tensor.head()) {
    if (line.size() + kValueColumns > style.width) break;
    line += absl::StrFormat("%-*s", kValueColumns, Number(value, 4));
  }
  return style.Verbatim(line.erase(line.find_last_not_of(' ') + 1) + "\n");
}

std::string FirstDivergence(const v1::Comparison& comparison, const Style& style) {
  const Pair& pair = comparison.first_divergence();
  std::string text = style.Paragraph("FIRST DIVERGENCE  ", Title(pair.b()));
  text += style.Paragraph("  brick     ", BrickAndMarker(pair.b()));
  text += KernelsBefore(pair.b().kernels_before().empty() ? pair.a() : pair.b(), style);
  if (const std::string why = Why(pair); !why.empty()) text += style.Paragraph("  why       ", why);
  const bool is_proven = pair.at_least() > comparison.tolerance();
  if (pair.has_distance()) {
    text += style.Paragraph(
        "  distance  ",
        absl::StrCat(
            Share(pair.distance()),
            pair.exact() ? " exactly"
            : is_proven  ? " by estimate, and at least " + Share(pair.at_least())
                         : " by estimate",
            pair.reason() == Mismatch::kDistance ? ". " : ", with 0 for what is not finite. ",
            Hint(pair)));
  }
  text += Side("  A         ", pair.a(), style) + Side("  B         ", pair.b(), style);
  text += Head("  A starts  ", pair.a(), style) + Head("  B starts  ", pair.b(), style);
  const v1::Comparison::Element& worst = pair.largest_difference();
  // Of a few kept values, the worst means something only if it is a divergence by itself.
  const double gap = std::abs(worst.a() - worst.b());
  const bool is_telling = !std::isfinite(gap) || (pair.reason() == Mismatch::kDistance &&
                                                  gap > comparison.tolerance() * pair.a().l2());
  if (pair.has_largest_difference() && (pair.exact() || is_telling)) {
    text += style.Paragraph(
        "  worst     ", absl::StrCat("[", worst.index(), "] is ", Number(worst.a()), " in A and ",
                                     Number(worst.b()), " in B",
                                     pair.exact() ? "" : ", of the values that were kept"));
  } else if (pair.has_distance()) {
    text += style.Paragraph("  worst     ",
                            "To find the element, record both runs with BRICK_TENSOR_VALUES=all.");
  }
  if (const Pair& before = comparison.last_agreement(); comparison.has_last_agreement())
    text += style.Paragraph("  last good ",
                            absl::StrCat(Title(before.b()), ", ", Distance(before), " apart"));
  return text;
}

std::string AndMore(size_t rows, size_t shown, const Style& style) {
  return rows == shown ? ""
                       : style.Aside("  ", FormatCount(static_cast<int64_t>(rows - shown)) +
                                               " more; see --top or --json");
}

std::string LaterDivergences(const v1::Comparison& comparison, const Style& style) {
  if (comparison.divergences_size() < 2) return "";
  const auto rows = static_cast<size_t>(comparison.divergences_size() - 1);
  Table table("THEN",
              {{"position"}, {"distance"}, {"norm in A"}, {"norm in B"}, {"", Table::kLeft}});
  for (size_t i = 1; i <= style.RowsShown(rows); ++i) {
    const Pair& pair = comparison.divergences(static_cast<int>(i));
    table.AddRow({Name(pair.b()), Position(pair.b()), Distance(pair), Number(pair.a().l2()),
                  Number(pair.b().l2()),
                  pair.reason() == Mismatch::kDistance ? ""
                  : pair.reason() == Mismatch::kCount  ? "other count"
                  : pair.reason() == Mismatch::kNan    ? "NaN"
                                                       : "Inf"});
  }
  return table.Render(style) + AndMore(rows, style.RowsShown(rows), style);
}

// A row for each name and reason, in the order of its first.
std::string ByName(const std::string& title, const Tensors& tensors, const Style& style) {
  struct Group {
    const Tensor* first;
    const Tensor* last;
    int64_t count;
  };
  if (tensors.empty()) return "";
  std::vector<Group> groups;
  std::map<std::pair<std::string, std::string>, size_t> places;
  for (const Tensor& tensor : tensors) {
    const auto [place, added] =
        places.try_emplace({tensor.name(), tensor.skipped()}, groups.size());
    if (added) groups.push_back({&tensor, &tensor, 0});
    groups[place->second].last = &tensor;
    ++groups[place->second].count;
  }
  Table table(title, {{"count"}, {"positions"}});
  std::vector<std::string> reasons;
  for (size_t i = 0; i < style.RowsShown(groups.size()); ++i) {
    const auto& [first, last, count] = groups[i];
    table.AddRow(
        {first->name(), FormatCount(count),
         Position(*first) + (Position(*first) == Position(*last) ? "" : " to " + Position(*last))});
    if (first->has_skipped() && std::ranges::count(reasons, first->skipped()) == 0)
      reasons.push_back(first->skipped());
  }
  return table.Render(style) + AndMore(groups.size(), style.RowsShown(groups.size()), style) +
         (reasons.empty()
              ? ""
              : style.Aside("  ", "Not read, because " + absl::StrJoin(reasons, "; or ") + "."));
}

std::string Join(std::vector<std::string> parts,
                 const google::protobuf::RepeatedPtrField<std::string>& warnings,
                 const Style& style) {
  std::string& last = parts.emplace_back();
  for (const std::string& warning : warnings) last += style.Warning(warning);
  std::erase(parts, "");
  return absl::StrJoin(parts, "\n");
}

}  // namespace

std::string ComparisonText(const v1::Comparison& comparison, const std::string& a,
                           const std::string& b, const Style& style) {
  const std::string header =
      style.Paragraph("", absl::StrCat("A is ", a, ", B is ", b, " | ",
                                       Counted(comparison.matched(), "tensor", "tensors"),
                                       " matched | ", FormatCount(comparison.divergences_size()),
                                       " beyond ", Share(comparison.tolerance())));
  std::string verdict;
  if (comparison.has_first_divergence()) {
    verdict = FirstDivergence(comparison, style);
  } else if (const Pair& worst = comparison.largest_passed(); comparison.has_largest_passed()) {
    std::string text = worst.distance() == 0
                           ? "Every distance is 0."
                           : absl::StrCat("The largest distance is ", Distance(worst), ", for ",
                                          Title(worst.b()), ".");
    const int left =
        comparison.only_in_a_size() + comparison.only_in_b_size() + comparison.skipped_size();
    if (left > 0)
      absl::StrAppend(&text, " But ", Counted(left, "tensor was", "tensors were"),
                      " not compared.");
    verdict = style.Paragraph("NO DIVERGENCE  ", text);
  }
  return Join({header, verdict, LaterDivergences(comparison, style),
               ByName("ONLY IN A", comparison.only_in_a(), style),
               ByName("ONLY IN B", comparison.only_in_b(), style),
               ByName("NOT COMPARED", comparison.skipped(), style)},
              comparison.warnings(), style);
}

std::string TensorListText(const v1::TensorList& list, const std::string& file,
                           const Style& style) {
  const v1::TensorList::Summary& summary = list.summary();
  std::string text =
      style.Paragraph("", absl::StrCat(file, " | ", Counted(summary.count(), "tensor", "tensors")));
  if (summary.count() == 0)
    return Join({text + style.Paragraph("", "Log some with brick_log_f32, from <brick/brick.h>.")},
                list.warnings(), style);
  text += style.Paragraph("  first     ", Title(summary.first())) +
          style.Paragraph("  last      ", Title(summary.last()));
  if (summary.has_largest_norm())
    text += style.Paragraph("  largest   ",
                            absl::StrCat(Title(summary.largest_norm()), ", with a norm of ",
                                         Number(summary.largest_norm().l2())));
  if (summary.has_first_inf())
    text += style.Paragraph("  first Inf ", absl::StrCat(Title(summary.first_inf()), ", ",
                                                         BrickAndMarker(summary.first_inf())));
  text += style.Paragraph("  first NaN ", summary.has_first_nan()
                                              ? absl::StrCat(Title(summary.first_nan()), ", ",
                                                             BrickAndMarker(summary.first_nan()))
                                              : "none");
  text += KernelsBefore(summary.first_nan(), style);

  const auto rows = static_cast<size_t>(list.tensors_size());
  Table table("TENSORS",
              {{"position"}, {"type"}, {"norm"}, {"mean"}, {"min"}, {"max"}, {"", Table::kLeft}});
  for (size_t i = 0; i < style.RowsShown(rows); ++i) {
    const Tensor& row = list.tensors(static_cast<int>(i));
    const auto figure = [&](double value) { return row.has_mean() ? Number(value, 4) : "-"; };
    table.AddRow({Name(row), Position(row), Layout(row), row.has_l2() ? Number(row.l2()) : "-",
                  figure(row.mean()), figure(row.min()), figure(row.max()),
                  row.has_skipped() ? "skipped" : NotFinite(row)});
  }
  Tensors skipped;
  for (const Tensor& tensor : list.tensors()) {
    if (tensor.has_skipped()) *skipped.Add() = tensor;
  }
  return Join({text, table.Render(style) + AndMore(rows, style.RowsShown(rows), style),
               ByName("SKIPPED", skipped, style)},
              list.warnings(), style);
}

}  // namespace brick::cli

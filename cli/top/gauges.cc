#include "cli/top/gauges.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "collector/base/figures.h"

namespace brick::cli::top {
namespace {

constexpr int kNarrowestCell = 24;
constexpr int kCellGap = 2;
constexpr int kNarrowestSparkline = 6;
constexpr int kWidestBar = 100;

struct Gauge {
  double Whole() const { return ns[0] + ns[1] + ns[2] + ns[3]; }
  double Share(size_t part) const { return Whole() > 0 ? ns[part] / Whole() : 0; }
  double Busy() const { return Share(0) + Share(1) + Share(2); }

  std::string id;
  std::string name;
  std::array<double, 4> ns = {};  // Compute, communication, transfer and idle.
  std::vector<float> history;
};

struct Part {
  const char* name;
  const char* Symbols::*symbol;
  Tone tone;
};

constexpr auto kParts =
    std::to_array<Part>({{"compute", &Symbols::compute, Tone::kCompute},
                         {"comm", &Symbols::communication, Tone::kCommunication},
                         {"transfer", &Symbols::transfer, Tone::kTransfer},
                         {"idle", &Symbols::idle, Tone::kFaint}});

// The report has no budget for a device that was not chosen, which does not make it idle.
std::vector<Gauge> GaugesOf(const Model& model) {
  const v1::View& view = *model.view;
  const bool has_hosts = std::ranges::any_of(view.devices(), [&](const v1::View::Device& device) {
    return device.host() != view.devices(0).host();
  });
  const std::string& named = model.shown.device();
  const bool is_of_one_process =
      model.shown.stream() != 0 || model.shown.pid() != 0 || !model.shown.run_name().empty();
  std::vector<Gauge> gauges;
  for (const v1::View::Device& device : view.devices()) {
    const v1::Report::Device* budget = BudgetOf(view, device);
    if (named.empty() ? budget == nullptr && is_of_one_process
                      : named != device.key() && named != absl::StrCat(device.id()))
      continue;
    if (budget == nullptr) budget = &v1::Report::Device::default_instance();
    const int64_t whole_ns = view.report().has_duty()
                                 ? budget->span_ns()
                                 : std::max(device.elapsed_ns(), budget->span_ns());
    gauges.push_back(
        {absl::StrCat(device.id()),
         absl::StrCat(has_hosts ? device.host() + " " : "",
                      absl::StripPrefix(device.name(), "NVIDIA ")),
         {static_cast<double>(budget->compute_ns()),
          static_cast<double>(budget->communication_ns()),
          static_cast<double>(budget->transfer_ns()),
          std::max(0.0, static_cast<double>(whole_ns) - static_cast<double>(budget->busy_ns()))},
         {device.history().begin(), device.history().end()}});
  }
  return gauges;
}

Gauge Together(const std::vector<Gauge>& gauges) {
  Gauge all;
  for (const Gauge& gauge : gauges)
    all.history.resize(std::max(all.history.size(), gauge.history.size()));
  for (const Gauge& gauge : gauges) {
    for (size_t i = 0; i < all.ns.size(); ++i) all.ns[i] += gauge.ns[i];
    const size_t start = all.history.size() - gauge.history.size();
    for (size_t i = 0; i < gauge.history.size(); ++i)
      all.history[start + i] += gauge.history[i] / static_cast<float>(gauges.size());
  }
  return all;
}

// Only no work at all is faint.
void AddLevel(double busy, Tone tone, Line& line) {
  const auto& levels = Symbols::Get().levels;
  const double level =
      busy > 0 ? std::round(std::min(busy, 1.0) * static_cast<double>(levels.size() - 1)) : 0;
  line.Add(levels[static_cast<size_t>(level)], busy > 0 ? tone : Tone::kFaint);
}

Line Bar(const Gauge& gauge, int width) {
  Line line("[");
  double share = 0;
  for (size_t i = 0; i < kParts.size(); ++i) {
    share += gauge.Share(i);
    const auto end = static_cast<int>(std::lround(std::clamp(share, 0.0, 1.0) * (width - 2)));
    line.Repeat(Symbols::Get().*kParts[i].symbol, 1 + end - line.width(), kParts[i].tone);
  }
  return line.Fit(width - 1).Add("]");
}

// The columns of a recording's sparkline that its window covers.
std::pair<int, int> WindowColumns(const Model& model, int width) {
  const auto whole = static_cast<double>(std::max<int64_t>(model.view->recording_ns(), 1));
  const double end = 1 - static_cast<double>(model.shown.back_ns()) / whole;
  const double start =
      model.shown.window_ns() == 0 ? 0 : end - static_cast<double>(model.shown.window_ns()) / whole;
  const int first = std::min(static_cast<int>(std::max(start, 0.0) * width), width - 1);
  return {first, std::max(first + 1, static_cast<int>(std::lround(end * width)))};
}

// Live, it is the latest steps, one a column. A recording's is stretched or squeezed to fit.
Line Sparkline(const Model& model, const std::vector<float>& history, int width) {
  Line line;
  const auto columns = static_cast<size_t>(width);
  if (!model.IsRecording() || history.empty()) {
    const size_t shown = std::min(history.size(), columns);
    line.Fit(width - static_cast<int>(shown));
    for (size_t i = history.size() - shown; i < history.size(); ++i)
      AddLevel(history[i], Tone::kAccent, line);
    return line;
  }
  const auto [first, end] = WindowColumns(model, width);
  for (size_t column = 0; column < columns; ++column) {
    const size_t from = column * history.size() / columns;
    const size_t to = std::max(from + 1, (column + 1) * history.size() / columns);
    double sum = 0;
    for (size_t i = from; i < to; ++i) sum += history[i];
    AddLevel(sum / static_cast<double>(to - from),
             line.width() >= first && line.width() < end ? Tone::kAccent : Tone::kFaint, line);
  }
  return line;
}

// Of the room that a label leaves.
int SparklineWidth(const Model& model, const Gauge& gauge, int room) {
  int width = room * 2 / 5;
  if (room - width > kWidestBar) width = room - kWidestBar;
  if (!model.IsRecording() && gauge.history.size() >= 60)
    width = std::min(width, static_cast<int>(gauge.history.size()));
  return width < kNarrowestSparkline ? 0 : width;
}

Line Draw(const Model& model, const Gauge& gauge, Line label, int width, int sparkline_width) {
  Line right(gauge.Whole() > 0 ? absl::StrFormat(" %3.0f%%", 100 * gauge.Busy()) : "    ?",
             Tone::kStrong);
  if (sparkline_width > 0) right.Add(" ").Add(Sparkline(model, gauge.history, sparkline_width));
  return label.Add(" ")
      .Add(Bar(gauge, std::max(width - label.width() - right.width(), 3)))
      .Add(right)
      .Fit(width);
}

// The parts of the bars, and under the sparklines what time they cover.
Line Legend(const Model& model, const Gauge& all, int width, int sparkline_width) {
  Line line;
  for (size_t i = 0; i < kParts.size() && all.Whole() > 0; ++i) {
    if (all.ns[i] == 0 && i > 0 && i < 3) continue;
    line.AddIfRoom(
        Line(Symbols::Get().*kParts[i].symbol, kParts[i].tone)
            .Add(absl::StrCat(" ", kParts[i].name, " ", FormatPercent(100 * all.Share(i)))),
        width);
  }
  Line scale;
  if (!model.IsRecording()) {
    scale.Add("busy, last " + WindowName(sparkline_width * model.view->history_step_ns()),
              Tone::kFaint);
  } else if (model.shown.window_ns() == 0) {
    scale.Add("busy, over " + FormatDuration(model.view->recording_ns()), Tone::kFaint);
  } else {
    const auto [first, end] = WindowColumns(model, sparkline_width);
    scale.Fit(first).Repeat("^", end - first, Tone::kAccent).Fit(sparkline_width);
  }
  return sparkline_width > 0 && line.width() + scale.width() < width ? line.Fit(width, scale)
                                                                     : line;
}

// One character a device, in eights.
Lines Strip(const std::vector<Gauge>& gauges, int width, int height) {
  const auto least = std::ranges::min_element(gauges, {}, &Gauge::Busy);
  const Line remark(absl::StrFormat("least busy: GPU %s, %.0f%%", least->id, 100 * least->Busy()));
  const Line label("each ", Tone::kFaint);
  Lines lines = {label};
  for (size_t i = 0; i < gauges.size(); ++i) {
    if (i % 8 == 0 && i > 0 && !lines.back().AddIfRoom(Line(), width - 8, 1))
      lines.push_back(Line().Fit(label.width()));
    AddLevel(gauges[i].Busy(), Tone::kCompute, lines.back());
  }
  if (!lines.back().AddIfRoom(remark, width))
    lines.push_back(Line().Fit(label.width()).Add(remark));
  lines.resize(std::min(lines.size(), static_cast<size_t>(height)));
  return lines;
}

}  // namespace

Lines Gauges(const Model& model, int width, int height) {
  const std::vector<Gauge> gauges = GaugesOf(model);
  if (gauges.empty()) return {};
  const Gauge all = Together(gauges);
  const auto count = static_cast<int>(gauges.size());
  const int most_rows = std::max(height - 1, 1);
  int columns = (count + most_rows - 1) / most_rows;
  // Devices come in powers of two.
  if (columns == 3 && count % 3 != 0 && width >= 4 * (kNarrowestCell + kCellGap)) columns = 4;
  const int cell_width = (width + kCellGap) / columns - kCellGap;

  Lines lines;
  int sparkline_width = 0;
  if (columns > 1 && cell_width < kNarrowestCell) {
    const Line label(absl::StrCat(count, " GPUs"), Tone::kStrong);
    sparkline_width = SparklineWidth(model, all, width - label.width());
    lines.push_back(Draw(model, all, label, width, sparkline_width));
    if (height > 1) lines.push_back(Legend(model, all, width, sparkline_width));
    if (height > 2) Append(Strip(gauges, width, height - 2), lines);
    return lines;
  }

  int id_width = 0;
  int name_width = 0;
  for (const Gauge& gauge : gauges) {
    id_width = std::max(id_width, Line(gauge.id).width());
    name_width = std::max(name_width, Line(gauge.name).width());
  }
  name_width = cell_width < 60 ? 0 : std::min(name_width, cell_width / 4);
  const int rows = (count + columns - 1) / columns;
  lines.resize(static_cast<size_t>(rows));
  for (size_t i = 0; i < gauges.size(); ++i) {
    Line label(cell_width < 36 ? "" : "GPU ", Tone::kStrong);
    label.Add(absl::StrFormat("%*s", id_width, gauges[i].id), Tone::kStrong);
    if (name_width > 0) label.Add(" ").Add(Line(gauges[i].name).Fit(name_width));
    sparkline_width = SparklineWidth(model, all, cell_width - label.width() - 6);
    lines[i % lines.size()].AddIfRoom(Draw(model, gauges[i], label, cell_width, sparkline_width),
                                      width, kCellGap);
  }
  if (height > 1) lines.push_back(Legend(model, all, lines[0].width(), sparkline_width));
  return lines;
}

}  // namespace brick::cli::top

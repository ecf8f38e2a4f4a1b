// Chooses the stretches of a run whose events go into the page, and holds them to a budget.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "collector/analysis/report/selection.h"
#include "explorer.pb.h"

namespace brick::explorer {

// A note has text or values of its own, so it takes the room of this many events.
inline constexpr int64_t kNoteWeight = 10;

// From a process's own times to those of the page.
class Clock {
 public:
  explicit Clock(const RunIndex& index);
  int64_t At(size_t process, int64_t time_ns) const {
    return WrappingAdd(time_ns, offsets_ns_[process]);
  }

 private:
  std::vector<int64_t> offsets_ns_;
};

// The process whose steps the page lists, as the report does.
std::optional<size_t> ProcessWithMostSteps(const Chosen& chosen);

class Windows {
 public:
  // `median` is the number of the step that predictions are made from.
  Windows(const ReportRequest& request, Selection::Window time, const v1::Report& report,
          const Chosen& chosen, const Clock& clock, std::optional<int64_t> median,
          int64_t max_events);

  bool Overlaps(int64_t start_ns, int64_t end_ns) const;
  // The same, and charges the event to its window. One that is full ends where it has got to.
  bool Admit(int64_t start_ns, int64_t end_ns, int64_t weight = 1);
  bool are_empty() const;
  // The nearest time within the steps that the request chose.
  int64_t Clip(int64_t time_ns) const {
    return std::min(std::max(time_ns, extent_.start_ns), extent_.end_ns);
  }

  // With their steps.
  void Write(v1::Explorer& data) const;

 private:
  struct Window {
    bool Overlaps(int64_t from_ns, int64_t to_ns) const {
      return from_ns < end_ns && to_ns >= start_ns;
    }

    std::string label;
    int64_t start_ns = 0;
    int64_t end_ns = INT64_MAX;
    int64_t used = 0;
    bool is_cut = false;
    // Of the events that it has.
    int64_t first_start_ns = INT64_MAX;
    int64_t last_start_ns = 0;
    int64_t last_end_ns = 0;
  };

  // From the first step's start to the last one's end, in all processes, on their hosts and GPUs.
  Window Around(std::string label, int64_t first, int64_t last) const;
  v1::Explorer::Step::Part PartOf(size_t process, int64_t step) const;
  void Remark(const v1::Report& report, std::optional<int64_t> median);
  void AddRemarkedSteps(size_t most);

  const Chosen& chosen_;
  const Clock& clock_;
  std::optional<size_t> process_;  // Whose steps are listed.
  int64_t first_step_ = 0;
  int64_t last_step_ = -1;
  int64_t first_steady_ = 0;
  std::vector<std::pair<int64_t, const char*>> remarks_;  // On steps. The first matter most.
  Window extent_{"the whole run", INT64_MIN};             // Of the report.
  std::vector<Window> windows_;
  int64_t budget_ = 0;  // Of each.
  bool is_open_ = false;
};

}  // namespace brick::explorer

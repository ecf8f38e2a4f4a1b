// Turns a walk's columns into summaries. Each part keeps what it must remember of earlier events,
// and adds what it finds to the stretch in which the event starts.
#pragma once

#include <deque>
#include <optional>
#include <span>

#include "collector/analysis/summary/annotations.h"
#include "collector/analysis/summary/fact_finder.h"
#include "collector/analysis/summary/failures.h"
#include "collector/analysis/summary/idle.h"
#include "collector/analysis/summary/memory_observer.h"
#include "collector/analysis/summary/operators.h"
#include "collector/analysis/summary/patterns.h"
#include "collector/analysis/summary/phases.h"
#include "collector/analysis/summary/subset.h"
#include "collector/analysis/summary/sums.h"

namespace brick {

class Summariser final : public ColumnReader {
 public:
  struct Options {
    StatedPeaks peaks = {};
    // It chooses what the tables count. The budget, idle time and the facts stay those of all work.
    Subset::Filter subset = {};
    IdleFinder::Listener idle_listener = {};
    size_t stretch_events = SIZE_MAX;  // It cuts a new stretch after this many events.
    PatternFinder::Listener pattern_listener = {};
  };

  Summariser(Scan& scan, Options options);

  void Read(const Columns& columns) override;
  void OnEnd() override;

  void OnEach(std::span<const HostRow> rows);
  void OnEach(std::span<const WorkRow> rows);
  void On(const MarkRow& row);
  void On(const NoteRow& row);
  void On(const SampleRow& row);
  void On(const DeclaredRow& row);
  void On(const CallDetails& row);
  void On(const UnansweredRow& row);
  void On(const MemoryRow& row);
  void On(const ReachedRow& row);

 private:
  // What decides which parts see a site's timed rows. Nearly all sites have the defaults, so the
  // code for those is compiled without the tests.
  struct Traits {
    bool operator==(const Traits&) const = default;

    bool is_in_order = true;
    bool has_shape = true;
    bool is_context = false;
    bool is_chosen = true;  // Timed, placed, and in the subset.
    bool is_kernel = true;
    bool is_transfer = false;
    bool has_launch = true;
  };
  // What each part knows of a site in one stretch.
  struct Site {
    // The rows that its open totals take, if it has any.
    Selection::Window starts{0, 0};
    Selection::Window launches{0, 0};
    WorkTotals* totals = nullptr;
    Traits traits = {};
    bool is_usual = false;  // Its traits are the defaults.
    bool has_operator = false;
    Stretches::Place place = {};
    IdleFinder::Site idle = {};
    Sums::Site sums = {};
    PatternFinder::Site patterns = {};
    Phases::Site phase = {};
  };
  struct Open {
    WorkTotals totals;
    uint32_t number;                 // Of its site.
    std::optional<Sums::Site> sums;  // If it is chosen.
  };

  void AddOtherRow(const HostRow& row);
  void AddUnusualRow(const WorkRow& work, Site& site);
  void AddRow(const WorkRow& work, Site& site, Traits traits);
  bool IsChosen(const WorkRow& work);
  void OpenTotals(const WorkRow& work, Site& site);
  // Adds all open totals to their summaries.
  void CloseTotals();

  Scan& scan_;
  const size_t stretch_events_;
  size_t events_ = 0;  // Since the last cut.
  SiteCache<Site> sites_;
  std::deque<Open> open_;
  std::optional<Subset> subset_;
  IdleFinder idle_;
  Sums sums_{scan_};
  FactFinder facts_{scan_};
  Failures failures_{scan_};
  Annotations annotations_{scan_};
  MemoryObserver memory_{scan_};
  PatternFinder patterns_;
  Phases phases_{scan_};
  Operators operators_;
};

}  // namespace brick

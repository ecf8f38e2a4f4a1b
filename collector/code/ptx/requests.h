// How well a launch's warps use global and shared memory. docs/kernels.md has the counting rules.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "collector/code/ptx/execute/request_tally.h"
#include "collector/code/ptx_lines.h"

namespace brick::ptx {

// A line of PTX that accesses memory.
struct RequestLine {
  std::string text;
  uint32_t occurrence = 0;  // How many earlier lines have the same text.
  std::string opcode;
  code::SourcePlace source;
};

struct Requests {
  struct Row {
    RequestLine line;
    Space space;       // Global or shared, or generic if that is not known.
    RequestSums sums;  // Zeros if `is_unknown`.
    bool is_unknown = false;
  };

  // The sums of the known rows of a space.
  RequestSums KnownIn(Space space) const;
  // These are the means over all requests. Nothing if there is none, or if any is unknown.
  std::optional<double> SectorsPerRequest() const;
  std::optional<double> BankConflictWays() const;

  std::vector<Row> rows = {};  // In the order of the code.
  bool is_estimate = false;    // From a sample of the blocks.
  std::string reason = {};     // Why some requests may have no row.
};

class Machine;
class Budget;

// `lines` has one for each of the program's requests.
Requests CountRequests(Machine& machine, const std::vector<RequestLine>& lines, Budget& budget);

// `ptx` is the text that the program's requests point into.
std::vector<RequestLine> LinesOfRequests(const Program& program, absl::string_view ptx,
                                         absl::string_view kernel);

}  // namespace brick::ptx

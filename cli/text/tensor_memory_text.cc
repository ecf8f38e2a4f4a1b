#include "cli/text/tensor_memory_text.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "cli/text/format.h"
#include "cli/text/stack_text.h"
#include "cli/text/table.h"
#include "collector/trace/model/events.h"

namespace brick::cli {
namespace {

using TensorMemory = v1::Report::TensorMemory;

constexpr size_t kOwnerRows = 4;

std::string OwnersText(const TensorMemory::Moment& moment, const Style& style) {
  const auto rows =
      static_cast<int>(std::min<size_t>(style.top_is_exact ? style.top : kOwnerRows, INT32_MAX));
  const auto add = [&](Table& table, const std::string& name, int64_t bytes) {
    table.AddRow(
        {name, FormatBytes(bytes), FormatPercent(Percent(bytes, moment.allocated_bytes()))});
  };
  Table modules("HELD BY MODULE", {{"bytes"}, {"share"}});
  for (int i = 0; i < std::min(rows, moment.modules_size()); ++i)
    add(modules, moment.modules(i).name(), moment.modules(i).bytes());
  Table lines("ALLOCATED AT", {{"bytes"}, {"share"}});
  for (int i = 0; i < std::min(rows, moment.sites_size()); ++i) {
    const v1::Site& site = moment.sites(i);
    const std::string place =
        site.is_library() && site.line() == 0
            ? "(no line of yours, as in the backward pass)"
            : SiteText(site) + (site.has_source() ? " | " + site.source() : "");
    add(lines, TruncateEnd(place, style.width - 22), site.bytes());
  }
  return (moment.modules().empty() ? "" : modules.Render(style)) +
         (moment.sites().empty() ? "" : lines.Render(style));
}

std::string Where(const v1::Report& report, const TensorMemory& memory) {
  return absl::StrCat("device ", memory.device(),
                      report.processes_size() == 1 ? ""
                      : memory.has_rank()          ? absl::StrCat(" of rank ", memory.rank())
                                                   : absl::StrCat(" of pid ", memory.pid()));
}

}  // namespace

std::string OutOfMemoryText(const v1::Report& report, const Style& style) {
  const auto& all = report.tensor_memory();
  const auto memory = std::ranges::find_if(all, &TensorMemory::has_out_of_memory);
  if (memory == all.end()) return "";
  const TensorMemory::OutOfMemory& failure = memory->out_of_memory();
  const TensorMemory::Moment& held = failure.held();
  const int64_t cached_bytes = WrappingSub(held.reserved_bytes(), held.allocated_bytes());
  const int64_t others = std::ranges::count_if(all, &TensorMemory::has_out_of_memory) - 1;
  const std::string text = absl::StrCat(
      "PyTorch could not allocate ", FormatBytes(failure.requested_bytes()), " on ",
      Where(report, *memory), failure.has_module() ? ", in " + failure.module() : "",
      failure.count() > 1 ? absl::StrCat(" (the last of ", failure.count(), " times)") : "",
      ". Tensors held ", FormatBytes(held.allocated_bytes()), " of the ",
      FormatBytes(held.reserved_bytes()), " reserved",
      memory->has_device_bytes() ? ", and the device has " + FormatBytes(memory->device_bytes())
                                 : "",
      ".",
      cached_bytes >= failure.requested_bytes()
          ? " Enough was free in the cache, but not in one piece: try "
            "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
          : "",
      others > 0 ? " It also ran out on " + Counted(others, "other device", "other devices") + "."
                 : "");
  return style.Paragraph("OUT OF MEMORY  ", text) +
         (failure.has_site() ? style.Verbatim(SiteLine("  > ", failure.site(), "", style.width))
                             : "") +
         OwnersText(held, style);
}

std::string TensorPeakText(const v1::Report& report, const Style& style) {
  if (report.tensor_memory().empty()) return "";
  const TensorMemory& memory = report.tensor_memory(0);
  return style.Paragraph(
             "TENSORS  ",
             absl::StrCat("At most ", FormatBytes(memory.peak().allocated_bytes()),
                          " were allocated on ", Where(report, memory),
                          report.tensor_memory_size() > 1
                              ? absl::StrCat(", the fullest of ", report.tensor_memory_size())
                              : "",
                          ". PyTorch had then reserved ",
                          FormatBytes(memory.peak().reserved_bytes()), ", and at most ",
                          FormatBytes(memory.peak_reserved_bytes()), ".")) +
         OwnersText(memory.peak(), style);
}

}  // namespace brick::cli

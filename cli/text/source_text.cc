#include "cli/text/source_text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <climits>
#include <vector>

#include "cli/text/format.h"
#include "cli/text/stack_text.h"

namespace brick::cli {
namespace {

using Kernel = v1::Source::Kernel;

struct Limits {
  int kernels;
  int sites;
  int arguments;
  size_t frames;
};
constexpr Limits kBrief = {4, 4, 3, 24};
constexpr Limits kAll = {INT_MAX, INT_MAX, INT_MAX, SIZE_MAX};

std::string More(int total, int shown, const char* one, const char* many) {
  return total > shown ? absl::StrCat("and ", Counted(total - shown, one, many), ": see --all\n")
                       : "";
}

std::string Title(const v1::Report::Kernel& kernel, size_t width) {
  const std::string figures = absl::StrCat(" | ", Counted(kernel.count(), "call", "calls"), " | ",
                                           FormatDuration(kernel.total_ns()));
  return Truncate(Printable(kernel.short_name()), width - figures.size()) + figures + "\n";
}

std::string Code(const Kernel& kernel, size_t width) {
  const v1::Report::Kernel& summary = kernel.summary();
  std::vector<std::string> facts;
  if (summary.has_no_ptx()) {
    facts.push_back("no PTX: " + summary.no_ptx());
  } else if (summary.has_ptx_hash()) {
    facts.push_back(absl::StrCat("ptx ", summary.ptx_hash(), kernel.has_target() ? " for " : "",
                                 kernel.target()));
  } else {
    facts.emplace_back("no PTX: the trace holds no code for it");
  }
  if (summary.has_cubin_hash()) facts.push_back("cubin " + summary.cubin_hash());
  if (kernel.has_module()) facts.push_back("from " + kernel.module());
  for (std::string& fact : facts) fact = Printable(fact);
  return WrapList("", facts, " | ", width);
}

std::string Definition(const Kernel& kernel, size_t width) {
  if (!kernel.has_definition()) {
    return kernel.has_target()
               ? "\nIts own file and line are not known: compile it with -lineinfo.\n"
               : "";
  }
  return absl::StrCat("\nDEFINED AT ", PlaceText(kernel.definition()), "\n",
                      ExcerptText(kernel.definition(), kContextLines, width));
}

std::string Sites(const Kernel& kernel, const Limits& limits, size_t width) {
  if (kernel.sites().empty()) {
    return "\nIt has no launch stack: BRICK_STACKS was off, or the trace was recorded without "
           "stacks.\n";
  }
  std::string text;
  for (int i = 0; i < std::min(limits.sites, kernel.sites_size()); ++i) {
    const v1::Source::Site& site = kernel.sites(i);
    const std::string others =
        site.bricks_size() > 1
            ? ", and " + Counted(site.bricks_size() - 1, "more brick", "more bricks")
            : "";
    absl::StrAppend(&text, "\nLAUNCHED IN ",
                    PathText(site.bricks(0).path(), width - 12 - others.size()), others, "\n",
                    StackText(site.stack(), limits.frames, width));
  }
  const Stack& first = kernel.sites(0).stack();
  if (std::ranges::none_of(first, &v1::Location::has_line))
    text += "  For lines, compile the host code with -g.\n";
  return text + More(kernel.sites_size(), limits.sites, "more stack", "more stacks");
}

std::string Arguments(const Kernel& kernel, const Limits& limits, size_t width) {
  if (kernel.arguments().empty()) return "";
  std::string text =
      absl::StrCat("\nARGUMENTS (", Counted(kernel.arguments_size(), "set", "sets"),
                   kernel.summary().arguments_sampled() ? ", sampled: it had more" : "", ")\n");
  for (int i = 0; i < std::min(limits.arguments, kernel.arguments_size()); ++i) {
    const v1::Source::Arguments& set = kernel.arguments(i);
    const std::string row = absl::StrCat("  ", Counted(set.count(), "call", "calls"), "  ",
                                         FormatLaunch(set.grid(), set.block()), "(",
                                         absl::StrJoin(set.values(), ", "), ")");
    text += (limits.arguments != INT_MAX ? TruncateEnd(row, width) : row) + "\n";
  }
  const std::string more = More(kernel.arguments_size(), limits.arguments, "more set", "more sets");
  return more.empty() ? text : text + "  " + more;
}

// Source lines become comments, so that the listing stays PTX.
std::string Ptx(const Kernel& kernel) {
  const auto plain = [](const std::string& text) {
    return Printable(absl::StrReplaceAll(text, {{"\t", " "}}));
  };
  std::string text = kernel.ptx().empty() ? "" : "\nPTX\n";
  for (const v1::Source::PtxLine& line : kernel.ptx()) {
    if (line.has_source()) {
      const std::string place = PlaceText(line.source());
      absl::StrAppend(&text, "// ", place.substr(place.rfind('/') + 1));
      for (const v1::SourceLine& source : line.source().source()) {
        absl::StrAppend(&text, ": ", absl::StripAsciiWhitespace(plain(source.text())));
      }
      text += '\n';
    }
    absl::StrAppend(&text, "    ", absl::StripAsciiWhitespace(plain(line.text())),
                    line.has_waste() ? "  // ! " + line.waste() : "", "\n");
  }
  return text;
}

std::string LinesText(const v1::Source& source, const Limits& limits, size_t width) {
  if (source.lines().empty()) {
    return absl::StrCat(
        "This ", source.subject(),
        " has no line on record. Lines need stacks, and host code that is Python or "
        "has symbols.\n");
  }
  std::vector<std::string> sections;
  for (int i = 0; i < std::min(limits.sites, source.lines_size()); ++i) {
    const v1::Site& site = source.lines(i).site();
    std::vector<std::string> facts = {SiteText(site)};
    if (site.has_percent()) facts.push_back(FormatPercent(site.percent()));
    if (site.count() > 0) facts.push_back(Counted(site.count(), "call", "calls"));
    if (site.has_idle_ns()) facts.push_back(FormatDuration(site.idle_ns()) + " of idle GPU");
    if (site.has_gpu_ns()) facts.push_back(FormatDuration(site.gpu_ns()) + " on the GPU");
    if (site.host_ns() > 0) facts.push_back(FormatDuration(site.host_ns()) + " on the host");
    if (const std::string states = StatesText(site); !states.empty()) facts.push_back(states);
    sections.push_back(WrapList("", facts, " | ", width) +
                       StackText(source.lines(i).stack(), limits.frames, width));
  }
  return absl::StrJoin(sections, "\n") +
         More(source.lines_size(), limits.sites, "more line", "more lines");
}

}  // namespace

std::string SourceText(const v1::Source& source, bool all, size_t width) {
  const Limits& limits = all ? kAll : kBrief;
  if (source.has_subject()) return LinesText(source, limits, width);
  std::vector<std::string> sections;
  for (int i = 0; i < std::min(limits.kernels, source.kernels_size()); ++i) {
    const Kernel& kernel = source.kernels(i);
    sections.push_back(absl::StrCat(Title(kernel.summary(), width), Code(kernel, width),
                                    Definition(kernel, width), Sites(kernel, limits, width),
                                    Arguments(kernel, limits, width), Ptx(kernel)));
  }
  if (source.kernels_size() > limits.kernels) {
    sections.push_back(More(source.kernels_size(), limits.kernels, "more kernel that matches",
                            "more kernels that match"));
  }
  return absl::StrJoin(sections, "\n" + std::string(width, '-') + "\n");
}

std::string ModulesText(const v1::ModuleSources& sources, size_t width) {
  std::vector<std::string> sections;
  for (const v1::ModuleSources::Module& module : sources.modules()) {
    const int others = module.names_size() - 1;
    sections.push_back(
        absl::StrCat(Printable(module.names(0)),
                     others > 0 ? ", and " + Counted(others, "more module", "more modules") : "",
                     "\nDEFINED AT ", PlaceText(module.definition()), "\n",
                     ExcerptText(module.definition(), kContextLines, width)));
  }
  return absl::StrJoin(sections, "\n");
}

}  // namespace brick::cli

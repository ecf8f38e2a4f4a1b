#include "cli/text/stack_text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "cli/text/format.h"
#include "collector/analysis/names/kernel_names.h"
#include "collector/analysis/summary/rows/site_sums.h"

namespace brick::cli {
namespace {

constexpr size_t kShortestFunction = 32;

// With a slash at its end. Empty if it is gone.
std::string Here() {
  std::error_code error;
  const std::string folder = std::filesystem::current_path(error).string();
  return error ? "" : folder + "/";
}

std::string FrameText(const v1::Location& frame, size_t number, size_t width) {
  const std::string start = absl::StrFormat("  #%-2d ", number);
  const std::string place = PlaceText(frame) + (frame.inlined() ? " (inlined)" : "");
  if (!frame.has_function()) return start + place + "\n";
  const size_t taken = start.size() + Columns(place) + 2;
  const std::string function =
      TruncateEnd(Printable(frame.python() ? frame.function() : ShortFunction(frame.function())),
                  std::max(kShortestFunction, width - std::min(width, taken)));
  return absl::StrCat(start, function, place.empty() ? "" : "  ", place, "\n");
}

}  // namespace

std::string PlaceText(const v1::Location& location) {
  if (location.has_file()) {
    const std::string file = Printable(absl::StripPrefix(location.file(), Here()));
    return location.has_line() ? absl::StrCat(file, ":", location.line()) : file;
  }
  if (!location.has_offset()) return "";
  const std::string module =
      Printable(std::filesystem::path(location.module()).filename().string());
  return absl::StrFormat("%s%s%#x", module, module.empty() ? "" : "+", location.offset());
}

// A file elsewhere goes by its name alone, so that its line has room.
std::string SiteText(const v1::Site& site) {
  const std::string here = Here();
  const bool is_near = site.file().starts_with(here) || !site.file().starts_with('/');
  return Printable(SiteLabel(site, is_near ? std::optional(here) : std::nullopt));
}

std::string StatesText(const v1::Site& site) {
  constexpr double kLeastPercent = 15;
  std::vector<std::string> parts;
  for (const v1::Site::State& state : site.states()) {
    const double percent = Percent(state.ns(), site.idle_ns());
    const std::string words = DescribeState(state.name());
    if (words.empty() || percent < kLeastPercent) continue;
    if (percent > 100 - kLeastPercent) return words;
    parts.push_back(absl::StrFormat("%.0f%% %s", percent, words));
  }
  return absl::StrJoin(parts, ", ");
}

std::string SiteLine(const std::string& indent, const v1::Site& site, const std::string& remark,
                     size_t width) {
  return TruncateEnd(absl::StrCat(indent, SiteText(site), remark.empty() ? "" : " (" + remark + ")",
                                  site.has_source() ? " | " + Printable(site.source()) : ""),
                     width) +
         "\n";
}

std::string ExcerptText(const v1::Location& location, uint32_t context, size_t width) {
  std::string text;
  for (const v1::SourceLine& line : location.source()) {
    if (std::max(line.number(), location.line()) - std::min(line.number(), location.line()) >
        context)
      continue;
    std::string shown = Printable(absl::StrReplaceAll(line.text(), {{"\t", "    "}}));
    if (context == 0) absl::StripLeadingAsciiWhitespace(&shown);
    const char* mark = line.number() == location.line() && context > 0 ? ">" : " ";
    const std::string row =
        TruncateEnd(absl::StrFormat("    %s %5d | %s", mark, line.number(), shown), width);
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(row), "\n");
  }
  if (!text.empty() && context > 0 && location.source_is_newer()) {
    text += "      This file is newer than the binary, so its lines may have moved.\n";
  }
  return text;
}

std::string StackText(const Stack& stack, size_t most, size_t width) {
  std::string text;
  uint32_t context = kContextLines;
  size_t number = 0;
  // A library's many frames must not crowd out Python's.
  std::array<size_t, 2> counts{};
  int64_t left_out = 0;
  for (const v1::Location& frame : stack) {
    if (counts[frame.python() ? 1 : 0]++ < most) {
      text += FrameText(frame, number, width) + ExcerptText(frame, context, width);
      if (!frame.source().empty()) context = 0;
    } else {
      ++left_out;
    }
    ++number;
  }
  if (left_out > 0)
    absl::StrAppend(&text, "  and ", Counted(left_out, "more frame", "more frames"), "\n");
  return text;
}

std::string PathText(const google::protobuf::RepeatedPtrField<std::string>& path, size_t columns) {
  constexpr absl::string_view kCut = "... > ";
  std::string text;
  for (auto name = path.rbegin(); name != path.rend(); ++name) {
    const std::string longer = text.empty() ? Printable(*name) : Printable(*name) + " > " + text;
    const size_t reserve = std::next(name) == path.rend() ? 0 : kCut.size();
    if (!text.empty() && Columns(longer) + reserve > columns)
      return Truncate(absl::StrCat(kCut, text), columns);
    text = longer;
  }
  return text.empty() ? "no brick" : Truncate(text, columns);
}

}  // namespace brick::cli

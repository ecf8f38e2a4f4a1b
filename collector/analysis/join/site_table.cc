#include "collector/analysis/join/site_table.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "collector/analysis/join/locations.h"
#include "collector/analysis/names/kernel_names.h"
#include "collector/base/utf8.h"
#include "collector/trace/model/user_code.h"

namespace brick {

v1::Site SiteAt(const ProcessDetails& details, const std::string& function, const std::string& file,
                uint32_t line) {
  const v1::Location location = LocationOf(details, file, line, 0);
  v1::Site site;
  if (!function.empty()) site.set_function(ValidUtf8(function));
  if (location.has_file()) site.set_file(location.file());
  if (location.has_line()) site.set_line(location.line());
  // The lines of a file that has changed since it was compiled may have moved.
  if (!location.source().empty() && !location.source_is_newer())
    site.set_source(std::string(absl::StripAsciiWhitespace(location.source(0).text())));
  return site;
}

std::optional<uint32_t> SiteTable::IdOf(size_t process, const ProcessDetails& details,
                                        int64_t stack) {
  const auto [entry, added] = by_stack_.try_emplace({process, stack});
  if (added) entry->second = Find(details, stack);
  return entry->second;
}

std::optional<uint32_t> SiteTable::Find(const ProcessDetails& details, int64_t stack) {
  const std::vector<const v1::Frame*> frames = details.Stack(stack);
  const auto is_users = [&](const v1::Frame* frame) {
    const auto [entry, added] = is_users_.try_emplace(frame);
    if (added) entry->second = IsUserCode(*frame);
    return entry->second;
  };
  // A line that can be opened comes first. An extension built without -g has none, nor has the code
  // that `dataclasses` and the like generate, but the Python that calls them has.
  auto found = std::ranges::find_if(frames, [&](const v1::Frame* frame) {
    return frame->line() != 0 && frame->file() != "<string>" && is_users(frame);
  });
  if (found == frames.end()) found = std::ranges::find_if(frames, is_users);
  const bool is_library = found == frames.end();
  if (is_library) {
    found = std::ranges::find_if(frames, [](const v1::Frame* frame) {
      return frame->python() && frame->line() != 0 && !IsBricksOwn(*frame);
    });
  }
  if (found == frames.end()) {
    found = std::ranges::find_if(frames, [](const v1::Frame* frame) {
      return !frame->function().empty() && !IsBricksOwn(*frame);
    });
  }
  if (found == frames.end()) return std::nullopt;
  const v1::Frame& frame = **found;
  v1::Site site = SiteAt(details, frame.python() ? frame.function() : Demangle(frame.function()),
                         frame.file(), frame.line());
  site.set_python(frame.python());
  site.set_is_library(is_library);
  v1::Site place = site;
  place.clear_source();
  const auto [id, added] = ids_.try_emplace(place.SerializeAsString(), sites_.size());
  if (added) sites_.push_back(std::move(site));
  return id->second;
}

std::string SiteLabel(const v1::Site& site, const std::optional<std::string>& folder) {
  const std::string function = site.python() ? site.function() : ShortFunction(site.function());
  const absl::string_view path = site.file();
  const absl::string_view file = folder && !site.is_library() ? absl::StripPrefix(path, *folder)
                                                              : path.substr(path.rfind('/') + 1);
  return absl::StrCat(site.is_next_launch() ? "on the way to " : "",
                      site.is_next_launch() && file.empty() ? "a launch in " : "", file,
                      site.has_line() ? absl::StrCat(":", site.line()) : "",
                      file.empty() || function.empty() ? "" : " in ", function);
}

}  // namespace brick

// Puts the files of page/ and a run's data into one document.
#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>
#include <absl/types/span.h>

#include <string>

namespace brick::cli {

struct PagePart {
  absl::string_view name;
  absl::string_view bytes;
};

// The files of page/. The build generates this (cmake/embed.cmake).
absl::Span<const PagePart> PageFiles();

// Each part of `data` becomes an element of that id. It is gzipped and in base64, so no name in a
// run is ever parsed as HTML.
absl::StatusOr<std::string> Page(absl::Span<const PagePart> data);

}  // namespace brick::cli

#include "cli/html/page.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <vector>

namespace brick::cli {
namespace {

// A browser's strings end at 512 MB.
constexpr size_t kMaxPartBytes = 500'000'000;

std::string Gzip(absl::string_view bytes) {
  std::string packed;
  {
    google::protobuf::io::StringOutputStream sink(&packed);
    google::protobuf::io::GzipOutputStream gzip(&sink);
    google::protobuf::io::CodedOutputStream(&gzip).WriteRaw(bytes.data(),
                                                            static_cast<int>(bytes.size()));
  }
  return packed;
}

}  // namespace

absl::StatusOr<std::string> Page(absl::Span<const PagePart> data) {
  std::string elements;
  for (const auto& [name, bytes] : data) {
    if (bytes.size() > kMaxPartBytes) {
      return absl::InvalidArgumentError(
          "the page would be too large for a browser: lower --max-events, or choose --steps");
    }
    absl::StrAppend(&elements, R"(<script type="text/plain" id=")", name, R"(-data">)",
                    absl::Base64Escape(Gzip(bytes)), "</script>\n");
  }
  // The scripts stay modules. An import map finds each by its name, so nothing bundles them.
  absl::string_view html;
  std::string style;
  std::vector<std::string> modules;
  for (const auto& [name, bytes] : PageFiles()) {
    if (name == "index.html") html = bytes;
    if (absl::EndsWith(name, ".css")) absl::StrAppend(&style, bytes);
    if (!absl::EndsWith(name, ".js")) continue;
    modules.push_back(
        absl::StrCat(R"("brick/)", name, R"(": "data:text/javascript;charset=utf-8;base64,)",
                     absl::Base64Escape(absl::StrCat(bytes, "//# sourceURL=", name)), "\""));
  }
  return absl::StrReplaceAll(
      html, {{"<!-- style -->", absl::StrCat("<style>\n", style, "</style>")},
             {"<!-- modules -->", absl::StrCat(R"(<script type="importmap">{"imports": {)",
                                               absl::StrJoin(modules, ",\n"), "}}</script>")},
             {"<!-- data -->", elements}});
}

}  // namespace brick::cli

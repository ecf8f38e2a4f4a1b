#include "collector/base/utf8.h"

#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>

namespace brick {

[[gnu::flatten]] std::string ValidUtf8(absl::string_view bytes) {
  std::string text;
  size_t copied = 0;
  for (size_t next = 0; next < bytes.size();) {
    rapidjson::MemoryStream stream(&bytes[next], bytes.size() - next);
    if (unsigned code = 0; rapidjson::UTF8<>::Decode(stream, &code)) {
      next += stream.Tell();
    } else {
      text.append(&bytes[copied], next - copied).append("\xef\xbf\xbd");
      copied = ++next;
    }
  }
  text.append(bytes.data() + copied, bytes.size() - copied);
  return text;
}

}  // namespace brick

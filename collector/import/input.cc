#include "collector/import/input.h"

#include <fcntl.h>
#include <zlib.h>

#include <algorithm>
#include <utility>

namespace brick {
namespace {

constexpr unsigned kBufferBytes = 256 << 10;
// Real traces unpack to 10 to 40 times their size.
constexpr uint64_t kMaxRatio = 250;
constexpr uint64_t kAlwaysUnpackedBytes = 256 << 20;

}  // namespace

absl::StatusOr<Input> Input::Open(const File& file, OnProgress on_progress) {
  gzFile stream = gzdopen(fcntl(file.fd(), F_DUPFD_CLOEXEC, 0), "rb");
  if (stream == nullptr) return SystemError("cannot read it");
  gzbuffer(stream, kBufferBytes / 2);
  Input input(stream);
  input.file_bytes_ = file.size();
  input.on_progress_ = std::move(on_progress);
  return input;
}

Input::Input(gzFile_s* stream)
    : stream_(stream, gzclose), buffer_(kBufferBytes), next_(buffer_.data()), end_(next_) {
  Refill();
}

void Input::Refill() {
  passed_bytes_ = Tell();
  if (file_bytes_ > 0 && passed_bytes_ > kAlwaysUnpackedBytes &&
      passed_bytes_ / kMaxRatio > static_cast<uint64_t>(gzoffset(stream_.get())))
    is_bomb_ = true;
  const auto size = static_cast<size_t>(
      is_bomb_ ? 0 : std::max(0, gzread(stream_.get(), buffer_.data(), kBufferBytes)));
  next_ = buffer_.data();
  end_ = next_ + size;
  if (on_progress_ && file_bytes_ > 0) {
    on_progress_(static_cast<double>(gzoffset(stream_.get())) / static_cast<double>(file_bytes_));
  }
}

bool Input::is_compressed() const { return gzdirect(stream_.get()) == 0; }

std::string Input::error() const {
  if (is_bomb_) {
    return "it unpacks to over " + std::to_string(kMaxRatio) +
           " times its size. If that is right, unpack it first";
  }
  int code = Z_OK;
  const std::string message = gzerror(stream_.get(), &code);
  // zlib puts "<fd:3>: " in front.
  return code == Z_OK ? "" : message.substr(message.find(' ') + 1);
}

}  // namespace brick

#include "collector/import/input.h"

#include <fcntl.h>
#include <zlib.h>

#include <algorithm>
#include <utility>

namespace brick {
namespace {

constexpr unsigned kBufferBytes = 256 << 10;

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
  const auto size =
      static_cast<size_t>(std::max(0, gzread(stream_.get(), buffer_.data(), kBufferBytes)));
  next_ = buffer_.data();
  end_ = next_ + size;
  if (on_progress_ && file_bytes_ > 0) {
    on_progress_(static_cast<double>(gzoffset(stream_.get())) / static_cast<double>(file_bytes_));
  }
}

bool Input::is_compressed() const { return gzdirect(stream_.get()) == 0; }

std::string Input::error() const {
  int code = Z_OK;
  const std::string message = gzerror(stream_.get(), &code);
  // zlib puts "<fd:3>: " in front.
  return code == Z_OK ? "" : message.substr(message.find(' ') + 1);
}

}  // namespace brick

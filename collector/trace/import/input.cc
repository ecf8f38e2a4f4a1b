#include "collector/trace/import/input.h"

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

bool IsBomb(uint64_t packed_bytes, uint64_t unpacked_bytes) {
  return unpacked_bytes > kAlwaysUnpackedBytes && unpacked_bytes / kMaxRatio > packed_bytes;
}

std::string BombError() {
  return "it unpacks to over " + std::to_string(kMaxRatio) +
         " times its size. If that is right, unpack it first";
}

absl::StatusOr<Input> Input::Open(const File& file, OnProgress on_progress) {
  gzFile stream = gzdopen(fcntl(file.fd(), F_DUPFD_CLOEXEC, 0), "rb");
  if (stream == nullptr) return SystemError("cannot read it");
  gzbuffer(stream, kBufferBytes / 2);
  return Input(stream, file.size(), std::move(on_progress));
}

Input::Input(gzFile_s* stream, uint64_t file_bytes, OnProgress on_progress)
    : stream_(stream, gzclose),
      buffer_(kBufferBytes),
      file_bytes_(file_bytes),
      is_compressed_(gzdirect(stream) == 0),
      on_progress_(std::move(on_progress)) {
  Refill();
}

void Input::Refill() {
  gzFile_s* const stream = stream_.get();
  passed_bytes_ += static_cast<size_t>(end_ - buffer_.data());
  next_ = end_ = buffer_.data();
  if (file_bytes_ > 0 &&
      IsBomb(static_cast<uint64_t>(gzoffset(stream)), static_cast<uint64_t>(gztell(stream)))) {
    is_bomb_ = true;
    error_ = BombError();
    return;
  }
  end_ += std::max(0, gzread(stream, buffer_.data(), kBufferBytes));
  int code = Z_OK;
  const std::string message = gzerror(stream, &code);
  // zlib puts "<fd:3>: " in front.
  if (code != Z_OK) error_ = message.substr(message.find(' ') + 1);
  if (on_progress_ && file_bytes_ > 0)
    on_progress_(static_cast<double>(gzoffset(stream)) / static_cast<double>(file_bytes_));
}

}  // namespace brick

// The user's terminal, through ncurses. It is put back as it was however the process ends, and
// while the process is suspended. There can be one at a time.
#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "cli/top/key.h"
#include "cli/top/line.h"

namespace brick::cli::top {

class Terminal {
 public:
  struct Input {
    std::vector<Key> keys;
    bool has_hung_up = false;
  };

  // Fails, and changes nothing, if the terminal cannot show a full screen or has no keyboard.
  static absl::StatusOr<std::unique_ptr<Terminal>> Open();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  // Returns at a key, a resize, a Wake or the timeout. It does not return from a signal that ends
  // the process.
  Input Wait(std::chrono::milliseconds timeout);
  // Any thread may call it.
  static void Wake();

  void Draw(const Lines& screen) const;
  static int width();
  static int height();
  // What the user should know about how it was opened, if anything.
  const std::string& note() const { return note_; }

 private:
  Terminal() = default;

  int keyboard_fd_ = -1;
  bool has_colour_ = false;
  std::string note_;
};

}  // namespace brick::cli::top

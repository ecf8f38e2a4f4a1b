// Whether capture is paused, which the program and `brickctl start` and `stop` may both change.
//
// One side makes the changes at a time. Until CUPTI is loaded that is the relay: only ranges are
// recorded, the relay leaves them out by itself, and the host has no thread of ours to ask. From
// then on it is the host, whose flush thread serves the relay's requests.
#pragma once

#include <atomic>
#include <cstdint>

namespace brick::ring {

class PauseState {
 public:
  // By an order, or because the program's own profiler has CUPTI.
  bool paused() const { return (word_.load(std::memory_order_relaxed) & (kPaused | kAside)) != 0; }
  bool is_aside() const { return (word_ & kAside) != 0; }

  // For the host. Set returns whether it made a change.
  void TakeOver() { word_ |= kHostsTurn; }
  bool Set(bool paused) { return Change(paused, 0); }
  void SetAside(bool aside) { aside ? word_ |= kAside : word_ &= ~kAside; }
  template <typename Obey>
  void Serve(Obey obey) {
    const uint32_t request = request_;
    if (request == answer_) return;
    obey(/*paused=*/request % 2 == 1);
    answer_ = request;
  }

  // For the relay. Returns whether it has made a change itself.
  bool Request(bool paused) {
    if (Change(paused, kHostsTurn)) return true;
    if ((word_ & kHostsTurn) != 0) request_ = (request_ | 1) + (paused ? 2 : 1);
    return false;
  }
  bool IsAnswered() const { return answer_ == request_; }

 private:
  static constexpr uint32_t kHostsTurn = 1;
  static constexpr uint32_t kPaused = 2;
  static constexpr uint32_t kAside = 4;

  static bool IsPaused(uint32_t word) { return (word & kPaused) != 0; }

  bool Change(bool paused, uint32_t unless) {
    for (uint32_t word = word_; IsPaused(word) != paused && (word & unless) == 0;) {
      if (word_.compare_exchange_weak(word, word ^ kPaused)) return true;
    }
    return false;
  }

  std::atomic<uint32_t> word_;
  // Odd asks for a pause. A request is served once, so the program's later calls stand.
  std::atomic<uint32_t> request_;
  std::atomic<uint32_t> answer_;
};

}  // namespace brick::ring

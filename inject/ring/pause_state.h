// Whether capture is paused, which the program and `brickctl start` and `stop` may both change.
//
// One side makes the changes at a time. Until CUPTI is loaded that is the relay: only ranges are
// recorded, the relay leaves them out by itself, and the host has no thread of ours to ask. From
// then on it is the host, whose flush thread serves the relay's requests.
//
// A rest between the windows of a duty cycle is a pause to the host, but the relay alone asks for
// it.
#pragma once

#include <atomic>
#include <cstdint>

namespace brick::ring {

class PauseState {
 public:
  // By an order, or because the program's own profiler has CUPTI.
  bool paused() const { return (word_.load(std::memory_order_relaxed) & (kPaused | kAside)) != 0; }
  bool is_resting() const { return (word_.load(std::memory_order_relaxed) & kResting) != 0; }
  bool is_aside() const { return (word_ & kAside) != 0; }

  // For the host. Set returns whether it made a change.
  void TakeOver() { word_ |= kHostsTurn; }
  bool Set(bool paused) { return Change(paused, 0); }
  void SetAside(bool aside) { aside ? word_ |= kAside : word_ &= ~kAside; }
  // `follow` switches CUPTI to the new state.
  template <typename Follow>
  void ServeRest(Follow follow) {
    const bool wants_rest = wants_rest_;
    if (wants_rest == has_rest_) return;
    wants_rest ? word_ |= kResting : word_ &= ~kResting;
    follow();
    has_rest_ = wants_rest;
  }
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
  // Returns whether the host has obeyed.
  bool RequestRest(bool rest) { return (wants_rest_ = rest) == has_rest_; }

 private:
  static constexpr uint32_t kHostsTurn = 1;
  static constexpr uint32_t kPaused = 2;
  static constexpr uint32_t kAside = 4;
  static constexpr uint32_t kResting = 8;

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
  std::atomic<bool> wants_rest_;
  std::atomic<bool> has_rest_;
};

}  // namespace brick::ring

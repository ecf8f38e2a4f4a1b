// The buffers that the client lends, and the rules by which they come back.
#pragma once

#include <cupti.h>

#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "tests/sim/cupti/records.h"

namespace sim {

// Held in every CUPTI call and while a buffer is requested, but not while one is delivered.
std::recursive_mutex& CuptiLock();

class Buffers {
 public:
  enum class Which { kFullAndComplete, kComplete, kAll };

  // These four need CuptiLock.
  void Register(CUpti_BuffersCallbackRequestFunc request,
                CUpti_BuffersCallbackCompleteFunc complete);
  bool registered() const { return request_ != nullptr; }
  void Append(const Record& record);
  size_t& dropped() { return dropped_; }

  // One unfinished record withholds its buffer, unless all are asked for. Then its end is 0.
  void Deliver(Which which);

  // With the keep_buffer option: what CUPTI's own teardown may do.
  void WriteToKeptBuffer();

 private:
  struct Entry {
    size_t offset;
    size_t size;
    size_t end_offset;
    int64_t done_ns;
  };
  struct Buffer {
    uint8_t* data = nullptr;
    size_t capacity = 0;
    size_t max_records = 0;
    size_t used = 0;
    std::thread::id thread;
    CUpti_BuffersCallbackCompleteFunc lender = nullptr;
    bool full = false;
    int64_t done_ns = 0;
    std::vector<Entry> entries;
  };

  bool Borrow(Buffer& buffer);
  static void Finish(Buffer& buffer, int64_t now_ns);

  CUpti_BuffersCallbackRequestFunc request_ = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete_ = nullptr;
  std::list<Buffer> buffers_;
  std::map<std::thread::id, Buffer*> filling_;
  std::set<uint8_t*> borrowed_;
  Buffer kept_;
  size_t dropped_ = 0;
  std::mutex delivery_mutex_;
};

}  // namespace sim

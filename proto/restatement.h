// What a reader that starts in the middle of a stream needs from the batches before.
#pragma once

#include <vector>

#include "run.pb.h"

namespace brick {

// A writer repeats these batches in each new segment, and a relay on each new connection.
// Nothing is decompressed: the frames are kept as they came.
class Restatement {
 public:
  void Observe(const v1::Batch& batch);
  std::vector<v1::Batch> Batches() const;

 private:
  v1::Batch head_;  // The stream, its current dictionary's number and its process.
  std::vector<std::string> definitions_;
  std::vector<std::string> details_;
  size_t detail_bytes_ = 0;
};

}  // namespace brick

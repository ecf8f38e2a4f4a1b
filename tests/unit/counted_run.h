#pragma once

#include <fcntl.h>

#include <atomic>
#include <memory>

#include "collector/trace/chunks.h"
#include "collector/trace/import/open_trace.h"

namespace brick {

// The run in run.pb, with a count of the chunks that have been read from it.
struct CountedRun {
  const File file = File::Open("run.pb", O_RDONLY).value();
  std::atomic<size_t> reads = 0;
  const RunReader run{
      OpenTrace("run.pb").value().index(),
      [this](ChunkPlace place) {
        ++reads;
        return std::make_shared<const v1::Chunk>(ReadChunk(file, place.offset).value().chunk);
      },
      {"run.pb"}};
};

}  // namespace brick

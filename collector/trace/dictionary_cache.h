// Keeps a run's dictionaries from one reading to the next.
//
// A report reads several small parts of a long run. Where each step has a name of its own, nearly
// every batch adds to the dictionary, so loading it would take longer than reading the part.
#pragma once

#include <absl/functional/function_ref.h>

#include <map>
#include <memory>
#include <mutex>
#include <tuple>

#include "collector/trace/model/dictionary.h"
#include "collector/trace/run_index.h"

namespace brick {

struct LoadedDictionary {
  std::shared_ptr<Dictionary> dictionary = std::make_shared<Dictionary>();
  size_t chunks = 0;       // How many of its chunks of definitions have been read,
  size_t undecodable = 0;  // and how many of those could not be decoded.
  size_t bytes = 0;        // Of the definitions, uncompressed.
};

class DictionaryCache {
 public:
  // For a dictionary that will get no more definitions. Any thread may call it. Once the cache is
  // full, other dictionaries are loaded each time.
  LoadedDictionary Get(const IndexedDictionary& indexed,
                       absl::FunctionRef<LoadedDictionary()> load);

 private:
  std::mutex mutex_;
  // By the file and offset of the first chunk, and the number of chunks.
  std::map<std::tuple<size_t, uint64_t, size_t>, LoadedDictionary> kept_;
  size_t bytes_ = 0;
};

}  // namespace brick

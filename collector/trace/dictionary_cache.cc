#include "collector/trace/dictionary_cache.h"

namespace brick {
namespace {

// This counts encoded definitions, which take several times as much memory once loaded.
constexpr size_t kMostCachedBytes = 4 << 20;

}  // namespace

LoadedDictionary DictionaryCache::Get(const IndexedDictionary& indexed,
                                      absl::FunctionRef<LoadedDictionary()> load) {
  if (indexed.definitions.empty()) return {};
  const ChunkPlace first = indexed.definitions.front();
  const std::tuple key(first.file, first.offset, indexed.definitions.size());
  const std::lock_guard lock(mutex_);
  if (const auto known = kept_.find(key); known != kept_.end()) return known->second;
  LoadedDictionary loaded = load();
  if (bytes_ + loaded.bytes > kMostCachedBytes) return loaded;
  bytes_ += loaded.bytes;
  return kept_[key] = loaded;
}

}  // namespace brick

// Reads modules, symbols and source files on a thread of its own, so that the ring never waits for
// them.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "collector/code/code_catalog.h"
#include "collector/code/source_files.h"
#include "collector/code/symbolizer.h"
#include "collector/trace/model/batch_builder.h"
#include "inject/ring/layout.h"
#include "inject/ring/records.h"

namespace brick::relay {

// Requests are done in their order. It is never destroyed, as the relay leaves through _exit.
class DetailWorker {
 public:
  DetailWorker(ring::Header& header, std::span<char> spool);

  void AddObject(const code::LoadedObject& object);
  void AddImage(const ring::Image& image, std::string path);
  void Unload(uint32_t module);
  void FindKernel(std::string name, uint32_t module);
  // For a function with no name, which may be a new library's kernel of a name that is known.
  void FindKernelsAgain();
  void Symbolize(uint32_t id, code::RawStack stack);
  // Keeps the lines of the Python module that the range is a call of, if any.
  void AddRange(absl::string_view name);
  // 90 for sm_90. Code waits a while for this, as it decides among a fatbin's entries.
  void SetArch(uint32_t arch);

  void MoveResultsTo(BatchBuilder& builder);
  // Waits for what was asked. The exiting host waits too, so past a limit kernels are no longer
  // searched for and stacks get only offsets. Returns false if even that did not end it.
  bool Finish();

 private:
  using Result = std::function<void(DetailsWriter&)>;

  void Enqueue(std::function<void()> request);
  void Run();
  void Deliver(Result result);
  void DeliverSource();
  code::CodeCatalog& Catalog();
  std::shared_ptr<const code::MappedFile> Map(const ring::Image& image, const std::string& path);
  code::CodeCatalog::Module Read(const ring::Image& image, const std::string& path,
                                 std::shared_ptr<const code::MappedFile> file);
  void Describe(const std::string& name, uint32_t module);

  ring::Header& header_;
  std::span<char> spool_;
  const bool with_source_;
  std::atomic<bool> may_search_ = true;
  std::atomic<bool> may_read_symbols_ = true;

  // The caller's own, by path and build id.
  absl::flat_hash_map<std::pair<std::string, std::string>, std::weak_ptr<const code::MappedFile>>
      files_;
  absl::flat_hash_set<std::string> module_sources_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> requests_;  // The first is being done.
  std::vector<Result> results_;
  uint32_t arch_ = 0;
  bool finishing_ = false;

  // The worker's own.
  std::optional<code::CodeCatalog> catalog_;
  std::vector<code::LoadedObject> objects_for_catalog_;
  bool has_new_objects_ = false;
  std::set<std::string> found_by_name_;
  code::Symbolizer symbolizer_;
  code::SourceFiles sources_;
  absl::flat_hash_set<std::string> delivered_ptx_;
};

}  // namespace brick::relay

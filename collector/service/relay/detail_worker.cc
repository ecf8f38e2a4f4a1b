#include "collector/service/relay/detail_worker.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <utility>

#include "collector/code/bytes.h"
#include "collector/code/elf_file.h"
#include "collector/code/module_source.h"
#include "collector/code/ptx_lines.h"
#include "collector/trace/model/compression.h"
#include "collector/trace/model/range_name.h"
#include "collector/trace/model/user_code.h"

namespace brick::relay {
namespace {

using namespace std::chrono_literals;

// CUPTI describes the devices at its first flush.
constexpr auto kArchWait = 500ms;
// Once the host is exiting.
constexpr auto kSearchWait = 2s;
constexpr auto kSymbolWait = 5s;
constexpr auto kLongestWait = 7s;
constexpr auto kProgressPeriod = 100ms;
constexpr int kNiceness = 10;
constexpr uint32_t kContextLines = 3;
constexpr size_t kMaxFoundByName = 1024;
constexpr size_t kMaxModules = 1 << 14;

}  // namespace

DetailWorker::DetailWorker(ring::Header& header, std::span<char> spool)
    : header_(header), spool_(spool), with_source_(header.host.with_source) {
  std::thread([this] { Run(); }).detach();
}

void DetailWorker::Enqueue(std::function<void()> request) {
  const std::lock_guard lock(mutex_);
  requests_.push_back(std::move(request));
  changed_.notify_all();
}

void DetailWorker::Run() {
  setpriority(PRIO_PROCESS, static_cast<id_t>(gettid()), kNiceness);
  std::unique_lock lock(mutex_);
  for (;; changed_.notify_all()) {
    changed_.wait(lock, [&] { return !requests_.empty(); });
    const std::function<void()> request = std::move(requests_.front());
    lock.unlock();
    try {
      request();
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
      // That one detail stays unknown.
    }
    lock.lock();
    requests_.pop_front();
  }
}

void DetailWorker::Deliver(Result result) {
  const std::lock_guard lock(mutex_);
  results_.push_back(std::move(result));
}

void DetailWorker::MoveResultsTo(BatchBuilder& builder) {
  std::unique_lock lock(mutex_);
  const std::vector<Result> results = std::exchange(results_, {});
  lock.unlock();
  for (const Result& result : results) {
    result(builder.details());
    builder.CutIfFull();
  }
}

bool DetailWorker::Finish() {
  std::unique_lock lock(mutex_);
  finishing_ = true;
  changed_.notify_all();
  const auto start = std::chrono::steady_clock::now();
  while (!changed_.wait_for(lock, kProgressPeriod, [&] { return requests_.empty(); })) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > kLongestWait) return false;
    may_search_ = waited < kSearchWait;
    may_read_symbols_ = waited < kSymbolWait;
    ++header_.relay_progress;
  }
  return true;
}

void DetailWorker::SetArch(uint32_t arch) {
  const std::lock_guard lock(mutex_);
  if (arch_ == 0) arch_ = arch;
  changed_.notify_all();
}

code::CodeCatalog& DetailWorker::Catalog() {
  if (!catalog_) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kArchWait, [&] { return arch_ != 0 || finishing_; });
    catalog_.emplace(arch_, [this] { return !may_search_; });
  }
  for (code::LoadedObject& object : std::exchange(objects_for_catalog_, {})) {
    catalog_->AddObject(std::move(object.path), std::move(object.build_id));
  }
  return *catalog_;
}

void DetailWorker::AddObject(const code::LoadedObject& object) {
  Enqueue([this, object] {
    symbolizer_.AddObject(object);
    objects_for_catalog_.push_back(object);
    has_new_objects_ = true;
  });
}

// At once, before the file can be replaced or deleted.
std::shared_ptr<const code::MappedFile> DetailWorker::Map(const ring::Image& image,
                                                          const std::string& path) {
  if (image.in_spool || image.bytes == 0) return nullptr;
  const std::string build_id(image.build_id.data(), image.build_id.size());
  std::weak_ptr<const code::MappedFile>& known = files_[{path, build_id}];
  std::shared_ptr<const code::MappedFile> file = known.lock();
  if (file != nullptr && (image.build_id != ring::BuildId{} || file->IsCurrent())) return file;
  file = code::MappedFile::Open(path);
  if (file == nullptr || !code::ElfFile(file->bytes()).HasBuildId(build_id)) return nullptr;
  known = file;
  return file;
}

code::CodeCatalog::Module DetailWorker::Read(const ring::Image& image, const std::string& path,
                                             std::shared_ptr<const code::MappedFile> file) {
  code::CodeCatalog::Module module{.image = nullptr, .file = path};
  const uint32_t arch = Catalog().arch();
  if (image.bytes == 0) return module;
  if (image.in_spool) {
    const absl::string_view copy = code::Slice({spool_.data(), spool_.size()},
                                               image.position % ring::kSpoolBytes, image.bytes);
    module.image = std::make_shared<code::Image>(copy, arch);
    madvise(const_cast<char*>(copy.data()), ring::SpoolRoundUp(copy.size()), MADV_REMOVE);
    header_.spool_released = image.position + ring::SpoolRoundUp(copy.size());
    return module;
  }
  if (file == nullptr) return module;
  module.file_modified_s = file->modified_s();
  const absl::string_view bytes = code::Slice(file->bytes(), image.position, image.bytes);
  module.image = std::make_shared<code::Image>(std::move(file), bytes, arch);
  return module;
}

void DetailWorker::AddImage(const ring::Image& image, std::string path) {
  auto file = Map(image, path);
  Enqueue([this, image, path = std::move(path), file = std::move(file)] {
    code::CodeCatalog::Module module = Read(image, path, file);
    if (image.role == ring::Image::Role::kLoaded)
      return Catalog().Add(image.module, std::move(module));
    if (module.image == nullptr) return;
    image.role == ring::Image::Role::kAnnounced ? Catalog().AddAnnounced(module.image)
                                                : Catalog().AddLinkInput(module.image);
  });
}

void DetailWorker::Unload(uint32_t module) {
  Enqueue([this, module] { Catalog().Unload(module); });
}

void DetailWorker::FindKernel(std::string name, uint32_t module) {
  Enqueue([this, name = std::move(name), module] { Describe(name, module); });
}

void DetailWorker::FindKernelsAgain() {
  Enqueue([this] {
    if (!std::exchange(has_new_objects_, false)) return;
    for (const std::string& name : std::exchange(found_by_name_, {})) Describe(name, 0);
  });
}

void DetailWorker::Describe(const std::string& name, uint32_t module) {
  code::FoundCode found = Catalog().Find(name, module);
  if (found.ptx && found.ptx->text.size() > code::kMaxKernelPtxBytes) {
    found.ptx.reset();
    found.no_ptx = "its PTX is too large to keep";
  }
  if (found.ptx && module == 0 && found_by_name_.size() < kMaxFoundByName)
    found_by_name_.insert(name);
  v1::KernelCode kernel;
  kernel.set_name(name);
  kernel.set_module(module);
  kernel.set_ptx_hash(found.ptx ? found.ptx->hash : "");
  kernel.set_cubin_hash(found.cubin_hash);
  kernel.set_no_ptx(found.no_ptx);
  kernel.set_file(found.file);
  if (found.ptx && delivered_ptx_.insert(found.ptx->hash).second) {
    const code::PtxListing listing = code::PtxListing::Parse(found.ptx->text, name);
    sources_.Want(listing.definition.file, listing.definition.line, kContextLines,
                  found.file_modified_s);
    for (const code::PtxLine& line : listing.lines) {
      for (const code::SourcePlace* place : {&line.source, &line.own_source})
        sources_.Want(place->file, place->line, 0, found.file_modified_s);
    }
    DeliverSource();
    v1::Ptx ptx;
    ptx.set_text(std::move(found.ptx->text));
    v1::Code code;
    code.set_hash(found.ptx->hash);
    code.set_content(Compress(ptx));
    Deliver([code = std::move(code)](DetailsWriter& details) { details.AddCode(code); });
  }
  Deliver([kernel](DetailsWriter& details) { details.AddKernel(kernel); });
}

void DetailWorker::Symbolize(uint32_t id, code::RawStack stack) {
  Enqueue([this, id, stack = std::move(stack)] {
    std::vector<v1::Frame> frames = symbolizer_.Symbolize(stack, may_read_symbols_);
    for (const v1::Frame& frame : frames) {
      if (frame.python() && !IsUserCode(frame)) continue;
      sources_.Want(frame.file(), frame.line(), kContextLines,
                    symbolizer_.ModifiedSeconds(frame.object()));
    }
    DeliverSource();
    Deliver([id, frames = std::move(frames)](DetailsWriter& details) {
      std::vector<uint32_t> ids;
      ids.reserve(frames.size());
      for (const v1::Frame& frame : frames) ids.push_back(details.FrameId(frame));
      details.AddStack(id, ids);
    });
  });
}

void DetailWorker::AddRange(absl::string_view name) {
  const absl::string_view field = RangeName(name)[Attribute::kSource];
  if (field.empty() || module_sources_.contains(field) || module_sources_.size() == kMaxModules)
    return;
  module_sources_.emplace(field);
  const std::optional<code::ModuleSource> source = code::ModuleSource::Parse(field);
  if (!source) return;
  Enqueue([this, module = *source] {
    sources_.Want(module.file, module.line, kContextLines, 0);
    DeliverSource();
  });
}

void DetailWorker::DeliverSource() {
  if (!with_source_) return;
  for (v1::SourceLines& lines : sources_.Take()) {
    Deliver([lines = std::move(lines)](DetailsWriter& details) { details.AddSource(lines); });
  }
}

}  // namespace brick::relay

#include "collector/code/code_catalog.h"

#include <algorithm>
#include <utility>

#include "collector/code/elf_file.h"

namespace brick::code {
namespace {

constexpr size_t kMaxUnloaded = 64;
constexpr size_t kMaxAnnounced = 4096;
// A template's kernel is in every file that uses it. This many are checked to agree.
constexpr size_t kMaxCompared = 4;
constexpr size_t kSmallBytes = 4 << 20;

}  // namespace

void CodeCatalog::Add(uint32_t number, Module module) {
  module.link_inputs = std::exchange(link_inputs_, {});
  loaded_[number] = std::move(module);
}

void CodeCatalog::AddLinkInput(std::shared_ptr<Image> ptx) {
  if (link_inputs_.size() < kMaxUnloaded) link_inputs_.push_back(std::move(ptx));
}

void CodeCatalog::AddAnnounced(std::shared_ptr<Image> cubin) {
  announced_.push_front(std::move(cubin));
  if (announced_.size() > kMaxAnnounced) announced_.pop_back();
}

void CodeCatalog::AddObject(std::string path, std::string build_id) {
  const auto is_same = [&](const Object& other) {
    return other.path == path && other.build_id == build_id;
  };
  if (std::ranges::any_of(objects_, is_same)) return;
  objects_.push_back({std::move(path), std::move(build_id)});
}

void CodeCatalog::Unload(uint32_t number) {
  if (auto module = loaded_.extract(number)) unloaded_.push_front(std::move(module.mapped()));
  if (unloaded_.size() > kMaxUnloaded) unloaded_.pop_back();
}

CodeCatalog::Object& CodeCatalog::Opened(Object& object) const {
  if (std::exchange(object.is_open, true)) return object;
  const std::shared_ptr<const MappedFile> file = MappedFile::Open(object.path);
  if (file == nullptr) return object;
  const ElfFile elf(file->bytes());
  for (const auto& [name, modules] :
       {std::pair{".nv_fatbin", &object.modules}, {"__nv_relfatbin", &object.relocatable}}) {
    const ElfFile::Section* section = elf.Find(name);
    if (section == nullptr || !elf.HasBuildId(object.build_id)) continue;
    for (const absl::string_view fatbin :
         SplitFatbins(section->bytes, [&] { file->DropPages(); })) {
      modules->push_back(
          {std::make_shared<Image>(file, fatbin, arch_), object.path, file->modified_s()});
    }
  }
  return object;
}

CodeCatalog::Object* CodeCatalog::ObjectAt(const std::string& path) {
  const auto object = std::find_if(objects_.rbegin(), objects_.rend(),
                                   [&](const Object& other) { return other.path == path; });
  return object != objects_.rend() ? &*object : nullptr;
}

bool CodeCatalog::MayHold(Object& object, const std::string& kernel) {
  if (!std::exchange(object.is_indexed, true)) {
    const std::shared_ptr<const MappedFile> file = MappedFile::Open(object.path);
    if (file == nullptr) return true;
    const ElfFile elf(file->bytes());
    const ElfFile::Section* code = elf.Find(".nv_fatbin");
    if (code != nullptr && code->bytes.size() >= kSmallBytes) object.names.emplace(*file);
  }
  return !object.names || object.names->Has(kernel);
}

std::optional<KernelPtx> CodeCatalog::RelocatablePtx(const std::string& file,
                                                     const std::string& kernel) {
  Object* object = ObjectAt(file);
  if (object == nullptr) return std::nullopt;
  for (const Module& module : Opened(*object).relocatable) {
    if (!gives_up_() && module.image->HasPtxFor(kernel)) return module.image->Ptx(kernel);
  }
  return std::nullopt;
}

// The matches of the first group that has any: the loaded modules, the unloaded, then the files.
// After a match only small files are searched for another, as a large one takes seconds.
std::vector<const CodeCatalog::Module*> CodeCatalog::Search(const std::string& kernel,
                                                            const Test& test) {
  std::vector<const Module*> found;
  const auto consider = [&](const Module& module) {
    if (module.image == nullptr || found.size() == kMaxCompared || gives_up_()) return;
    if (test(*module.image)) found.push_back(&module);
    has_met_damage_ = has_met_damage_ || module.image->is_damaged();
  };
  const auto consider_loaded = [&](const Module& module) {
    Object* object = ObjectAt(module.file);
    if (object == nullptr || MayHold(*object, kernel)) consider(module);
  };
  for (const auto& [number, module] : loaded_) consider_loaded(module);
  if (found.empty()) std::ranges::for_each(unloaded_, consider_loaded);
  if (!found.empty()) return found;
  for (Object& object : objects_) {
    if (gives_up_()) break;
    if (!MayHold(object, kernel)) continue;
    size_t bytes = 0;
    for (const Module& module : Opened(object).modules) bytes += module.image->size();
    if (found.empty() || bytes < kSmallBytes) std::ranges::for_each(object.modules, consider);
  }
  return found;
}

FoundCode CodeCatalog::FindIn(const Module& module, const std::string& kernel) {
  FoundCode code{.file = module.file, .file_modified_s = module.file_modified_s};
  if (module.image == nullptr) {
    code.no_ptx = "its module could not be read";
    return code;
  }
  const bool has_ptx_entry = module.image->HasPtxFor(kernel);
  if (!has_ptx_entry) code.ptx = RelocatablePtx(module.file, kernel);
  if (!code.ptx) code.ptx = module.image->Ptx(kernel);
  // If no cubin fits this GPU, the driver has compiled the PTX.
  code.cubin_hash = module.image->CubinHash(kernel, /*any_arch=*/!has_ptx_entry);
  for (const std::shared_ptr<Image>& input : module.link_inputs) {
    if (!code.ptx) code.ptx = input->Ptx(kernel);
  }
  if (code.ptx) return code;
  code.no_ptx = module.image->is_damaged() ? "its module is truncated or corrupt"
                : code.cubin_hash.empty()  ? "its module has no code under this name"
                                           : "it was built without PTX";
  return code;
}

FoundCode CodeCatalog::FindAmong(const std::vector<const Module*>& modules,
                                 const std::string& kernel) {
  FoundCode code = FindIn(*modules.front(), kernel);
  for (size_t i = 1; i < modules.size(); ++i) {
    const FoundCode other = FindIn(*modules[i], kernel);
    if (code.ptx.has_value() != other.ptx.has_value() ||
        (code.ptx && code.ptx->hash != other.ptx->hash)) {
      return {.no_ptx = "several modules have a kernel of this name, and its own is not known"};
    }
    if (code.cubin_hash != other.cubin_hash) code.cubin_hash.clear();
  }
  return code;
}

FoundCode CodeCatalog::FindByName(const std::string& kernel) {
  // A library has thousands of fatbins. The size of the cubin that the driver took from one finds
  // it with nothing decompressed.
  const auto announced = std::ranges::find_if(
      announced_, [&](const auto& cubin) { return cubin->HasCubinFor(kernel, true); });
  const Image* cubin = announced != announced_.end() ? announced->get() : nullptr;
  const std::vector<Test> tests = {
      [&](Image& image) {
        return cubin != nullptr && image.HasCubinOfSize(cubin->size()) &&
               image.HasCubinFor(kernel, true);
      },
      [&](Image& image) { return cubin == nullptr && image.CanRun(kernel); },
      [&](Image& image) { return image.HasPtxFor(kernel); },
      [&](Image& image) { return cubin == nullptr && image.HasCubinFor(kernel, true); },
  };
  for (const Test& test : tests) {
    const std::vector<const Module*> modules = Search(kernel, test);
    if (!modules.empty()) return FindAmong(modules, kernel);
  }
  const bool gave_up = gives_up_();
  FoundCode code = cubin != nullptr ? FindIn({*announced}, kernel) : FoundCode{};
  if (code.ptx || (cubin != nullptr && !gave_up)) return code;
  code.no_ptx = gave_up           ? "the program ended before its code was found"
                : has_met_damage_ ? "it is in no intact module, and one is truncated or corrupt"
                                  : "it is in no module that was seen to load";
  return code;
}

FoundCode CodeCatalog::Find(const std::string& kernel, uint32_t module) {
  const auto known = loaded_.find(module);
  return known != loaded_.end() ? FindIn(known->second, kernel) : FindByName(kernel);
}

}  // namespace brick::code

// The GPU code that a process has loaded, and which of it a kernel came from.
//
// A module is an Image (image.h): a fatbin, a cubin or PTX text. A launch that names its module
// gets its PTX from there. Otherwise the kernel's name is searched for in the loaded modules, and
// in the
// `.nv_fatbin` sections of the program and its libraries. A library has thousands of fatbins, so
// the cheapest tests come first. The rest of this folder turns host addresses into source lines
// (symbolizer.h).
#pragma once

#include <absl/strings/string_view.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collector/code/image.h"
#include "collector/code/name_index.h"

namespace brick::code {

struct FoundCode {
  std::optional<KernelPtx> ptx = {};
  std::string cubin_hash = {};
  std::string no_ptx = {};  // The reason.
  std::string file = {};
  int64_t file_modified_s = 0;  // 0 if unknown.
};

class CodeCatalog {
 public:
  struct Module {
    std::shared_ptr<Image> image;  // Null if it could not be had.
    std::string file = {};
    int64_t file_modified_s = 0;
    std::vector<std::shared_ptr<Image>> link_inputs = {};
  };

  // A search by name ends early when `gives_up` says so.
  CodeCatalog(uint32_t arch, std::function<bool()> gives_up)
      : arch_(arch), gives_up_(std::move(gives_up)) {}

  uint32_t arch() const { return arch_; }

  // A module that a call loaded. It takes the link inputs added since the last one.
  void Add(uint32_t number, Module module);
  void AddLinkInput(std::shared_ptr<Image> ptx);
  // The cubin that the driver loaded lazily.
  void AddAnnounced(std::shared_ptr<Image> cubin);
  // A program or library, whose `.nv_fatbin` is searched if nothing else has a kernel.
  void AddObject(std::string path, std::string build_id);
  void Unload(uint32_t number);

  // With module 0, the name alone decides.
  FoundCode Find(const std::string& kernel, uint32_t module);

 private:
  struct Object {
    std::string path;
    std::string build_id;
    bool is_open = false;
    bool is_indexed = false;
    std::optional<NameIndex> names = {};  // Only if it has much GPU code.
    std::vector<Module> modules = {};
    // With separate compilation, the linked module has only a cubin, and these have the PTX.
    std::vector<Module> relocatable = {};
  };
  using Test = std::function<bool(Image&)>;

  FoundCode FindIn(const Module& module, const std::string& kernel);
  FoundCode FindAmong(const std::vector<const Module*>& modules, const std::string& kernel);
  FoundCode FindByName(const std::string& kernel);
  std::vector<const Module*> Search(const std::string& kernel, const Test& test);
  static bool MayHold(Object& object, const std::string& kernel);
  Object* ObjectAt(const std::string& path);
  Object& Opened(Object& object) const;
  std::optional<KernelPtx> RelocatablePtx(const std::string& file, const std::string& kernel);

  uint32_t arch_;
  std::function<bool()> gives_up_;
  std::map<uint32_t, Module> loaded_;
  std::deque<Module> unloaded_;  // The latest, since their kernels' records may still come.
  std::deque<std::shared_ptr<Image>> announced_;
  std::vector<std::shared_ptr<Image>> link_inputs_;
  std::deque<Object> objects_;
  bool has_met_damage_ = false;
};

}  // namespace brick::code

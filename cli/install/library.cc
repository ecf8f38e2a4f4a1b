#include "cli/install/library.h"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

namespace brick::cli {

namespace fs = std::filesystem;

std::string OwnPath() {
  std::error_code error;
  return fs::read_symlink("/proc/self/exe", error);
}

absl::StatusOr<std::string> FindLibrary() {
  const fs::path here = fs::path(OwnPath()).parent_path();
  for (const char* folder : {".", "../lib", "../lib64"}) {
    std::error_code error;
    const fs::path library = fs::canonical(here / folder / "libbrick.so", error);
    if (!error) return library.string();
  }
  if (absl::StatusOr<std::string> library = ResolveLibrary("libbrick.so"); library.ok())
    return library;
  return absl::NotFoundError(
      "cannot find libbrick.so beside brickctl, in ../lib or on the library path: copy it there");
}

absl::StatusOr<std::string> ResolveLibrary(const std::string& name) {
  link_map* object = nullptr;
  void* handle = dlopen(name.c_str(), RTLD_LAZY);
  if (handle == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&object)) != 0)
    return absl::NotFoundError(dlerror());
  std::error_code error;
  std::string path = fs::canonical(object->l_name, error);
  if (error) return absl::NotFoundError(object->l_name + (": " + error.message()));
  return path;
}

}  // namespace brick::cli

#include "inject/capture/stacks/python_runtime.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <string>

#include "inject/capture/stacks/objects.h"

namespace brick::capture {
namespace {

constexpr auto kLayouts = std::to_array<PythonLayout>({
    {10, 48, 24, 0, 8, 32, 24, 96, 0, 40, 104, 120, 176, 48, 72},
    {11, 56, 0, 8, 16, 32, 48, 56, 68, 72, 112, 136, 184, 48, 72},
    {12, 56, 0, 0, 0, 0, 8, 56, 70, 68, 112, 136, 192, 40, 56},
    {13, 0, 72, 0, 0, 0, 8, 56, 70, 68, 112, 136, 200, 40, 56},
    {14, 0, 72, 0, 0, 0, 8, 56, 74, 68, 112, 136, 208, 40, 56},
});

// 0 unless it is a release, such as "3.12.4". Alphas and betas change their structs.
int MinorOf(std::string_view version) {
  int minor = 0;
  if (!version.starts_with("3.") || version.find_first_of("ab") != std::string_view::npos) return 0;
  std::from_chars(version.begin() + 2, version.end(), minor);
  return minor;
}

}  // namespace

// Free-threaded and reference-tracing builds have larger object headers, and fail the last test.
bool PythonRuntime::Load(void* library, int minor) {
  layout_ = std::ranges::find(kLayouts, minor, &PythonLayout::minor);
  const auto* code_type = static_cast<const uintptr_t*>(dlsym(library, "PyCode_Type"));
  void* state = dlsym(library, "_PyRuntime");
  this_thread_ = reinterpret_cast<void* (*)()>(dlsym(library, "PyGILState_GetThisThreadState"));
  if (minor < 12)
    gil_holder_ = reinterpret_cast<void* (*)()>(dlsym(library, "_PyThreadState_UncheckedGet"));
  is_finalizing_ = reinterpret_cast<int (*)()>(
      dlsym(library, minor >= 13 ? "Py_IsFinalizing" : "_Py_IsFinalizing"));
  if (layout_ == kLayouts.end() || code_type == nullptr || state == nullptr ||
      this_thread_ == nullptr || is_finalizing_ == nullptr)
    return false;
  code_type_ = reinterpret_cast<uintptr_t>(code_type);
  state_ = reinterpret_cast<uintptr_t>(state);
  Dl_info info{};
  void* symbol = nullptr;
  if (dladdr1(state, &info, &symbol, RTLD_DL_SYMENT) != 0 && symbol != nullptr)
    state_bytes_ = static_cast<const ElfW(Sym)*>(symbol)->st_size;
  constexpr size_t kTypeWord = 1;
  constexpr size_t kBasicSizeWord = 4;
  return code_type[kTypeWord] == reinterpret_cast<uintptr_t>(dlsym(library, "PyType_Type")) &&
         code_type[kBasicSizeWord] == layout_->code_bytes;
}

void PythonRuntime::Find(Session& session) {
  static constinit std::atomic<bool> has_met_one = false;
  if (has_met_one) return;
  void* library = OpenLoaded("Py_GetVersion", "libpython3");
  const auto get_version = reinterpret_cast<const char* (*)()>(
      library != nullptr ? dlsym(library, "Py_GetVersion")
                         : dlsym(RTLD_DEFAULT, "PyPy_GetVersion"));
  if (get_version != nullptr && !has_met_one.exchange(true)) {
    const std::string_view text = get_version();
    const std::string_view version = text.substr(0, text.find(' '));
    static constinit PythonRuntime runtime;
    if (library != nullptr && runtime.Load(library, MinorOf(version))) {
      found_ = &runtime;
    } else {
      session.WriteControl(ring::Problem{},
                           "its stacks have no Python frames: they need the standard build of "
                           "CPython 3.10 to 3.14, and this is another interpreter, of version " +
                               std::string(version));
    }
  }
  dlerror();  // The host must not find our error there.
}

}  // namespace brick::capture

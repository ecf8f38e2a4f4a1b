// Steps that load modules, and launch their kernels with arguments.
#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <sstream>

#include "steps.h"
#include "tests/sim/driver/device.h"

namespace host {
namespace {

constexpr size_t kPageBytes = 4096;

std::vector<CUmodule> modules;
CUlibrary library = nullptr;  // If it is later than the modules.

void Check(CUresult result) { Expect(result == CUDA_SUCCESS, "a module's call to succeed"); }

std::string ReadFile(const std::string& path) {
  std::ostringstream bytes;
  Expect(static_cast<bool>(bytes << std::ifstream(path).rdbuf()), "a readable image");
  return bytes.str();
}

// The image ends where readable memory does, and is gone when the call has returned.
template <typename Load>
void WithImage(const std::string& image, Load load) {
  const size_t room = (image.size() / kPageBytes + 1) * kPageBytes;
  auto* pages = static_cast<char*>(
      mmap(nullptr, room + kPageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages, room, PROT_READ | PROT_WRITE);
  char* start = pages + room - image.size();
  image.copy(start, image.size());
  load(start);
  munmap(pages, room + kPageBytes);
}

// load:FILE[:bare]. Without `bare`, a zero follows the file's bytes.
void LoadModule(const Arguments& arguments) {
  library = nullptr;
  WithImage(ReadFile(arguments[0]) + std::string(arguments.words.size() > 1 ? 0 : 1, '\0'),
            [](const char* image) { Check(cuModuleLoadData(&modules.emplace_back(), image)); });
}

void LoadLibrary(const void* image) {
  Check(cuLibraryLoadData(&library, image, nullptr, nullptr, 0, nullptr, nullptr, 0));
}

// load_fatbins:LIBRARY:ADDRESS:BYTES:ANY_SYMBOL loads each fatbin of that section, as its runtime
// would.
void LoadFatbins(const Arguments& arguments) {
  void* handle = dlopen(arguments[0].c_str(), RTLD_LAZY);
  Dl_info object{};
  Expect(handle != nullptr && dladdr(dlsym(handle, arguments[3].c_str()), &object) != 0,
         "the library to open");
  const char* fatbin = static_cast<const char*>(object.dli_fbase) + arguments.Number(1);
  for (const char* end = fatbin + arguments.Number(2); fatbin < end;) {
    uint64_t body_bytes = 0;
    std::memcpy(&body_bytes, fatbin + 8, sizeof(body_bytes));
    const bool is_padding = *fatbin == 0;
    if (!is_padding) LoadLibrary(fatbin);
    fatbin += is_padding ? 8 : 16 + body_bytes;
  }
}

void AddLinkInput(const Arguments& arguments) {
  std::string ptx = ReadFile(arguments[0]);
  cuLinkAddData_v2_params parameters{};
  parameters.type = CU_JIT_INPUT_PTX;
  parameters.state = reinterpret_cast<CUlinkState>(&ptx);
  parameters.data = ptx.data();
  parameters.size = ptx.size() + 1;
  const sim::ApiCall call(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLinkAddData_v2,
                          nullptr, &parameters);
}

// Each 8 bytes of parameter N hold `first` + N.
void LaunchWith(CUfunction function, int64_t first, unsigned blocks, bool is_packed = false) {
  std::vector<std::vector<int64_t>> values;
  std::vector<void*> pointers;
  std::string buffer;
  for (const sim::Parameter& parameter : function->parameters) {
    values.emplace_back(parameter.size / sizeof(int64_t) + 1, first++);
    pointers.push_back(values.back().data());
    buffer.resize(parameter.offset);
    buffer.append(static_cast<const char*>(pointers.back()), parameter.size);
  }
  size_t size = buffer.size();
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  std::array<void*, 5> extra = {CU_LAUNCH_PARAM_BUFFER_POINTER, buffer.data(),
                                CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
  const CUlaunchConfig config{blocks, 1, 1, 128, 1, 1, 0, Stream(), nullptr, 0};
  Check(cuLaunchKernelEx(&config, function, is_packed ? nullptr : pointers.data(),
                         is_packed ? extra.data() : nullptr));
}

// sweep:NAME:SETS:BLOCKS launches with each set of arguments twice.
void Sweep(const Arguments& arguments) {
  CUfunction function = KernelWithParameters(arguments[0]);
  for (int64_t i = 0; i < 2 * arguments.Number(1); ++i) {
    LaunchWith(function, i % arguments.Number(1), static_cast<unsigned>(arguments.Number(2)));
  }
}

void RunAsFunction(const Arguments& arguments) {
  CUfunction function = nullptr;
  Check(cuKernelGetFunction(&function,
                            reinterpret_cast<CUkernel>(KernelWithParameters(arguments[0]))));
  LaunchWith(function, arguments.Number(1), 1);
}

// run_in:MODULE:NAME, where modules count from 0.
void RunIn(const Arguments& arguments) {
  CUfunction function = nullptr;
  Check(cuModuleGetFunction(&function, modules.at(static_cast<size_t>(arguments.Number(0))),
                            arguments[1].c_str()));
  LaunchWith(function, 0, 1);
}

// Opens a library, calls its `run` and closes it, unless a second word says to keep it.
void RunPlugin(const Arguments& arguments) {
  void* plugin = dlopen(arguments[0].c_str(), RTLD_NOW);
  Expect(plugin != nullptr, "the library to open");
  reinterpret_cast<void (*)()>(dlsym(plugin, "run"))();
  if (plugin != nullptr && arguments.words.size() == 1) dlclose(plugin);
}

void Unload(const Arguments& /*arguments*/) {
  Check(cuModuleUnload(modules.back()));
  modules.pop_back();
}

}  // namespace

CUfunction KernelWithParameters(const std::string& name) {
  static auto& made_up = *new std::map<std::string, CUfunction>;
  CUfunction function = nullptr;
  if (library != nullptr) {
    Check(cuLibraryGetKernel(reinterpret_cast<CUkernel*>(&function), library, name.c_str()));
  } else if (!modules.empty()) {
    Check(cuModuleGetFunction(&function, modules.back(), name.c_str()));
  } else if (function = made_up[name]; function == nullptr) {
    Check(cuModuleGetFunction(&function, nullptr, name.c_str()));
    function->parameters = {{0, 8}, {8, 8}};
    made_up[name] = function;
  }
  return function;
}

Steps CodeSteps() {
  return {
      {"load", LoadModule},
      {"load_file",
       [](const Arguments& a) { Check(cuModuleLoad(&modules.emplace_back(), a[0].c_str())); }},
      {"load_library", [](const Arguments& a) { WithImage(ReadFile(a[0]) + '\0', LoadLibrary); }},
      {"load_fatbins", LoadFatbins},
      {"link_input", AddLinkInput},
      {"unload", Unload},
      {"dlopen",
       [](const Arguments& a) {
         Expect(dlopen(a[0].c_str(), RTLD_LAZY) != nullptr, "the library to open");
       }},
      {"plugin", RunPlugin},
      {"run",
       [](const Arguments& a) {
         LaunchWith(KernelWithParameters(a[0]), a.words.size() > 1 ? a.Number(1) : 0, 1);
       }},
      {"run_packed",
       [](const Arguments& a) { LaunchWith(KernelWithParameters(a[0]), a.Number(1), 1, true); }},
      {"run_as_function", RunAsFunction},
      {"run_in", RunIn},
      {"sweep", Sweep},
  };
}

}  // namespace host

#include "collector/trace/model/user_code.h"

#include <re2/re2.h>

namespace brick {
namespace {

constexpr const char* kBricksOwn = R"(/brick/(__init__|_\w+|_torch/\w+)\.py$|/sitecustomize\.py$)";

// Installed packages, the standard library and generated code.
constexpr const char* kPythonFolders =
    R"(/(site|dist)-packages/|/lib(64)?/python3[.\d]*t?/|/torchinductor_|/\.triton/|)"
    R"(^<(frozen|eval_with_key|built-in))";

// PyTorch's profiler cuts those folders off its paths, so only the names are left to go by.
constexpr const char* kPythonPackages =
    R"(^((torch\w*|functorch|triton|numpy|scipy|pandas|PIL|transformers|tokenizers|diffusers|)"
    R"(accelerate|peft|deepspeed|apex|flash_attn|xformers|transformer_engine|einops|timm|tqdm|)"
    R"(lightning\w*|pytorch_lightning|ray|asyncio|collections|concurrent|ctypes|importlib|json|)"
    R"(logging|multiprocessing|re|unittest)/|(abc|contextlib|copy|dataclasses|enum|functools|)"
    R"(inspect|os|pathlib|pickle|posixpath|queue|random|runpy|selectors|socket|subprocess|)"
    R"(threading|typing|warnings|weakref|_\w+)\.py$))";

// The system's folders, and the libraries that programs bring along in folders of their own.
constexpr const char* kNativeLibraries =
    R"(^/(usr/)?lib(64)?/|^/usr/local/(lib|cuda)|/(site|dist)-packages/|/lib-dynload/|/\.triton/|)"
    R"(/torchinductor_|(^|/)python[.\d]*$|^\[|/lib(c|m|pthread|stdc\+\+|gomp|[i]?omp5?|torch\w*|c10\w*|cuda|cudart|)"
    R"(cublas\w*|cudnn\w*|cufft\w*|curand|cusolver\w*|cusparse\w*|cutensor\w*|nv\w+|nccl|mpi\w*|)"
    R"(open-pal|uc[mpst]|fabric|brick|python3[.\d]*)(-\w+)?\.so[.\d]*$)";

// Headers whose functions are compiled into the user's program.
constexpr const char* kNativeHeaders =
    R"(^/usr/(local/)?include/|/include/(c\+\+|crt|thrust|cub|cuda|cccl|cutlass|cute|ATen|c10|)"
    R"(torch|pybind11|nvtx3|brick)/|/include/cuda\w*\.h(pp)?$|/tmpxft_)";

// The same where there is no debug information.
constexpr const char* kNativeNamespaces =
    R"(^_Z(Z?NK?)?(St|9__gnu_cxx|\d+(thrust|cub|cudart|cutlass|Kokkos|RAJA|at|c10|torch|pybind11)\d)|)"
    R"(^(std|__gnu_cxx|thrust|cub|cudart|cutlass|Kokkos|RAJA|at|c10|torch|pybind11)::)";

}  // namespace

bool IsBricksOwn(const v1::Frame& frame) {
  static const RE2& files = *new RE2(kBricksOwn, RE2::Latin1);
  return frame.python() && RE2::PartialMatch(frame.file(), files);
}

bool IsUserCode(const v1::Frame& frame) {
  const auto make = [](const char* pattern) { return new RE2(pattern, RE2::Latin1); };
  static const RE2& folders = *make(kPythonFolders);
  static const RE2& packages = *make(kPythonPackages);
  static const RE2& libraries = *make(kNativeLibraries);
  static const RE2& headers = *make(kNativeHeaders);
  static const RE2& namespaces = *make(kNativeNamespaces);
  if (frame.python()) {
    return !frame.file().empty() && !IsBricksOwn(frame) &&
           !RE2::PartialMatch(frame.file(), folders) && !RE2::PartialMatch(frame.file(), packages);
  }
  return !frame.function().empty() && !RE2::PartialMatch(frame.object(), libraries) &&
         !RE2::PartialMatch(frame.file(), headers) &&
         !RE2::PartialMatch(frame.function(), namespaces);
}

}  // namespace brick

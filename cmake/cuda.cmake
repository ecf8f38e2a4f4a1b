# Finds nvcc and the CUDA, CUPTI and NVTX headers, in NVIDIA's, Debian's or conda's layout.
# Nothing that ships links a CUDA library.
set(usual_root /usr/local/cuda)
find_program(usual_nvcc nvcc NO_CACHE)
if(NOT "$ENV{CUDA_HOME}" STREQUAL "")
  set(usual_root $ENV{CUDA_HOME})
elseif(usual_nvcc)
  get_filename_component(usual_root ${usual_nvcc}/../.. ABSOLUTE)
endif()
set(BRICK_CUDA_ROOT ${usual_root} CACHE PATH "A CUDA toolkit, 12.1 or newer")

# The headers are the same for each CPU, so a cross-build takes this machine's.
set(target_root ${BRICK_CUDA_ROOT}/targets/${CMAKE_HOST_SYSTEM_PROCESSOR}-linux)
set(roots ${BRICK_CUDA_ROOT} ${target_root} ${BRICK_CUDA_ROOT}/targets/sbsa-linux
          ${BRICK_CUDA_ROOT}/extras/CUPTI)
# The wheel has no example, and so needs no nvcc.
if(NOT SKBUILD)
  find_program(nvcc nvcc PATHS ${BRICK_CUDA_ROOT}/bin NO_DEFAULT_PATH NO_CACHE REQUIRED)
  set(BRICK_NVCC ${nvcc})
  set(BRICK_NVCC_HOST -ccbin ${CMAKE_CXX_COMPILER})
  if(CMAKE_CROSSCOMPILING)
    list(APPEND BRICK_NVCC_HOST --target-directory ${CMAKE_HOST_SYSTEM_PROCESSOR}-linux)
  endif()
endif()
foreach(entry "cuda.h;cuda-cudart-dev" "cupti.h;cuda-cupti-dev" "nvtx3/nvToolsExt.h;cuda-nvtx-dev"
              "crt/host_defines.h;cuda-crt")
  list(POP_FRONT entry header package)
  unset(found)
  find_path(found ${header} PATHS ${roots} PATH_SUFFIXES include NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH NO_CACHE)
  if(NOT found)
    list(APPEND lacking "${header} (of the package ${package})")
  endif()
  list(APPEND BRICK_CUDA_INCLUDES ${found})
endforeach()
if(lacking)
  list(JOIN lacking ", " lacking)
  message(FATAL_ERROR "Building brick needs ${lacking}, which the CUDA toolkit in ${BRICK_CUDA_ROOT} lacks. Install "
                      "them from conda-forge, or from NVIDIA's repository, where each name ends with a version such "
                      "as -13-0. Or set CUDA_HOME to a toolkit that has them.")
endif()
list(SUBLIST BRICK_CUDA_INCLUDES 0 3 BRICK_CUDA_INCLUDES)
list(GET BRICK_CUDA_INCLUDES 0 BRICK_CUDA_INCLUDE)
list(GET BRICK_CUDA_INCLUDES 1 BRICK_CUPTI_INCLUDE)
# The tests check the simulated GPU against it.
find_library(BRICK_REAL_CUPTI cupti PATHS ${roots} PATH_SUFFIXES lib64 lib NO_DEFAULT_PATH NO_CACHE)

file(STRINGS ${BRICK_CUDA_INCLUDE}/cuda.h version REGEX "^#define CUDA_VERSION ")
string(REGEX MATCH "[0-9]+" version "${version}")
if(version LESS 12010)
  message(FATAL_ERROR "brick needs CUDA 12.1 or newer, and ${BRICK_CUDA_ROOT} is older")
endif()
math(EXPR BRICK_CUDA_MAJOR "${version} / 1000")

add_library(brick_cuda_headers INTERFACE)
target_include_directories(brick_cuda_headers SYSTEM INTERFACE ${BRICK_CUDA_INCLUDES})

# Finds nvcc and the CUDA, CUPTI and NVTX headers, in NVIDIA's, Debian's or conda's layout.
# Nothing that ships links a CUDA library.
set(BRICK_CUDA_ROOT /usr/local/cuda CACHE PATH "A CUDA toolkit, 12.1 or newer")

set(target_root ${BRICK_CUDA_ROOT}/targets/${CMAKE_SYSTEM_PROCESSOR}-linux)
set(roots ${BRICK_CUDA_ROOT} ${target_root} ${BRICK_CUDA_ROOT}/targets/sbsa-linux
          ${BRICK_CUDA_ROOT}/extras/CUPTI)
find_program(nvcc nvcc PATHS ${BRICK_CUDA_ROOT}/bin NO_DEFAULT_PATH NO_CACHE REQUIRED)
set(BRICK_NVCC ${nvcc})
foreach(header cuda.h cupti.h nvtx3/nvToolsExt.h)
  unset(found)
  find_path(found ${header} PATHS ${roots} PATH_SUFFIXES include NO_DEFAULT_PATH NO_CACHE REQUIRED)
  list(APPEND BRICK_CUDA_INCLUDES ${found})
endforeach()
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
